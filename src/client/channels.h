/* Whether what comes through a descriptor is external input. Anything from a pipe, a socket, a
 * terminal or a device is, unless both ends are known to be in the run. All of these functions
 * leave `errno` alone. */
#pragma once

#include "sys/attrs.h"

#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>

/* The run has just made this pipe, or this end of a pair of sockets. */
void channel_note_own(int fd);

/* Whether both ends of this pipe or socket, which has these attributes, are in the run. */
bool channel_is_own(int fd, const struct attrs *attrs);

/* The job has opened a named semaphore with these flags. Waiting for one need not take a call, so
 * the process becomes opaque, unless the run has made the semaphore itself. */
void channel_note_semaphore(const char *name, int flags);

/* The job is about to send a message, or has received it. It may carry descriptors. */
void channel_note_message(int socket, const struct msghdr *given, bool is_outgoing);

/* The job got bytes, an end of file or an error from `fd`, or was told that some are waiting. The
 * descriptor may be on anything. */
void received_from(int fd);

/* The same for a stream that has, or may have, filled its buffer. */
void stream_received(FILE *stream);

/* The same for a call of libc's that has just returned `result`. Returns that. */
long received(int fd, long result);

/* A stream's descriptor, or -1. Streams on memory have none, and their field may hold anything. */
int stream_fd(FILE *stream);
