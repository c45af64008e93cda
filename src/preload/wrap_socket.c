/* Making pipes and sockets, and receiving through them. */
#include "client/changes.h"
#include "client/channels.h"
#include "client/external.h"
#include "client/revert.h"
#include "preload/wrap.h"

#include <string.h>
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

/* That a server is there by now is news too. */
WRAPPER(int, connect, int socket, const void *address, socklen_t size)
{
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

STAND_IN(ssize_t, __recv_chk, int socket, void *buffer, size_t size, size_t room, int flags)
{
    if (size > room)
        __chk_fail();
    return wrap_recv(socket, buffer, size, flags);
}

STAND_IN(ssize_t, __recvfrom_chk, int socket, void *buffer, size_t size, size_t room, int flags,
         void *address, socklen_t *address_size)
{
    if (size > room)
        __chk_fail();
    return wrap_recvfrom(socket, buffer, size, flags, address, address_size);
}

WRAPPER(int, recvmmsg, int socket, void *messages, unsigned count, int flags, void *timeout)
{
    return (int)received(socket, NEXT(recvmmsg)(socket, messages, count, flags, timeout));
}

/* A descriptor that enters or leaves the run may be of memory to share, or of a pipe that has
 * counted as the run's own. */
static void pass_descriptors(int socket, struct msghdr message, bool are_leaving)
{
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        if (session.run->is_close_to_open && channel_is_foreign(socket))
            become_opaque();
        size_t room = message.msg_controllen - (size_t)((char *)part - (char *)message.msg_control);
        for (size_t at = CMSG_LEN(0);
             are_leaving && at + sizeof(int) <= min_u64(part->cmsg_len, room); at += sizeof(int)) {
            int fd;
            memcpy(&fd, (const char *)part + at, sizeof fd);
            will_write_fd(fd);
            (void)revert_to_origin(fd);
        }
    }
}

WRAPPER(ssize_t, sendmsg, int socket, const struct msghdr *message, int flags)
{
    if (message && message->msg_control && attached())
        pass_descriptors(socket, *message, true);
    return NEXT(sendmsg)(socket, message, flags);
}

WRAPPER(ssize_t, recvmsg, int socket, struct msghdr *message, int flags)
{
    ssize_t got = NEXT(recvmsg)(socket, message, flags);
    if (got >= 0 && message->msg_control && attached())
        pass_descriptors(socket, *message, false);
    return received(socket, got);
}
