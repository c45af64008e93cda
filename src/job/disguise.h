/* For a forked child that must not be taken for its parent, nor keep its parent's files open. */
#pragma once

#include <sys/types.h>

/* Replaces the name and the command line that ps and pkill see. The strings of argv are lost. */
void disguise_as(const char *name);

/* Closes every descriptor except `kept`. */
void close_all_but(int kept);

/* The same, but stdin, stdout and stderr stay too. */
void close_others_but(int kept);

/* For a child that works beside a job. Signals to the job's group or step do not reach it, it ends
 * when its `parent` does, and it is killed before the job if memory runs out. It keeps only the
 * descriptors in `kept`. */
void set_apart(const char *name, pid_t parent, const int *kept, size_t count);
