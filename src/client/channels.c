#include "client/channels.h"

#include "client/descriptors.h"
#include "client/external.h"
#include "client/observations.h"
#include "client/pending_fds.h"
#include "shm/processes.h"
#include "sys/raw.h"

#include <errno.h>
#include <string.h>

enum { MEMORY_DEVICES = 1 }; /* the major number of /dev/null and /dev/urandom */
enum { RECENT = 64, WAYS = 8 };

/* The run's table holds the hashes of its own channels. A new one may push out an old one, which
 * then counts as external, so each process also keeps those that it is using. Any thread writes any
 * cell of either table. */
static _Atomic uint64_t recent[RECENT];

static _Atomic uint64_t *set_of(struct inode_id id)
{
    return &session.run->external.channels[id.ino % (RUN_CHANNELS / WAYS) * WAYS];
}

/* The oldest of the set goes. */
static void add_to(_Atomic uint64_t *set, uint64_t hash)
{
    for (size_t way = 0; way < WAYS && hash; way++)
        hash = atomic_exchange(&set[way], hash);
}

static bool is_in(const _Atomic uint64_t *set, uint64_t hash)
{
    size_t way = 0;
    while (way < WAYS && set[way] != hash)
        way++;
    return way < WAYS;
}

void channel_note_own(int fd)
{
    struct attrs attrs;
    if (attached() && attrs_of_fd(fd, &attrs) == 0) {
        recent[fd % RECENT] = hash_inode(attrs.id);
        add_to(set_of(attrs.id), hash_inode(attrs.id));
    }
}

/* Python's multiprocessing makes semaphores of its own, and its workers open them by name. */
void channel_note_semaphore(const char *name, int flags)
{
    if (!attached())
        return;
    uint64_t hash = hash_text(name, strlen(name));
    _Atomic uint64_t *set =
        &session.run->external.semaphores[hash % (RUN_SEMAPHORES / WAYS) * WAYS];
    if (flags & O_CREAT && flags & O_EXCL)
        add_to(set, hash);
    else if (!is_in(set, hash))
        become_opaque();
}

/* The kernel says which process made the other end of a Unix socket. For a listening socket it
 * names the listener itself, which says nothing about who connects. */
static bool has_peer_in_run(int fd)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    int is_listening = 1;
    return SYS(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           process_is_in_run(session.shm, session.run, peer.pid) &&
           SYS(SYS_getsockopt, fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listening,
               &(socklen_t){sizeof is_listening}) == 0 &&
           !is_listening;
}

bool channel_is_own(int fd, const struct attrs *attrs)
{
    uint64_t hash = hash_inode(attrs->id);
    if (recent[fd % RECENT] == hash)
        return true;
    if (!is_in(set_of(attrs->id), hash) && !(S_ISSOCK(attrs->mode) && has_peer_in_run(fd)))
        return false;
    recent[fd % RECENT] = hash;
    return true;
}

/* A descriptor that enters or leaves the run may be of memory to share, or of a pipe that has
 * counted as the run's own. */
void channel_note_message(int socket, const struct msghdr *given, bool is_outgoing)
{
    if (!given || !given->msg_control || !attached())
        return;
    struct msghdr message = *given; /* CMSG_NXTHDR takes no const */
    struct attrs attrs;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        if (session.run->config.is_close_to_open && attrs_of_fd(socket, &attrs) == 0 &&
            !channel_is_own(socket, &attrs))
            become_opaque();
        size_t rest = message.msg_controllen - (size_t)((char *)part - (char *)message.msg_control);
        for (size_t at = CMSG_LEN(0);
             is_outgoing && at + sizeof(int) <= min_u64(part->cmsg_len, rest); at += sizeof(int)) {
            int fd;
            memcpy(&fd, (const char *)part + at, sizeof fd);
            fd_will_escape(fd);
        }
    }
}

static bool is_memory_device(int fd)
{
    struct stat st = {0};
    return SYS(SYS_fstat, fd, &st) == 0 && st.st_rdev >> 8 == MEMORY_DEVICES;
}

static void observe_descriptor(int fd)
{
    struct attrs attrs;
    if (attrs_of_fd(fd, &attrs) < 0 || pending_fd_ino(fd))
        return;
    /* An eventfd, a timerfd and the like have no type, or pose as regular files on a device that
     * is not mounted, and so does not count as local. */
    if (S_ISREG(attrs.mode))
        observe_read(fd, &attrs);
    else if (S_ISCHR(attrs.mode) ? !is_memory_device(fd) : !channel_is_own(fd, &attrs))
        note_external_input();
}

void received_from(int fd)
{
    struct slot *slot = slot_of(fd);
    if (slot && slot->kind == SLOT_COPY)
        return;
    if (slot && external_input_matters() && slot_holds_original(slot, fd))
        observe_original_read(slot, fd);
    else if (external_input_matters())
        observe_descriptor(fd);
    sync_point();
}

int stream_fd(FILE *stream)
{
    int saved = errno;
    int fd = stream ? fileno(stream) : -1;
    errno = saved;
    return fd;
}

void stream_received(FILE *stream)
{
    int fd = has_joined() ? stream_fd(stream) : -1;
    if (fd >= 0)
        received_from(fd);
}

long received(int fd, long result)
{
    if (result >= 0 || (errno != EAGAIN && errno != EINTR && errno != EBADF))
        received_from(fd);
    return result;
}
