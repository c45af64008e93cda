/* Closing, duplicating and controlling descriptors. */
#include "client/changes.h"
#include "client/channels.h"
#include "client/open.h"
#include "client/revert.h"
#include "preload/calls.h"
#include "preload/wrap.h"

#include <limits.h>
#include <linux/ioctl.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { RANGE_CLOEXEC = 4 };

#define IOCTL_CLONE _IOW(0x94, 9, int)
#define IOCTL_CLONE_RANGE _IOW(0x94, 13, uint64_t[4])

WRAPPER(int, close, int fd)
{
    closing(fd);
    return PASS(close, (fd), SYS(SYS_close, fd));
}
ALIAS(__close, close);

static void closing_range(unsigned first, unsigned last)
{
    for (unsigned fd = first; fd <= last && fd < (unsigned)fd_table_end; fd++)
        closing((int)fd);
}

WRAPPER(int, close_range, unsigned first, unsigned last, int flags)
{
    /* It may fail, and a copy that is open but forgotten would show its own attributes. */
    if (!(flags & RANGE_CLOEXEC) && fd_table_end > 0 &&
        SYS(NR_CLOSE_RANGE, UINT_MAX, UINT_MAX, flags) == 0)
        closing_range(first, last);
    return PASS(close_range, (first, last, flags), SYS(NR_CLOSE_RANGE, first, last, flags));
}

WRAPPER(void, closefrom, int first)
{
    closing_range(first > 0 ? (unsigned)first : 0, UINT_MAX);
    if (NEXT(closefrom))
        NEXT(closefrom)(first);
    else if (SYS(NR_CLOSE_RANGE, first, UINT_MAX, 0) < 0)
        for (long fd = first, end = sysconf(_SC_OPEN_MAX); fd < end; fd++)
            sys_close((int)fd);
}

/* Duplicates a descriptor that has a slot, by the system call `number`. */
static int duplicate(struct slot *slot, int fd, long number, long second, long third)
{
    will_write_fd(fd);
    if (is_vfork_child()) {
        (void)revert_to_origin(fd);
        return (int)with_errno(SYS(number, fd, second, third));
    }
    fd_table_enter();
    long twin = SYS(number, fd, second, third);
    if (twin >= 0 && slot->kind != SLOT_EMPTY)
        fd_table_duplicate(slot, (int)twin);
    fd_table_leave();
    if (twin >= 0 && slot->kind == SLOT_COPY && (twin <= STDERR_FILENO || twin >= FD_TABLE_SIZE)) {
        (void)revert_to_origin(fd);
        if (twin >= FD_TABLE_SIZE)
            (void)SYS(SYS_dup3, fd, twin, SYS(SYS_fcntl, twin, F_GETFD) ? O_CLOEXEC : 0);
    } else if (twin >= 0 && slot->kind == SLOT_COPY) {
        limit_copies_held((int)twin);
    }
    return (int)with_errno(twin);
}

/* A new descriptor that is of no interest may have the number of one that was closed unseen. */
static int fresh(int fd)
{
    closing(fd);
    return fd;
}

WRAPPER(int, dup, int fd)
{
    struct slot *slot = slot_of(fd);
    return slot ? duplicate(slot, fd, SYS_dup, 0, 0) : fresh(NEXT(dup)(fd));
}

static void replacing(int fd, int target)
{
    if (slot_of(target) && fd != target && SYS(SYS_fcntl, fd, F_GETFD) >= 0)
        closing(target);
}

WRAPPER(int, dup3, int fd, int target, int flags)
{
    struct slot *slot = slot_of(fd);
    if (!(flags & ~O_CLOEXEC))
        replacing(fd, target);
    return slot ? duplicate(slot, fd, SYS_dup3, target, flags) : NEXT(dup3)(fd, target, flags);
}

WRAPPER(int, dup2, int fd, int target)
{
    struct slot *slot = fd != target ? slot_of(fd) : NULL;
    replacing(fd, target);
    return slot ? duplicate(slot, fd, SYS_dup3, target, 0) : NEXT(dup2)(fd, target);
}

DECLARE(int, fcntl, int, int, ...);

static int pass_fcntl(int fd, int command, void *argument)
{
    return PASS(fcntl, (fd, command, argument), SYS(SYS_fcntl, fd, command, argument));
}

STAND_IN(int, fcntl, int fd, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    struct slot *slot = slot_of(fd);
    if (is_lock_command(command))
        return call_lock(fd, command, argument, pass_fcntl);
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        return slot ? duplicate(slot, fd, SYS_fcntl, command, (long)argument)
                    : fresh(pass_fcntl(fd, command, argument));
    if (!slot || command == F_GETFD || command == F_GETFL)
        return pass_fcntl(fd, command, argument);

    if (command == F_SETFD) {
        if (!((long)argument & FD_CLOEXEC))
            will_write_fd(fd);
    } else {
        (void)revert_to_origin(fd);
    }
    if (command == F_SETFL && (long)argument & O_DIRECT && slot->kind == SLOT_ORIGINAL) {
        will_write_fd(fd);
        fd_table_remove(slot);
    }
    return pass_fcntl(fd, command, argument);
}
ALIAS(fcntl64, fcntl);

/* Clones never cross file systems, and cp tries one first on every file. */
static bool clone_is_refused(int to, int from)
{
    const struct slot *slot = slot_of(from);
    struct attrs target;
    return slot && slot->kind == SLOT_COPY && attrs_of_fd(to, &target) == 0 &&
           target.id.dev != slot->dev;
}

WRAPPER(int, ioctl, int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (request == IOCTL_CLONE) {
        if (clone_is_refused(fd, (int)(long)argument))
            return (int)with_errno(-EXDEV);
        (void)revert_to_origin((int)(long)argument);
    } else if (request == IOCTL_CLONE_RANGE) {
        revert_all(LEAVING_ALL);
    }
    if (request != FIOCLEX && request != TCGETS)
        will_write_fd(fd);
    if (request != FIOCLEX && request != FIONCLEX && request != TCGETS)
        (void)revert_to_origin(fd);
    int status = PASS(ioctl, (fd, request, argument), SYS(SYS_ioctl, fd, request, argument));
    return request == FIONREAD ? (int)received(fd, status) : status;
}
