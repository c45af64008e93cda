/* Communication between processes: pipes, sockets, shared memory, semaphores and message queues.
 * Any of them may reach outside the run. */
#include "client/announcements.h"
#include "client/channels.h"
#include "client/external.h"
#include "client/observations.h"
#include "client/sharing.h"
#include "preload/wrap.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/socket.h>

WRAPPER(int, pipe2, int *ends, int flags)
{
    int status = PASS(pipe2, (ends, flags), SYS(SYS_pipe2, ends, flags));
    if (status == 0)
        channel_note_own(ends[0]);
    return status;
}

STAND_IN(int, pipe, int *ends)
{
    return wrap_pipe2(ends, 0);
}

WRAPPER(int, socketpair, int domain, int type, int protocol, int *ends)
{
    int status = NEXT(socketpair)(domain, type, protocol, ends);
    for (size_t i = 0; status == 0 && i < 2; i++)
        channel_note_own(ends[i]);
    return status;
}

/* Learning whether a server is there is input too. */
WRAPPER(int, connect, int socket, const void *address, socklen_t size)
{
    int status = announce_write(socket);
    if (status < 0)
        return (int)with_errno(status);
    return (int)received(socket, NEXT(connect)(socket, address, size));
}

static int accepted(int socket)
{
    if (socket >= 0)
        received_from(socket);
    return socket;
}

WRAPPER(int, accept, int socket, void *address, socklen_t *size)
{
    return accepted(NEXT(accept)(socket, address, size));
}

WRAPPER(int, accept4, int socket, void *address, socklen_t *size, int flags)
{
    return accepted(NEXT(accept4)(socket, address, size, flags));
}

WRAPPER(ssize_t, recv, int socket, void *buffer, size_t size, int flags)
{
    return received(socket, NEXT(recv)(socket, buffer, size, flags));
}

WRAPPER(ssize_t, recvfrom, int socket, void *buffer, size_t size, int flags, void *address,
        socklen_t *address_size)
{
    return received(socket, NEXT(recvfrom)(socket, buffer, size, flags, address, address_size));
}

STAND_IN(ssize_t, __recv_chk, int socket, void *buffer, size_t size, size_t capacity, int flags)
{
    if (size > capacity)
        __chk_fail();
    return wrap_recv(socket, buffer, size, flags);
}

STAND_IN(ssize_t, __recvfrom_chk, int socket, void *buffer, size_t size, size_t capacity, int flags,
         void *address, socklen_t *address_size)
{
    if (size > capacity)
        __chk_fail();
    return wrap_recvfrom(socket, buffer, size, flags, address, address_size);
}

WRAPPER(int, recvmmsg, int socket, void *messages, unsigned count, int flags, void *timeout)
{
    return (int)received(socket, NEXT(recvmmsg)(socket, messages, count, flags, timeout));
}

WRAPPER(ssize_t, sendmsg, int socket, const struct msghdr *message, int flags)
{
    channel_note_message(socket, message, true);
    int status = announce_write(socket);
    return status < 0 ? with_errno(status) : NEXT(sendmsg)(socket, message, flags);
}

WRAPPER(ssize_t, recvmsg, int socket, struct msghdr *message, int flags)
{
    ssize_t got = NEXT(recvmsg)(socket, message, flags);
    if (got >= 0)
        channel_note_message(socket, message, false);
    return received(socket, got);
}

WRAPPER(void *, shmat, int segment, const void *wanted, int flags)
{
    void *address = NEXT(shmat)(segment, wanted, flags);
    if (address != (void *)-1)
        sharing_attached(segment, address);
    return address;
}

WRAPPER(int, shmdt, const void *address)
{
    sharing_unmapped(address);
    return NEXT(shmdt)(address);
}

WRAPPER(int, shm_open, const char *name, int flags, mode_t mode)
{
    int fd = NEXT_ANYWHERE(shm_open) ? NEXT(shm_open)(name, flags, mode) : (int)with_errno(-ENOSYS);
    if (fd >= 0 && flags & O_CREAT && flags & O_EXCL)
        note_own_memory(fd);
    return fd;
}

WRAPPER(int, shm_unlink, const char *name)
{
    int status = NEXT_ANYWHERE(shm_unlink) ? NEXT(shm_unlink)(name) : (int)with_errno(-ENOSYS);
    sharing_unlinked();
    return status;
}

WRAPPER(void *, sem_open, const char *name, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    unsigned mode = flags & O_CREAT ? va_arg(rest, unsigned) : 0;
    unsigned value = flags & O_CREAT ? va_arg(rest, unsigned) : 0;
    va_end(rest);
    if (!NEXT_ANYWHERE(sem_open)) {
        errno = ENOSYS;
        return NULL;
    }
    void *semaphore = NEXT(sem_open)(name, flags, mode, value);
    if (semaphore)
        channel_note_semaphore(name, flags);
    return semaphore;
}

static long as_input(long result)
{
    note_external_input();
    return result;
}

WRAPPER(int, semop, int set, void *operations, size_t count)
{
    (void)announce_message();
    return (int)as_input(NEXT(semop)(set, operations, count));
}

WRAPPER(int, semtimedop, int set, void *operations, size_t count, const void *timeout)
{
    (void)announce_message();
    return (int)as_input(NEXT(semtimedop)(set, operations, count, timeout));
}

WRAPPER(ssize_t, msgrcv, int queue, void *message, size_t size, long type, int flags)
{
    return as_input(NEXT(msgrcv)(queue, message, size, type, flags));
}

WRAPPER(ssize_t, mq_timedreceive, int queue, char *message, size_t size, unsigned *priority,
        const void *deadline)
{
    if (!NEXT_ANYWHERE(mq_timedreceive))
        return with_errno(-ENOSYS);
    return as_input(NEXT(mq_timedreceive)(queue, message, size, priority, deadline));
}

STAND_IN(ssize_t, mq_receive, int queue, char *message, size_t size, unsigned *priority)
{
    return wrap_mq_timedreceive(queue, message, size, priority, NULL);
}
