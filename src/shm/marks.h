/* Marks on inodes, each of which lasts as long as the run that set it.
 *
 * The table is bounded. It never forgets a mark, but when crowded it reports some that were not
 * set, which costs speed only. */
#pragma once

#include "shm/shm.h"

enum { MARK_BYTES_PER_FILE = 8 };

enum mark {
    /* Opened for writing. No wrapper sees every write, so it is not cached at all. */
    MARK_WRITTEN,
    /* Removed, or about to be. Helpers close it, and do not open it again. */
    MARK_REMOVED,
    /* Under POSIX locks, which any close of the original drops. No descriptor or map is given on
     * its copy, since going back from one takes such a close. */
    MARK_LOCKED,
    /* Under flock or an OFD lock, which a map keeps after its descriptor is closed. No map is given
     * on its copy. */
    MARK_FLOCKED,
    /* Locked as SQLite does it. Only a snapshot is served: in WAL mode the file changes under a
     * lock that is held all the while. */
    MARK_DATABASE,
};

void mark_set(struct shm *shm, uint32_t run_id, struct inode_id id, enum mark mark);
bool mark_is_set(struct shm *shm, struct inode_id id, enum mark mark);
