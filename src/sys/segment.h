/* Shared memory between hither and its libraries, as System V segments. Unlike a mapped file, one
 * cannot raise SIGBUS in the job when a disk fails or /dev/shm fills, and the kernel removes it
 * when the last process lets go. */
#pragma once

#include "sys/text.h"

#include <stdint.h>

/* Makes a zeroed segment. The caller starts it with two words: a magic number and a token.
 * Returns its id, or a negative errno. */
int segment_create(uint64_t size, void **out);

/* Maps a segment, if it is this user's alone, starts with those words and is at most `max_size`. */
void *segment_attach(int segment, uint64_t magic, uint64_t token, uint64_t max_size);

void segment_detach(void *address);

/* The value of the variable that `prefix` names, as "NAME=". Not getenv, which shells replace with
 * one that does not work yet when a library starts. */
const char *variable_value(const char *prefix);
