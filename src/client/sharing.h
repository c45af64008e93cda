/* Memory that this process shares through a name, as MPI's ranks on one node do. A process outside
 * the run can map it too, and tell the job things with no call at all. So this process is deaf for
 * as long as it has such a map. */
#pragma once

#include "sys/attrs.h"

/* The job has just mapped a file that has a name at `address`, with MAP_SHARED. */
void sharing_mapped(const void *address, int fd, const struct attrs *attrs, bool writable);

/* It has just attached a System V segment. */
void sharing_attached(const void *address);

void sharing_unmapped(const void *address);

/* It has just removed a name. Programs that share memory only with their own children, as PyTorch
 * does, remove its name straight after they have mapped it. */
void sharing_unlinked(void);

/* The thread has been in touch with others, who may have found its latest map by now. */
void sharing_note_contact(void);

/* For the start of a program, and for the child of a fork. */
void sharing_start(void);
