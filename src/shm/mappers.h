/* The processes that have copies mapped. Whoever is about to write such a file first has them map
 * the original instead, so that they see the write as they would without hither.
 *
 * A process does that by itself after any wrapped call that could have told it of the write. It may
 * make no such call, so it is also sent a signal, unless that would make one of its calls fail. */
#pragma once

#include "shm/files.h"

#include <signal.h>
#include <sys/types.h>

/* Few programs use it, and it is ignored by default, so one that goes astray does no harm. */
enum { MAPPERS_SIGNAL = SIGURG };

/* The bit that stands for a file, among others, in a mapper's `files`. */
static inline uint64_t mapper_bit(const struct file *file)
{
    return UINT64_C(1) << file->attrs.id.ino % 64;
}

/* Signals each other thread of this process that can take the signal. Returns whether all were
 * asleep in a wait for a time or a descriptor, which ends at a sync point. */
bool mappers_signal_other_threads(void);

/* Enters a process that handles the signal. NULL if the table is full. */
struct mapper *mapper_add(struct run *run, pid_t pid, uint64_t files, uint32_t writes_seen);

/* Frees the process's entry, if it has one. */
void mapper_remove(struct run *run, pid_t pid);

/* To be called after files_kill_written. It waits, for a bounded time, until no other process has a
 * map of the inode's copy that it could use without passing through the library. */
void mappers_alert(struct shm *shm, struct inode_id id);

/* The same for one record, which has FILE_WRITTEN or FILE_EVICTED. */
void mappers_alert_file(const struct file *file);

/* The same for a copy that has been evicted, whose records it kills. It waits only if `waits`. */
void mappers_evict(struct shm *shm, struct key key, bool waits);
