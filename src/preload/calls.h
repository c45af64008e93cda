/* The bodies of the wrappers that more than one family needs. They return as libc does. */
#pragma once

#include <sys/types.h>

/* openat and read, as their wrappers carry them out. */
int call_openat(int dirfd, const char *path, int flags, mode_t mode);
ssize_t call_read(int fd, void *buffer, size_t size);

/* Notes a descriptor that was opened some other way, and returns it. */
int call_opened(int dirfd, const char *path, int flags, int fd);
