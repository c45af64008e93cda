/* Syncing, and the ways of sending a message that no other wrapper sees. Under --write-back, what
 * is pending arrives first. client/announcements.h decides. */
#include "client/announcements.h"
#include "client/write_back.h"
#include "preload/rank_group.h"
#include "preload/wrap.h"

#include <sys/socket.h>

/* A wrapper that fails if `decision` does, and otherwise passes its call on. */
// NOLINTBEGIN(bugprone-macro-parentheses): `parameters` and `arguments` bring their own
#define ANNOUNCER(decision, type, name, parameters, arguments)                                     \
    WRAPPER(type, name, UNPACK parameters)                                                         \
    {                                                                                              \
        int status = (decision);                                                                   \
        if (status == 0 && !NEXT(name) && !NEXT_ANYWHERE(name))                                    \
            status = -ENOSYS;                                                                      \
        return status < 0 ? (type)with_errno(status) : NEXT(name) arguments;                       \
    }
// NOLINTEND(bugprone-macro-parentheses)

ANNOUNCER(fd < 0 ? 0 : announce_sync(fd), int, fsync, (int fd), (fd))
ANNOUNCER(fd < 0 ? 0 : announce_sync(fd), int, fdatasync, (int fd), (fd))
ANNOUNCER(announce_sync(-1), int, syncfs, (int fd), (fd))
ANNOUNCER(announce_sync(-1), int, aio_fsync, (int operation, void *request), (operation, request))
ALIAS(aio_fsync64, aio_fsync);

WRAPPER(void, sync, void)
{
    (void)announce_sync(-1);
    NEXT(sync)();
}

ANNOUNCER(announce_write(fd), ssize_t, send, (int fd, const void *data, size_t size, int flags),
          (fd, data, size, flags))
ANNOUNCER(announce_write(fd), ssize_t, sendto,
          (int fd, const void *data, size_t size, int flags, const void *to, socklen_t to_size),
          (fd, data, size, flags, to, to_size))
ANNOUNCER(announce_write(fd), int, sendmmsg, (int fd, void *messages, unsigned count, int flags),
          (fd, messages, count, flags))
ANNOUNCER(announce_write(fd), int, eventfd_write, (int fd, uint64_t value), (fd, value))
ANNOUNCER(announce_write(fd), int, shutdown, (int fd, int how), (fd, how))
ANNOUNCER(announce_message(), int, msgsnd, (int queue, const void *message, size_t size, int flags),
          (queue, message, size, flags))
ANNOUNCER(announce_message(), int, mq_send,
          (int queue, const char *message, size_t size, unsigned priority),
          (queue, message, size, priority))
ANNOUNCER(announce_message(), int, mq_timedsend,
          (int queue, const char *message, size_t size, unsigned priority, const void *deadline),
          (queue, message, size, priority, deadline))

/* A semaphore from sem_open starts a page. Python's locks between threads are semaphores too. */
static int note_post(const void *semaphore)
{
    enum { SMALLEST_PAGE = 4096 };
    if ((uintptr_t)semaphore % SMALLEST_PAGE == 0)
        note_contact();
    return 0;
}

ANNOUNCER(note_post(semaphore), int, sem_post, (void *semaphore), (semaphore))

FORWARD(number ? announce_signal(0) : (void)0, int, killpg, (pid_t group, int number),
        (group_meant(group), number))
FORWARD(announce_signal(pid), int, sigqueue, (pid_t pid, int number, void *value),
        (pid, number, value))

FORWARD(note_umask(mask & 0777), mode_t, umask, (mode_t mask), (mask))
