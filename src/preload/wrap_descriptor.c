/* Closing, duplicating, locking and controlling descriptors. */
#include "client/channels.h"
#include "client/descriptors.h"
#include "client/locks.h"
#include "client/open.h"
#include "client/pending_fds.h"
#include "client/reopen.h"
#include "client/writers.h"
#include "preload/wrap.h"

#include <limits.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { RANGE_CLOEXEC = 4 }; /* CLOSE_RANGE_CLOEXEC, which old headers lack */

WRAPPER(int, close, int fd)
{
    pending_fd_will_close(fd);
    struct closing closing = reopen_before_close(fd, NULL);
    uint32_t writer = writer_remove(fd);
    fd_forget(fd);
    int status = PASS(close, (fd), SYS(SYS_close, fd));
    writer_closed(writer);
    reopen_after_close(closing);
    return status;
}
ALIAS(__close, close);

WRAPPER(int, close_range, unsigned first, unsigned last, int flags)
{
    /* The call is tried on an empty range first. If it failed after the slots had been emptied, the
     * copies that stayed open would show their own attributes. */
    if (!(flags & RANGE_CLOEXEC) && fd_table_end > 0 &&
        SYS(NR_CLOSE_RANGE, UINT_MAX, UINT_MAX, flags) == 0)
        fd_will_close_range(first, last);
    return PASS(close_range, (first, last, flags), SYS(NR_CLOSE_RANGE, first, last, flags));
}

WRAPPER(void, closefrom, int first)
{
    fd_will_close_range(first > 0 ? (unsigned)first : 0, UINT_MAX);
    if (NEXT(closefrom))
        NEXT(closefrom)(first);
    else if (SYS(NR_CLOSE_RANGE, first, UINT_MAX, 0) < 0)
        for (long fd = first, end = sysconf(_SC_OPEN_MAX); fd < end; fd++)
            sys_close((int)fd);
}

static int duplicate(struct slot *slot, int fd, long number, long second, long third)
{
    return (int)with_errno(fd_duplicate(slot, fd, number, second, third));
}

/* A new descriptor that needs no slot may have the number of one that was closed unseen. */
static int without_slot(int fd)
{
    fd_forget(fd);
    return fd;
}

static int duplicated(int fd, int twin)
{
    return writer_duplicated(fd, pending_fd_duplicated(fd, twin));
}

WRAPPER(int, dup, int fd)
{
    struct slot *slot = slot_of(fd);
    return duplicated(fd, slot ? duplicate(slot, fd, SYS_dup, 0, 0) : without_slot(NEXT(dup)(fd)));
}

WRAPPER(int, dup3, int fd, int target, int flags)
{
    struct slot *slot = slot_of(fd);
    if (!(flags & ~O_CLOEXEC))
        fd_will_replace(fd, target);
    return duplicated(fd, slot ? duplicate(slot, fd, SYS_dup3, target, flags)
                               : NEXT(dup3)(fd, target, flags));
}

WRAPPER(int, dup2, int fd, int target)
{
    struct slot *slot = fd != target ? slot_of(fd) : NULL;
    fd_will_replace(fd, target);
    return duplicated(fd, slot ? duplicate(slot, fd, SYS_dup3, target, 0) : NEXT(dup2)(fd, target));
}

DECLARE(int, fcntl, int, int, ...);

static int pass_fcntl(int fd, int command, void *argument)
{
    return PASS(fcntl, (fd, command, argument), SYS(SYS_fcntl, fd, command, argument));
}

STAND_IN(int, fcntl, int fd, int command, ...)
{
    void *argument = ARGUMENT_AFTER(command, void *);
    if (is_lock_command(command)) {
        struct lock_call call;
        int status = lock_begin_fcntl(&call, fd, command, argument);
        return status == LOCK_PASS ? lock_end(&call, pass_fcntl(fd, command, argument))
                                   : (int)with_errno(status);
    }
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) {
        struct slot *slot = slot_of(fd);
        return duplicated(fd, slot ? duplicate(slot, fd, SYS_fcntl, command, (long)argument)
                                   : without_slot(pass_fcntl(fd, command, argument)));
    }
    fd_before_fcntl(fd, command, (long)argument);
    return pass_fcntl(fd, command, argument);
}
ALIAS(fcntl64, fcntl);

WRAPPER(int, lockf, int fd, int command, off_t length)
{
    struct lock_call call;
    int status = lock_begin_lockf(&call, fd, command);
    return status == LOCK_PASS ? lock_end(&call, NEXT(lockf)(fd, command, length))
                               : (int)with_errno(status);
}
ALIAS(lockf64, lockf);

WRAPPER(int, flock, int fd, int operation)
{
    struct lock_call call;
    int status = lock_begin_flock(&call, fd, operation);
    return status == LOCK_PASS ? lock_end(&call, NEXT(flock)(fd, operation))
                               : (int)with_errno(status);
}

WRAPPER(int, ioctl, int fd, unsigned long request, ...)
{
    void *argument = ARGUMENT_AFTER(request, void *);
    int status = fd_before_ioctl(fd, request, (long)argument);
    if (status < 0)
        return (int)with_errno(status);
    int result = PASS(ioctl, (fd, request, argument), SYS(SYS_ioctl, fd, request, argument));
    return request == FIONREAD ? (int)received(fd, result) : result;
}
