/* Marks on inodes, which say what some job has done to a file. A mark lasts as long as the run that
 * set it, unless it is tied to one process. Any process sets and reads them, in sequentially
 * consistent order.
 *
 * Unlike the rest of the index, a mark must not be forgotten. When the table is too crowded for
 * one, its run keeps a time instead: from then on, every file on that device that was changed at
 * that time or later counts as marked. A job that writes millions of new files thus loses nothing
 * of its older inputs. A file that is wrongly taken for marked costs speed only. */
#pragma once

#include "sys/attrs.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct shm;

enum mark {
    /* It is being written. No wrapper sees every write, so it is not cached at all. */
    MARK_WRITTEN,
    /* It is open for writing, but no write has been seen. Its records are FILE_WATCHED. */
    MARK_WRITABLE,
    /* It is under POSIX locks, which any close of the original drops. No descriptor or map is given
     * on its copy, since reverting one takes such a close. */
    MARK_LOCKED,
    /* It is under flock or an OFD lock, which a map keeps after its descriptor is closed. No map is
     * given on its copy. */
    MARK_FLOCKED,
    /* It is locked as SQLite does it, and is served only as client/sqlite.h allows. In WAL mode the
     * file changes under a lock that is held all the while. */
    MARK_DATABASE,
    /* It is an LMDB that has been opened with its lock file. This only explains. */
    MARK_LMDB_LOCK,
    /* It is about to be removed, so helpers close it and do not open it again. That matters only
     * for a moment, so these marks have a table of their own, where new ones push old ones out. */
    MARK_REMOVED,
    MARK_COUNT,
};

/* The part of a run that says which of its marks found no room. */
struct run_marks {
    /* 0 if all did. Otherwise INT64_MAX less the earliest ctime, in seconds, that one of those
     * files had, so that the word only ever rises. */
    _Atomic uint64_t overflow[MARK_COUNT];
    _Atomic uint64_t devices; /* a bit for the hash of each of those files' devices */
};

/* Places the table for an index of `capacity` files, as shm_place does. */
uint64_t marks_place(uint32_t capacity, uint64_t *end);

/* Marks the inode of `attrs`. A ctime of 0 in those means that it is not known. */
void mark_set(struct shm *shm, uint32_t run_id, const struct attrs *attrs, enum mark mark);

/* The same, but only for as long as the calling process lives. */
void mark_set_for_process(struct shm *shm, uint32_t run_id, const struct attrs *attrs,
                          enum mark mark);

/* The same, but the process may also lift it earlier. The result names this one mark. It is 0 if
 * the mark had to be set for the whole run after all. */
uint32_t mark_set_for_now(struct shm *shm, uint32_t run_id, const struct attrs *attrs,
                          enum mark mark);

/* Lifts such a mark. One that `lingers` goes on for two seconds, as does a file's when its process
 * has ended, since some clients show a write in the file's times only that late. */
void mark_lift(struct shm *shm, uint32_t which, bool lingers);

/* Whether the inode may have the mark. `ctime` narrows that down after an overflow. It must be the
 * file's present one, or NULL if that is not known or could have been set back. */
bool mark_may_be_set(struct shm *shm, struct inode_id id, const struct file_time *ctime,
                     enum mark mark);

/* Whether the table itself has the mark. That is enough for MARK_REMOVED, and for explanations. */
bool mark_is_set(struct shm *shm, struct inode_id id, enum mark mark);
