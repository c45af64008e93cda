/* The bodies of the wrappers that more than one family needs. They return as libc does. */
#pragma once

#include "client/revert.h"

#include <sys/types.h>

int call_openat(int dirfd, const char *path, int flags, mode_t mode);

ssize_t call_read(int fd, void *buffer, size_t size);

/* Notes a descriptor that was opened some other way, and returns it. */
int call_opened(int dirfd, const char *path, int flags, int fd);

/* fcntl's commands that take, release or test a lock. `pass` makes the real call. */
int call_lock(int fd, int command, void *lock, int (*pass)(int, int, void *));

/* Before a child is started, which will have the descriptors that `which` names; and in the child
 * of a fork. */
void call_before_child(enum leaving which);
void call_in_child(void);

/* Gives up the copies, and stops serving this process: it may no longer see as the helper does. */
void call_stop_serving(void);

/* Stops making system calls of our own at all: a filter is about to forbid those it does not
 * expect. */
void call_withdraw(void);
