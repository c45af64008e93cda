/* Files: one record for each version of a remote file, and the state of its copy in the cache.
 *
 * A record never comes to mean another version. When the file changes, or its copy is removed, the
 * record dies for good. So whoever has read from a copy and then finds its record alive has read
 * the right bytes. */
#pragma once

#include "shm/key.h"
#include "shm/shm.h"

enum {
    BLOCK_SIZE = 128 * KIB,
    SMALL_FILE = 2 * BLOCK_SIZE, /* as quick to fetch whole as in part */
    COPY_MODE_WHOLE = 0400,
    COPY_MODE_PARTIAL = 0600,
};

enum copy_state {
    COPY_UNKNOWN, /* nobody has looked in the cache directory yet */
    COPY_ABSENT,
    COPY_PARTIAL,
    COPY_WHOLE,
    COPY_BUSY, /* and above: the helper of slot `state - COPY_BUSY` is finding or making it */
};

enum file_flag {
    FILE_DATABASE = 1,   /* SQLite's */
    FILE_COMMITTED = 2,  /* a database whose copy is known to hold no unfinished transaction */
    FILE_GUARDED = 4,    /* in use through shared memory, so served only if inputs are frozen */
    FILE_NO_ROOM = 8,    /* no more of it will come: do not wait */
    FILE_UNSYNCED = 16,  /* its copy has been written to since the disk last vouched for it */
    FILE_WRITTEN = 32,   /* the original may have other bytes by now */
    FILE_LISTED = 64,    /* in the cache's catalog */
    FILE_MAPPED = 1024,  /* some process may have a map of its copy */
    FILE_EVICTED = 2048, /* its room is needed, which maps of the copy would keep */
};

/* A block's byte is one of these, or 1 + the slot of the run that is fetching it. */
enum { BLOCK_ABSENT = 0, BLOCK_PRESENT = 255 };

struct file {
    struct attrs attrs; /* of the original */
    struct key key;
    uint32_t path; /* free of links */
    uint32_t next_by_inode, next_by_key;
    /* 0 if the attributes tell this version from every other. Otherwise a twin may take its place
     * unseen, and this is when the original was opened: see file_admits. */
    uint64_t only_since;
    _Atomic uint64_t vouched; /* when a frozen directory's table last said that it is no twin */

    _Atomic uint64_t checked;
    _Atomic uint32_t state, flags;
    _Atomic uint32_t keeper;  /* the run id of a run that uses it */
    _Atomic uint32_t commits; /* the counter in a FILE_COMMITTED copy */
    _Atomic bool dead;

    /* Set before the state becomes COPY_PARTIAL or COPY_WHOLE. */
    struct inode_id copy;
    uint32_t blocks; /* where the blocks' bytes are; 0 for a copy that was found whole */
    bool made_here;  /* under this shared index, which set room aside for its trailer */
    _Atomic uint32_t blocks_present;
};

struct file *file_at(struct shm *shm, uint32_t id);
uint32_t file_id(struct shm *shm, const struct file *file);

/* The living record of this version, made if need be. NULL if the shared index is full.
 * `likely_text` is 0, or a text in the shared index that saves storing `path` if it is the same. */
struct file *file_add(struct shm *shm, const struct attrs *attrs, struct key key, const char *path,
                      uint32_t likely_text, uint64_t only_since);

/* Whether the record lives and `run` may use it. One whose version cannot be checked is only for
 * the runs that had started when it was made. It dies when a later one comes upon it, and all then
 * share its successor, unless the user's word covers it for that run. */
bool file_admits(struct shm *shm, struct file *file, const struct run *run);

/* The records of an inode, dead ones included, or of a key: start with `after` NULL. */
struct file *file_next_of_inode(struct shm *shm, struct inode_id id, const struct file *after);
struct file *file_next_of_key(struct shm *shm, struct key key, const struct file *after);

void file_kill(struct shm *shm, struct file *file);
void files_kill_inode(struct shm *shm, struct inode_id id);
void files_kill_written(struct shm *shm, struct inode_id id);

/* Holds attributes that were seen against the record, which dies if they are another version's.
 * Returns whether it still lives. */
bool file_agrees(struct shm *shm, struct file *file, const struct attrs *seen);

/* Takes in the result of a check that began at `when`, and says whether the record still lives. */
bool file_confirm(struct shm *shm, struct file *file, const struct attrs *seen, uint64_t when);

/* Whether the database that `fd` is on has had no commit since its copy was made. Attributes alone
 * may lag: on MooseFS, by a second. */
bool file_has_all_commits(const struct file *file, int fd);

/* Whether a check at time `checked`, good for `lease`, still counts for `run`, unless that has
 * heard from outside since. */
bool check_counts(struct shm *shm, const struct run *run, uint64_t checked, uint64_t lease);

static inline uint64_t blocks_in(uint64_t bytes)
{
    return (bytes + BLOCK_SIZE - 1) / BLOCK_SIZE;
}

_Atomic uint8_t *file_blocks(struct shm *shm, const struct file *file);

/* Whether a block's byte is a claim by a helper that is still at work. */
bool block_on_its_way(struct shm *shm, uint8_t block, uint64_t now);
