#include "client/descriptors.h"

#include "client/changes.h"
#include "client/open.h"
#include "client/pending_fds.h"
#include "client/reopen.h"
#include "client/revert.h"
#include "client/writers.h"
#include "sys/raw.h"

#include <errno.h>
#include <linux/ioctl.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* FICLONE and FICLONERANGE, which old headers lack. */
#define IOCTL_CLONE _IOW(0x94, 9, int)
#define IOCTL_CLONE_RANGE _IOW(0x94, 13, uint64_t[4])

int fd_duplicate(struct slot *slot, int fd, long number, long second, long third)
{
    will_write_fd(fd);
    uint64_t stamp = atomic_exchange(&slot->reopen_stamp, 0);
    if (is_vfork_child()) {
        (void)revert_for(fd, REASON_CHILD);
        return (int)SYS(number, fd, second, third);
    }
    fd_table_enter();
    int twin = (int)SYS(number, fd, second, third);
    bool has_slot = twin >= 0 && slot->kind != SLOT_EMPTY && fd_table_duplicate(slot, twin);
    if (has_slot)
        reopen_note_duplicate(fd, twin, stamp);
    fd_table_leave();
    if (twin < 0 || slot->kind != SLOT_COPY)
        return twin;

    /* libc reaches the standard three without a wrapper, and the highest numbers have no slot. */
    if (twin > STDERR_FILENO && has_slot)
        limit_copies_held(twin);
    else
        (void)revert_for(fd, has_slot ? REASON_LOW_DESCRIPTOR : REASON_HIGH_DESCRIPTOR);
    if (!has_slot)
        (void)sys_replace_fd(twin, fd);
    return twin;
}

void fd_will_replace(int fd, int target)
{
    if ((slot_of(target) || writes_back()) && fd != target && SYS(SYS_fcntl, fd, F_GETFD) >= 0) {
        pending_fd_will_close(target);
        fd_forget(target);
    }
}

void fd_will_close_range(unsigned first, unsigned last)
{
    for (unsigned fd = first; fd <= last && fd < (unsigned)fd_table_end; fd++)
        fd_forget((int)fd);
}

void fd_will_escape(int fd)
{
    will_write_fd(fd);
    writer_escapes(fd);
    (void)revert_for(fd, REASON_CHILD);
    fd_note_shared(fd);
}

void fd_before_fcntl(int fd, int command, long argument)
{
    struct slot *slot = slot_of(fd);
    if (!slot || command == F_GETFD || command == F_GETFL)
        return;
    if (command != F_SETFD)
        (void)revert_to_origin(fd);
    else if (!(argument & FD_CLOEXEC))
        will_write_fd(fd);
    if (command == F_SETFL && argument & O_DIRECT && slot->kind == SLOT_ORIGINAL) {
        will_write_fd(fd);
        fd_table_remove(slot);
    }
}

/* Clones never cross file systems, and cp tries one first on every file. */
static bool clone_is_refused(int to, int from)
{
    const struct slot *slot = slot_of(from);
    struct attrs target;
    return slot && slot->kind == SLOT_COPY && attrs_of_fd(to, &target) == 0 &&
           target.id.dev != slot->dev;
}

int fd_before_ioctl(int fd, unsigned long request, long argument)
{
    if (request == IOCTL_CLONE) {
        if (pending_fd_ino(fd) || pending_fd_ino((int)argument))
            return -EOPNOTSUPP;
        if (clone_is_refused(fd, (int)argument))
            return -EXDEV;
        (void)revert_to_origin((int)argument);
    } else if (request == IOCTL_CLONE_RANGE) {
        revert_all(REVERT_ALL, REASON_NEEDS_ORIGINAL);
    }
    if (request != FIOCLEX && request != TCGETS)
        will_write_fd(fd);
    if (request != FIOCLEX && request != FIONCLEX && request != TCGETS)
        (void)revert_to_origin(fd);
    return 0;
}
