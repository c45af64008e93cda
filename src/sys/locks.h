/* POSIX record locks that never wait. These leave `errno` alone. */
#pragma once

#include "sys/raw.h"

#include <sys/types.h>

/* Takes, or with F_UNLCK releases, a lock on a range. Returns 0 or a negative errno. */
static inline int lock_set(int fd, short type, off_t start, off_t length)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
    return (int)SYS(SYS_fcntl, fd, F_SETLK, &lock);
}

/* The type of a lock that would keep out one of `type`: F_UNLCK if none, and F_WRLCK if unknown. */
static inline int lock_against(int fd, short type, off_t start, off_t length)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
    return SYS(SYS_fcntl, fd, F_GETLK, &lock) < 0 ? F_WRLCK : lock.l_type;
}
