/* The shared index: the memory that one user's runs on a node share with the libraries in their
 * jobs. It holds the names that jobs have used (names.h), the versions of files that those lead to
 * (files.h), the blocks of partial copies (blocks.h), marks on inodes (marks.h), and a slot for
 * each run (runs.h).
 *
 * Any process that has it attached may be killed or stopped at any instruction, so nothing in it is
 * locked. Its size is fixed. Once it is full it forgets what has gone unused the longest, and
 * table.h has the invariants that make that safe. Times in it are on shm_now. */
#pragma once

#include "shm/run.h"
#include "shm/table.h"
#include "sys/numbers.h"

#define SHM_VARIABLE "HITHER_SHM"              /* "SEGMENT.TOKEN.RUN_ID", each in hexadecimal */
#define SHM_MAGIC UINT64_C(0x686974686572000c) /* the low bits count changes of layout */

enum {
    SHM_MAX_RUNS = 254,
    SHM_MAX_FILES = 1 << 20,
    SHM_PAGE = 4096,
    CLAIM_BUCKETS = 2048,
    BUCKET_CLAIMS = 8,
    SHM_LANE_HINTS = 2048,
    SHM_WAIT_QUEUES = 64,
    SHM_MOVES = 256,
    SHM_PROCESSES = 8192,
    SHM_DRAFT_WORDS = 1 << 19, /* 4 MiB, or about 100,000 entries */
};

/* The cache's count of bytes, which all runs share. cache/quota.h says who changes what. */
struct shm_quota {
    _Atomic uint64_t used;
    _Atomic uint64_t added;               /* all the bytes that were ever stored */
    _Atomic uint32_t evictions, removals; /* these move so that a thread can tell that it raced */
    _Atomic uint32_t evictions_in_use;    /* this moves when copies go that a job may hold */
    _Atomic usec_t counting;              /* when a count of the cache last made progress */
    atomic_bool counted;
    atomic_bool count_is_high; /* a library has removed copies, and has not lowered the count */
    _Atomic uint64_t headroom; /* see room.h */
    _Atomic usec_t headroom_until;
};

/* Any process writes any atomic field, in sequentially consistent order. The flags are only ever
 * set, and the times only raised. */
struct shm {
    /* Its creator writes these before it makes the segment known. */
    uint64_t magic, token, size;
    usec_t born;
    char copies[SHORT_PATH_MAX]; /* the directory that holds the copies */
    uint32_t capacity;           /* in files */
    uint64_t marks;              /* the offset of their table */
    uint64_t pid_namespace;      /* its creator's; see shm_own_pid */
    struct table tables[TABLE_COUNT];

    _Atomic uint32_t last_run_id, slots_used; /* a run that joins raises them, under a file lock */
    _Atomic usec_t epoch;                     /* checks from before this time no longer count */
    _Atomic usec_t last_check;                /* when the latest check began, in any run */
    _Atomic uint32_t writes;          /* it moves when a file with a record is written or evicted */
    _Atomic uint32_t frozen_erasures; /* it moves after a frozen table's record is erased */
    atomic_bool has_missing_names;    /* some name has been NAME_MISSING */
    atomic_bool has_dirs;             /* it is set before the first record of a directory is made */
    atomic_bool climbing_names;     /* some name holds "..", so removing a directory can break it */
    atomic_bool has_missed_mappers; /* some mapper has had `missed_files` */
    atomic_bool has_stuck_copy;     /* one could not be removed, so none that is found is used */
    _Atomic uint32_t marks_ever_set;   /* a bit for each enum mark, raised before one is put */
    atomic_bool marks_have_overflowed; /* in some run, now or past */
    _Atomic uint32_t removals_marked;  /* it chooses the mark that the next one pushes out */
    struct shm_quota quota;
    _Atomic uint32_t wait_queues[SHM_WAIT_QUEUES];
    _Atomic uint64_t last_lanes[SHM_LANE_HINTS];           /* see files.c */
    _Atomic uint64_t claims[CLAIM_BUCKETS][BUCKET_CLAIMS]; /* see blocks.c */

    _Atomic uint32_t moves_made;
    struct move { /* see moves.h */
        char from[SHORT_PATH_MAX], to[SHORT_PATH_MAX];
    } moves[SHM_MOVES];

    struct process { /* see processes.h; `name` is only shown to the user, and may be torn */
        _Atomic uint32_t state;
        char name[PROGRAM_NAME_MAX];
    } processes[SHM_PROCESSES];

    struct { /* see drafts.h; the words are relaxed */
        _Atomic uint64_t end, words[SHM_DRAFT_WORDS];
    } drafts;

    struct run runs[SHM_MAX_RUNS];
};

/* Makes an empty shared index for `capacity` files. It goes away with its last user. Returns the id
 * of its segment, or a negative errno. */
int shm_create(uint32_t capacity, uint64_t token, struct shm **out);

/* The address space that a shared index of this capacity takes. Only what is used takes memory. */
uint64_t shm_size(uint32_t capacity);

/* Maps a shared index, if the segment is one, is this user's, has `token` and is at most
 * `max_size`. */
struct shm *shm_attach(int segment, uint64_t token, uint64_t max_size);
void shm_detach(struct shm *shm);

/* This process's id, or 0 if it is in another pid namespace than the index's creator. Others could
 * not tell then whether it lives, nor could it tell that of them. */
uint32_t shm_own_pid(const struct shm *shm);

/* The time since the index was made, which goes on through a suspend and is never 0. */
usec_t shm_now(const struct shm *shm);

/* The time to record for a check that is about to ask the storage. */
usec_t shm_begin_check(struct shm *shm);

/* Makes every name and file wait for a new check. */
void shm_move_epoch(struct shm *shm);

/* The part that shm_place has put at this offset. */
static inline void *shm_part(struct shm *shm, uint64_t offset)
{
    return (char *)shm + offset;
}

/* While the layout is made: puts a part of this size on the next page from `*end`, and moves that
 * past it. Returns its offset. */
uint64_t shm_place(uint64_t *end, uint64_t bytes);

/* Wait queues, on which a job waits for the helper. A waiter notes the queue's sequence, looks at
 * the index, and then waits for the sequence to move. `topic` is the handle of the name or file
 * concerned. waitq_wait is false if a signal cut it short. */
uint32_t waitq_sequence(struct shm *shm, uint32_t topic);
bool waitq_wait(struct shm *shm, uint32_t topic, uint32_t count, usec_t timeout);
void waitq_wake(struct shm *shm, uint32_t topic);

/* The same on any shared word. */
bool futex_wait(_Atomic uint32_t *word, uint32_t value, usec_t timeout);
void futex_wake(_Atomic uint32_t *word);

static inline uint64_t hash_inode(struct inode_id id)
{
    return hash_mix(hash_mix(0, id.dev), id.ino);
}
