#include "shm/fd_store.h"

#include "shm/events.h"
#include "shm/runs.h"
#include "sys/cleanup.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { TAKE_TIMEOUT = 100 * MILLISECOND, DROP_TIMEOUT = 5 * SECOND };

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

int socket_send(int socket, const void *bytes, size_t size, int fd)
{
    union control control = {.header = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
    struct iovec part = {(void *)(uintptr_t)bytes, size};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = fd < 0 ? NULL : &control,
                             .msg_controllen = fd < 0 ? 0 : sizeof control};
    long sent = SYS(SYS_sendmsg, socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    return sent < 0 ? (int)sent : 0;
}

int socket_receive(int socket, void *bytes, size_t size, int flags, int *fd)
{
    union control control = {.bytes = {0}};
    struct iovec part = {bytes, size};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof *fd)};
    long got = SYS(SYS_recvmsg, socket, &message,
                   MSG_DONTWAIT | (flags & O_CLOEXEC ? MSG_CMSG_CLOEXEC : 0));
    *fd = -1;
    if (control.header.cmsg_type == SCM_RIGHTS && control.header.cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, control.bytes + CMSG_LEN(0), sizeof *fd);
    return got < 0 ? (int)got : (size_t)got == size ? 0 : -EPROTO;
}

bool socket_is_ready(int socket, usec_t timeout)
{
    struct pollfd wanted = {.fd = socket, .events = POLLIN};
    struct timespec left = usec_to_timespec(timeout); /* the kernel counts it down */
    long ready;
    do
        ready = SYS(SYS_ppoll, &wanted, 1, &left, NULL, 0);
    while (ready == -EINTR);
    return ready > 0;
}

bool socket_peer_is_own(int socket)
{
    struct ucred peer = {.uid = (uid_t)-1};
    return SYS(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) ==
               0 &&
           peer.uid == (uid_t)SYS(SYS_geteuid);
}

struct fd_store_key fd_store_key_of(const struct run *run, handle_t name, const struct attrs *attrs)
{
    const uint64_t version[] = {attrs->size,       (uint64_t)attrs->mtime.sec,
                                attrs->mtime.nsec, (uint64_t)attrs->ctime.sec,
                                attrs->ctime.nsec, attrs->mode};
    return (struct fd_store_key){hash_inode(attrs->id),
                                 hash_text((const char *)version, sizeof version), name,
                                 !(run_device_traits(run, attrs->id.dev) & FS_MANY_OPENS)};
}

/* The number of shards that can be reached. */
static uint32_t shards_of(struct shm *shm, const struct run *run)
{
    return run_has_helper(run, shm_now(shm)) ? run->fd_store.shards : 0;
}

/* Returns the socket on which the reply will come, or a negative errno: -EAGAIN if the shard has
 * too many requests waiting. */
static int request(struct shm *shm, const struct run *run, uint32_t shard, enum fd_store_verb verb,
                   struct fd_store_key key, int fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    uint64_t name = run->fd_store.addresses[shard];
    memcpy(address.sun_path, &name, sizeof name);
    AUTO_CLOSE int socket =
        (int)SYS(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (socket < 0)
        return socket;
    long connected =
        SYS(SYS_connect, socket, &address, sizeof address.sun_family + FD_STORE_ADDRESS);
    if (connected < 0 || !socket_peer_is_own(socket))
        return connected == -EAGAIN ? -EAGAIN : -ECONNREFUSED;
    struct fd_store_request message = {shm->token, verb, key};
    int status = socket_send(socket, &message, sizeof message, fd);
    return status < 0 ? status : take_fd(&socket);
}

int fd_store_put(struct shm *shm, struct run *run, struct fd_store_key key, int fd)
{
    uint32_t shards = shards_of(shm, run);
    if (!shards) {
        run->fd_store.is_wanted = true;
        return -ENOTCONN;
    }
    run->fd_store.count++;
    AUTO_CLOSE int socket =
        request(shm, run, (uint32_t)(key.inode % shards), FD_STORE_PUT, key, fd);
    if (socket < 0)
        run->fd_store.count--;
    return socket < 0 ? socket : 0;
}

int fd_store_ask(struct shm *shm, struct run *run, struct fd_store_key key)
{
    uint32_t shards = run->fd_store.count ? shards_of(shm, run) : 0;
    AUTO_CLOSE int socket =
        shards ? request(shm, run, (uint32_t)(key.inode % shards), FD_STORE_TAKE, key, -1) : -1;
    char has_one = 0;
    if (socket >= 0 && socket_is_ready(socket, TAKE_TIMEOUT))
        (void)SYS(SYS_recvfrom, socket, &has_one, 1, MSG_PEEK | MSG_DONTWAIT, NULL, NULL);
    return has_one ? take_fd(&socket) : -ENOENT;
}

/* The socket has the number that the descriptor is to get, so it moves out of the way first. */
int fd_store_receive(int socket, int flags)
{
    AUTO_CLOSE int moved = (int)SYS(SYS_fcntl, socket, F_DUPFD_CLOEXEC, socket + 1);
    sys_close(socket);
    int fd = -1;
    if (moved >= 0)
        (void)socket_receive(moved, &(char){0}, 1, flags, &fd);
    return fd < 0 ? -EMFILE : fd;
}

static void command(struct shm *shm, const struct run *run, uint32_t shard, enum fd_store_verb verb,
                    uint64_t inode)
{
    usec_t deadline = time_now() + DROP_TIMEOUT;
    AUTO_CLOSE int socket = -1;
    while ((socket = request(shm, run, shard, verb, (struct fd_store_key){.inode = inode}, -1)) ==
               -EAGAIN &&
           time_now() < deadline)
        (void)socket_is_ready(-1, MILLISECOND);
    if (socket >= 0)
        (void)socket_is_ready(socket, deadline - min_u64(deadline, time_now()));
}

void fd_store_drop(struct shm *shm, struct run *run, const struct inode_id *id)
{
    uint32_t shards = run->fd_store.count ? shards_of(shm, run) : 0;
    if (id && shards)
        command(shm, run, (uint32_t)(hash_inode(*id) % shards), FD_STORE_DROP, hash_inode(*id));
    for (uint32_t shard = 0; !id && shard < shards; shard++)
        command(shm, run, shard, FD_STORE_CLEAR, 0);
}

bool fd_store_shrink(struct shm *shm, struct run *run)
{
    uint32_t shards = run->fd_store.count ? shards_of(shm, run) : 0;
    bool holds_any = shards > 0;
    for (size_t i = 0; i < RUN_SOURCES; i++)
        holds_any |= run->helper.sources[i] != 0;
    run->fd_store.shortages += holds_any;
    event_wake(run);
    for (uint32_t shard = 0; shard < shards; shard++)
        command(shm, run, shard, FD_STORE_SHRINK, 0);
    return holds_any;
}
