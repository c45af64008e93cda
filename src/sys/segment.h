/* Shared memory between hither and its libraries, as System V segments. Unlike a mapped file, a
 * segment cannot raise SIGBUS in the job when a disk fails or /dev/shm fills up, and the kernel
 * removes it when the last process detaches. The job finds it through its environment. */
#pragma once

#include "sys/text.h"

#include <stdint.h>

/* Makes a zeroed segment. The caller starts it with two words: a magic number and a token.
 * Returns its id, or a negative errno. */
int segment_create(uint64_t size, void **out);

/* Maps a segment. NULL unless it is this user's alone, starts with those two words, and has at most
 * `max_size` bytes. */
void *segment_attach(int segment, uint64_t magic, uint64_t token, uint64_t max_size);

/* Unmaps one. */
void segment_detach(void *address);

/* The value of the variable that `prefix` names, as "NAME=", or NULL. It does not call getenv,
 * which shells replace with a version that does not work yet when a library starts. */
const char *variable_value(const char *prefix);

/* The same in another environment, which may be NULL. */
const char *variable_in(char *const *environment, const char *prefix);
