/* What the processes of a job with --write-back share with its uploader. writeback/backlog.h has
 * the design, and shm/requests.h the messages.
 *
 * It is a segment of its own, which the run's config names. The plain fields are written before the
 * job starts. All atomic accesses are sequentially consistent. */
#pragma once

#include "sys/attrs.h"
#include "sys/clock.h"
#include "sys/numbers.h"
#include "sys/path.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/un.h>

#define WRITE_BACK_MAGIC UINT64_C(0x6b63616274697277)

/* All temporary names on the storage start with this. Those of an upload go on with the spool's id,
 * a dash and a number. */
#define TEMP_PREFIX ".hither-"

enum {
    WRITE_BACK_DIRS = 16,
    OPEN_FILES = 512,
    LOG_CELLS = 4096,
    PATH_CELLS = 8192,
    HELD_CELLS = 16384,
    IDENTITY_SETS = 4096,
    IDENTITY_WAYS = 8,
    /* The modes of a pending file's local file: before the job's open has returned, after that, and
     * once the job has closed it. */
    MODE_UNOPENED = 01600,
    MODE_UNFINISHED = 0600,
    MODE_FINISHED = 0700,
};

/* A directory given with --write-back, and what a file that was made in it came to have. */
struct write_back_dir {
    char path[SHORT_PATH_MAX];     /* free of links */
    char spelling[SHORT_PATH_MAX]; /* as the user gave it */
    struct attrs attrs;
    uint32_t uid, gid, file_blksize;
    uint32_t acl_mode; /* the rights that a default ACL allows, or 0 if the umask decides */
};

/* A pending file that the job has open. The uploader takes and frees the entry. */
struct open_file {
    _Atomic uint64_t ino;    /* of the local file, or 0 if the entry is free */
    _Atomic uint64_t closed; /* the clock at its writer's close, or 0; the job stores it */
    _Atomic pid_t writer;    /* the process that opened it to write */
    _Atomic uint32_t calls;  /* the job's reads and writes that are under way */
    /* Either side sets this, and then waits for `calls` to end. No call begins afterwards, so the
     * local file stays as it is, and its descriptors are reverted once it has arrived. */
    atomic_bool is_recalled;
    atomic_bool is_watched;    /* a reader or a child has it too, so each write is a contact */
    atomic_bool may_be_locked; /* the job sets it before a recall for a lock */
    /* The clock when it joined the queue or was opened again there, or 0. If anything is closed or
     * queued after that, what is written next could tell of it, so the file is recalled. */
    _Atomic uint64_t queued;
};

/* How a file that has arrived looked while it was pending. The uploader stores `ino` last. */
struct identity {
    _Atomic uint64_t ino, shown_ino;
    _Atomic int64_t mtime, shown_ctime; /* in nanoseconds; the second holds while the first does */
};

/* What has happened on the storage to the paths with one hash. */
struct path_cell {
    _Atomic uint32_t calls;   /* the job's direct changes that are under way */
    _Atomic uint64_t changed; /* the clock when one last ended, or when something arrived */
};

/* Why the job waits for what is pending. */
enum drain_cause {
    DRAIN_SYNC,
    DRAIN_LOCK,
    DRAIN_MESSAGE,
    DRAIN_OUTSIDE_FILE,
    DRAIN_LISTING,
    DRAIN_DIRECT_CALL,
    DRAIN_OPEN_FILE,
    DRAIN_UNSEEN_PROGRAM,
    DRAIN_EXIT,
    DRAIN_BACKLOG,
    DRAIN_CAUSES,
};

/* Requests for what is pending to arrive. The job raises the first, and the uploader then stores it
 * in the second, which is a futex. */
struct drains {
    _Atomic uint32_t wanted, done;
};

struct write_back {
    uint64_t magic, token;
    uint32_t dir_count;
    struct write_back_dir dirs[WRITE_BACK_DIRS];
    char local_dir[SHORT_PATH_MAX]; /* that holds the local files */
    uint64_t local_dev;
    struct sockaddr_un address; /* of the uploader, in the abstract namespace */

    /* The uploader writes these. */
    pthread_mutex_t life;        /* robust, and held for as long as it lives */
    _Atomic uint32_t pending;    /* the changes that have not arrived */
    _Atomic uint32_t code_files; /* the programs and libraries among them */
    _Atomic uint32_t handovers;  /* how many files have arrived while they were open */
    _Atomic int error;           /* the negative errno that keeps changes from arriving, or 0 */
    atomic_bool has_ended;       /* it defers nothing more */

    /* Both sides write these. */
    struct drains urgent;
    struct drains patient;        /* those of writeback/relay.h, which the job does not wait for */
    atomic_bool is_unattended;    /* others may go on without waiting for a process that has died */
    atomic_bool has_diverted;     /* the relay has sent output to the standard error instead */
    _Atomic uint32_t wakeup;      /* a futex that the uploader sleeps on */
    atomic_bool recalls_all;      /* the next drain takes the open files too */
    _Atomic uint64_t last_queued; /* the clock when a change was last queued, or a file closed */
    _Atomic uint64_t contacts; /* how often one process of the run may have told another anything */
    _Atomic uint64_t clock;    /* counts events, to give their order */
    _Atomic int64_t room;      /* the bytes that the job may write locally before it asks again */

    /* The job writes these; see client/habits.h for the first four. */
    _Atomic uint32_t files_since_wait, quick_waits;
    _Atomic usec_t last_wait, direct_until;
    _Atomic uint64_t direct_files; /* that it has opened on the storage, to write them */
    _Atomic uint64_t waits[DRAIN_CAUSES];
    _Atomic usec_t waited[DRAIN_CAUSES];

    /* A hash table of the job's own outputs, which announce nothing. Whoever starts a process of
     * the job adds to it. One that finds no room announces as any other file does. */
    _Atomic uint64_t logs[LOG_CELLS];

    struct open_file open_files[OPEN_FILES];
    struct path_cell paths[PATH_CELLS];
    /* The hashes of paths that only this run is likely to know. A new one may push out an old. */
    _Atomic uint64_t own_paths[PATH_CELLS];
    /* How many descriptors the job may have on the storage's files, by the hash of the inode. */
    _Atomic uint32_t held_inodes[HELD_CELLS];
    struct identity identities[IDENTITY_SETS][IDENTITY_WAYS];
};

static inline _Atomic uint32_t *held_count_of(struct write_back *shared, struct inode_id id)
{
    return &shared->held_inodes[hash_mix(id.dev, id.ino) % HELD_CELLS];
}

/* The directory that `path` is or lies in, or NULL. The path must be free of links. */
const struct write_back_dir *write_back_dir_of(const struct write_back *shared, const char *path);

/* Whether one of them is on this device. */
bool write_back_has_device(const struct write_back *shared, uint64_t dev);

/* Whether the uploader is there to answer. */
bool write_back_is_alive(const struct write_back *shared);

/* Wakes the uploader. */
void write_back_wake(struct write_back *shared);

/* Waits until all files that are closed or recalled, and all other changes, have arrived. Returns
 * 0, or the negative errno that keeps them from it. */
int write_back_await(struct write_back *shared, struct drains *drains);

/* These keep `logs`. */
void write_back_add_log(struct write_back *shared, struct inode_id id);
bool write_back_is_log(const struct write_back *shared, struct inode_id id);

/* Notes which of the standard output and the standard error, which have these attributes, are only
 * logs. A pipe or a socket as the first may be read by a program that waits for files. */
void write_back_note_logs(struct write_back *shared, const struct attrs *output,
                          const struct attrs *errors);

/* Waits until no read or write of the file is under way. A process may have been killed in one, so
 * it gives up after a while. */
void open_file_await_calls(const struct open_file *file);

/* These keep `own_paths`. `length` may be that of a part of the path. */
void own_path_add(struct write_back *shared, const char *path);
void own_path_remove(struct write_back *shared, const char *path);
bool path_is_own(const struct write_back *shared, const char *path, size_t length);

/* Programs compare inode numbers to see that a path still leads to the same file, so a file keeps
 * the one that it was shown with. The oldest identities are forgotten. Only the uploader adds. */
void identity_add(struct write_back *shared, const struct attrs *real, const struct attrs *shown);

/* Gives the attributes of a file on the storage as the job is to see them. Returns whether that
 * has changed any. */
bool identity_apply(const struct write_back *shared, struct attrs *attrs);

/* The job has changed the file on the storage, so its ctime is the real one from now on. */
void identity_note_change(struct write_back *shared, uint64_t ino);
