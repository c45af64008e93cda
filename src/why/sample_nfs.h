/* Follows the counters of the NFS mounts that the job waits for, from its first wait on each. */
#pragma once

#include "why/sample_threads.h"

/* Starts as all zeros. */
struct nfs_watch {
    struct nfs_stats before[RECORD_NFS_MOUNTS]; /* at the last update */
    struct nfs_times window[RECORD_NFS_MOUNTS]; /* small requests that are too few to judge yet */
    char unreadable[RECORD_PATH];               /* the last mount that had no counters */
    usec_t due;
};

/* Adds the mount that the thread is waiting for to the record, if it is a new NFS mount. */
void nfs_watch_add(struct nfs_watch *watch, const struct thread *thread, struct record *record);

/* Adds what has been counted since the last time, unless that is too recent. `pid` is a process of
 * the job, or 0. */
void nfs_watch_update(struct nfs_watch *watch, pid_t pid, struct record *record);

/* Adds the rest, once the job has ended. */
void nfs_watch_close(struct nfs_watch *watch, struct record *record);
