/* What the meter remembers about each of this process's descriptors. All functions leave `errno`
 * alone. Unless they say otherwise, they need the meter and a descriptor that is not negative. */
#pragma once

#include "shm/meter.h"

#include <sys/types.h>

/* It is on the file with this number, or 0 if that is not known. `path` may be NULL. */
void descriptor_opened(int fd, const char *path, uint32_t file);

/* It is on another file from now on, or on none. This needs neither a meter nor a descriptor. */
void descriptor_forget(int fd);

/* `to` has become a duplicate of `from`, unless it is negative. This needs no meter. */
void descriptor_duplicated(int from, int to);

/* Whether it is on a file or a directory. After a call that `was_slow`, the answer is certain and
 * the file has a number. */
bool descriptor_is_on_storage(int fd, bool was_slow);

/* The number of its file, or 0. */
uint32_t descriptor_file(int fd);

/* Counts bytes that were read from it. */
void descriptor_read(int fd, uint64_t bytes);

/* The kind of the slow read that was just counted. An `offset` of -1 is the descriptor's own. */
enum activity descriptor_read_pattern(int fd, off_t offset, uint64_t bytes);

/* The job asks it for a message. This needs neither a meter nor a descriptor. */
void descriptor_receives(int fd);

/* This process has had input from outside the job, after which `hither run` checks its next open
 * with the storage. */
void note_input(void);
