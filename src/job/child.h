/* Setting up the processes that hither forks to work beside a job. They must not be taken for their
 * parent, nor keep its files open. */
#pragma once

#include <sys/types.h>

/* Replaces the name and the command line that ps and pkill see. The strings of argv are lost. */
void rename_process(const char *name);

/* Makes this child a background worker. Signals to the job's process group or Slurm step do not
 * reach it, it ends when its `parent` does, and it is killed before the job if memory runs out. It
 * keeps only the descriptors in `kept`. */
void become_worker_process(const char *name, pid_t parent, const int *kept, size_t count);

/* The same for one that the job cannot do without, and that is no more likely to be killed. */
void become_essential_process(const char *name, pid_t parent, const int *kept, size_t count);

/* Lets such a process outlive its parent. */
void become_independent(void);

/* Has this process killed when `parent` ends, and exits if that has happened already. */
void die_with_parent(pid_t parent);
