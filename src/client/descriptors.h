/* Calls that duplicate, replace or control a descriptor. They keep the fd table up to date, and
 * revert a descriptor on a copy wherever the call would act on the copy itself. */
#pragma once

#include "client/fd_table.h"

/* Duplicates `fd`, which has a slot, by the system call `number`. `second` and `third` are that
 * call's further arguments. Returns the new descriptor or a negative errno. */
int fd_duplicate(struct slot *slot, int fd, long number, long second, long third);

/* Before dup2 or dup3 puts `fd` in the place of `target`. */
void fd_will_replace(int fd, int target);

/* Before the descriptors from `first` to `last` are closed. */
void fd_will_close_range(unsigned first, unsigned last);

/* Before `fd` is given to another process, where no wrapper of ours knows it. */
void fd_will_escape(int fd);

/* Before a command of fcntl that neither locks nor duplicates. */
void fd_before_fcntl(int fd, int command, long argument);

/* Before an ioctl. Returns 0, or the negative errno that it must fail with. */
int fd_before_ioctl(int fd, unsigned long request, long argument);
