/* Tasks: the units of work of the fetch engine. All of its I/O on the storage starts here, and any
 * of it may fail or hang without harm to the job. */
#pragma once

#include "shm/scouts.h"
#include "shm/shm.h"
#include "shm/table.h"
#include "sys/clock.h"
#include "sys/numbers.h"

/* What a kernel reads ahead for the first small read of a file anyway. */
enum { PEEK_SIZE = 16 * KIB };

enum task_kind {
    TASK_CHECK, /* bind the name to its file, and fetch that at once if it is small, or
                    take it from the draft of `length` bytes at `offset` */
    TASK_RANGE, /* fetch `length` bytes from `offset` on */
    TASK_LIST,  /* fill `listing` from the directory that holds the name */
    TASK_RENEW, /* check a bound name again */
    TASK_DIR,   /* bind a directory to its saved listing, or else list up to `length` bytes of it */
    TASK_DRAFT, /* save the listing that an EVENT_DRAFT has put at `offset` */
    TASK_ENTRIES, /* report the entries of a directory's saved listing */
    TASK_NEEDS,   /* report the libraries that a library needs, if it has a whole copy */
    TASK_HINT,    /* fetch what the job is predicted to need for `access`; see hints.h */
    TASK_SAMPLE,  /* keep the head of `access`, or all of its file, for scouts to read */
};

/* Whether fetched bytes also go into the kernel's page cache. To put them there is to warm them. */
enum page_cache_use {
    WARM_NEVER,
    WARM_IF_FULL, /* with no room in the cache, the page cache is better than nothing */
    WARM_ALWAYS,  /* the job reads the original, so the bytes must be in the page cache */
};

enum urgency {
    URGENCY_GUESS,    /* the job may come to use it */
    URGENCY_NEEDED,   /* the job is using the file */
    URGENCY_FORESEEN, /* the job is about to ask for it */
    URGENCY_AWAITED,  /* the job is waiting for it */
};

struct task {
    enum task_kind kind;
    handle_t name;
    size_t tag; /* the producer's own */
    enum page_cache_use page_cache;
    bool is_guess;         /* so it must not bring a file back from tape */
    bool attrs_only;       /* a check that does not open the file */
    bool lacks_room;       /* a check that fetches nothing, and opens only a file that has a copy */
    bool awaits_draft;     /* a check that asks for nothing, unless the file has a copy */
    bool peeks;            /* a check that also warms the first PEEK_SIZE bytes */
    bool spares_resident;  /* a check that also finds out whether a large file is resident */
    bool overrides_frozen; /* a check that asks the server even if a frozen record would do */
    uint64_t offset;       /* a multiple of BLOCK_SIZE */
    uint32_t length;
    struct listing *listing;
    struct access access;
    bool may_store;     /* a hint for which the cache may have room */
    bool may_be_polled; /* a hint at a file that the job opens far more often than data */
};

enum task_result {
    TASK_DONE,
    TASK_NO_ROOM,
    TASK_FUTILE,   /* the file is whole, gone or unreadable: ask for no more of it */
    TASK_RESIDENT, /* a check has found the file in the page cache (sys/residence.h) */
};

/* What getdents64 gave for a directory. */
struct dir_entries {
    char *bytes;
    size_t size;
};

/* Paths one after the other, each with its zero byte, as in argz(3). */
struct path_list {
    char *paths;
    size_t size;
};

struct task_report {
    enum task_result result;
    bool asked_server;          /* so the task's duration says something about the storage */
    usec_t read_time;           /* of the last read of a full block or more; 0 if there was none */
    struct dir_entries entries; /* of a TASK_ENTRIES, for the producer to free */
    struct path_list needs;     /* of a TASK_NEEDS, likewise */
};

/* What tasks work with. Each part is safe in any thread. */
struct fetcher {
    struct cache *cache;
    struct quota *quota;
    struct sources *sources;
    struct scouts *_Atomic scouts; /* NULL until the run has any */
};

/* Carries out a task in the calling thread. `buffer` is aligned to a page and holds MAX_REQUEST
 * bytes. It may be NULL unless task_needs_buffer. */
struct task_report task_run(const struct fetcher *fetcher, const struct task *task, void *buffer);

static inline bool task_needs_buffer(const struct task *task)
{
    return task->kind == TASK_CHECK || task->kind == TASK_RANGE || task->may_store;
}

/* A check has found that a file in use has changed. That counts as input from outside: the job is
 * about to find the change, and might not be able to see from the timestamps that it is new. */
void note_change_found(struct shm *shm, struct run *run);
