/* Taking the samples of files that scouts are shown (shm/scouts.h). All functions are safe in any
 * thread. */
#pragma once

#include "shm/scouts.h"
#include "sys/attrs.h"

/* Keeps the head of the file that `fd` is on, unless that is there already. It also becomes the
 * model if its file is the largest so far. */
void sample_head(struct scouts *scouts, const char *path, const struct attrs *attrs, int fd);

/* Makes all of the file the model for its extension. It must have at most MODEL_MAX bytes. */
void sample_whole(struct scouts *scouts, const char *path, const struct attrs *attrs, int fd);
