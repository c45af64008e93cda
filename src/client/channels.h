/* Whether what comes through a descriptor is news. Pipes, sockets, terminals and devices bring
 * some, unless both ends are known to be in the run. All of these leave `errno` alone. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* The run has just made this pipe, or this end of a pair of sockets. */
void channel_note_own(int fd);

/* The same for a semaphore, which is known by its name. */
void channel_note_own_name(const char *name);
bool channel_is_own_name(const char *name);

/* Whether the other end of this pipe or socket may be outside the run. */
bool channel_is_foreign(int fd);

/* The job got bytes, an end of file or an error from `fd`, which may be anything, or was told that
 * some wait. */
void received_from(int fd);

/* The same for a stream that has, or may have, filled its buffer. */
void stream_received(FILE *stream);

/* The same for a call that returned `result`, and set `errno` if that is negative. Returns it. */
long received(int fd, long result);
