#include "writeback/listener.h"

#include "shm/fd_store.h"
#include "util/cleanup.h"
#include "writeback/answers.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_WAITING = 256 }; /* connections whose request has not come yet */

int listener_open(struct write_back *shared, const struct spool *spool)
{
    shared->address.sun_family = AF_UNIX;
    snprintf(shared->address.sun_path + 1, sizeof shared->address.sun_path - 1, "hither-%s",
             spool->id);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&shared->address, sizeof shared->address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -errno;
    return take_fd(&fd);
}

static bool is_well_formed(const struct request *request, uint64_t token)
{
    for (size_t i = 0; i < 2; i++) {
        const char *path = request->targets[i].path;
        if (!memchr(path, '\0', SHORT_PATH_MAX) || (*path && *path != '/'))
            return false;
    }
    return request->token == token;
}

/* Returns whether the connection is done with. */
static bool serve(const struct listener *listener, int connection)
{
    struct request request;
    struct reply reply;
    AUTO_CLOSE int fd = -1;
    int status = socket_receive(connection, &request, sizeof request, O_CLOEXEC, &fd);
    if (status < 0 || fd >= 0 || !is_well_formed(&request, listener->backlog->shared->token))
        return status != -EAGAIN;
    /* Our own descriptor must be gone before anyone looks whether the job has closed its one. */
    LOCK_SCOPE(&listener->backlog->lock);
    fd = answer_request(listener->backlog, &request, listener->umask, &reply);
    (void)socket_send(connection, &reply, sizeof reply, fd);
    if (fd >= 0)
        close(take_fd(&fd));
    return true;
}

static void *listen_to_job(void *context)
{
    const struct listener *listener = context;
    struct pollfd fds[1 + MAX_WAITING] = {{.fd = listener->socket}};
    nfds_t count = 1;
    while (!(fds[0].revents & POLLHUP)) {
        fds[0].events = count <= MAX_WAITING ? POLLIN : 0;
        (void)poll(fds, count, -1);
        for (nfds_t i = count - 1; i > 0; i--) {
            if (fds[i].revents && serve(listener, fds[i].fd)) {
                close(fds[i].fd);
                fds[i] = fds[--count];
            }
        }
        int fd = fds[0].revents & POLLIN ? accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (fd >= 0 && socket_peer_is_own(fd) && !serve(listener, fd))
            fds[count++] = (struct pollfd){fd, POLLIN, 0};
        else if (fd >= 0)
            close(fd);
    }
    while (--count)
        close(fds[count].fd);
    return NULL;
}

int listener_start(struct listener *listener)
{
    return -pthread_create(&listener->thread, NULL, listen_to_job, listener);
}

void listener_stop(struct listener *listener)
{
    (void)shutdown(listener->socket, SHUT_RDWR);
    (void)pthread_join(listener->thread, NULL);
    close(listener->socket);
}
