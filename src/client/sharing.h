/* Memory that this process shares through a name, as MPI's ranks on one node do. A process outside
 * the run can map it too, and give the job input with no call at all. So this process is opaque for
 * as long as it has such a map.
 *
 * MPI's own memory reaches only the job's ranks on this node. If those are all in this run, they
 * all see what --write-back has pending, so it may go on deferring. To other nodes they talk
 * through sockets, which wait for what is pending, or through a device, which ends the deferring.
 */
#pragma once

#include "sys/attrs.h"

#include <sys/types.h>

/* The job has just mapped a file that has a name at `address`, with MAP_SHARED. */
void sharing_mapped(const void *address, int fd, const struct attrs *attrs, bool writable);

/* It has just attached a System V segment. */
void sharing_attached(int segment, const void *address);

/* It has just opened a descriptor of the process `pid` to write, as UCX does to share memory. */
void sharing_opened_descriptor(pid_t pid);

/* It is about to unmap or detach whatever is at `address`. */
void sharing_unmapped(const void *address);

/* It has just removed a name. A program that shares memory only with its own children, as PyTorch
 * does, removes the name straight after it has made the map. Such a map does not count. */
void sharing_unlinked(void);

/* The thread has passed a sync point, so others may have found its latest map by now. */
void sharing_note_sync_point(void);

/* For the start of a program, and for the child of a fork. */
void sharing_start(void);
