#include "client/channels.h"

#include "client/external.h"
#include "client/fd_table.h"
#include "client/observations.h"
#include "shm/processes.h"
#include "sys/raw.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

enum { MEMORY_DEVICES = 1, RECENT = 64 }; /* the major number of /dev/null and /dev/urandom */

/* The run's table holds the hashes of its own channels, and a new one may push out an old one,
 * which then counts as foreign. So a process also keeps those that it is using. */
static _Atomic uint64_t recent[RECENT];

static _Atomic uint64_t *cell_of(struct inode_id id)
{
    return &session.run->external.channels[id.ino % RUN_CHANNELS];
}

void channel_note_own(int fd)
{
    struct attrs attrs;
    if (attached() && session.run->is_close_to_open && attrs_of_fd(fd, &attrs) == 0)
        *cell_of(attrs.id) = recent[fd % RECENT] = hash_inode(attrs.id);
}

void channel_note_own_name(const char *name)
{
    uint64_t hash = hash_text(name, strlen(name));
    session.run->external.channels[hash % RUN_CHANNELS] = hash;
}

bool channel_is_own_name(const char *name)
{
    uint64_t hash = hash_text(name, strlen(name));
    return session.run->external.channels[hash % RUN_CHANNELS] == hash;
}

/* The kernel says which process made the other end of a Unix socket. */
static bool has_peer_in_run(int fd)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    int is_close_to_open = 1;
    return SYS(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           process_is_in_run(session.shm, session.run, peer.pid) &&
           SYS(SYS_getsockopt, fd, SOL_SOCKET, SO_ACCEPTCONN, &is_close_to_open,
               &(socklen_t){sizeof is_close_to_open}) == 0 &&
           !is_close_to_open;
}

static bool is_own(int fd, const struct attrs *attrs)
{
    uint64_t hash = hash_inode(attrs->id);
    if (recent[fd % RECENT] == hash)
        return true;
    if (*cell_of(attrs->id) != hash && !(S_ISSOCK(attrs->mode) && has_peer_in_run(fd)))
        return false;
    recent[fd % RECENT] = hash;
    return true;
}

bool channel_is_foreign(int fd)
{
    struct attrs attrs;
    return attrs_of_fd(fd, &attrs) == 0 && !is_own(fd, &attrs);
}

static bool is_memory_device(int fd)
{
    struct stat st = {0};
    return SYS(SYS_fstat, fd, &st) == 0 && st.st_rdev >> 8 == MEMORY_DEVICES;
}

static void judge(int fd)
{
    struct attrs attrs;
    if (attrs_of_fd(fd, &attrs) < 0)
        return;
    /* An eventfd, a timerfd and their kin have no type, or pose as regular files on a device that
     * is not mounted, and so does not count as local. */
    if (S_ISREG(attrs.mode))
        saw_bytes(fd, &attrs);
    else if (S_ISCHR(attrs.mode) ? !is_memory_device(fd) : !is_own(fd, &attrs))
        note_external_input();
}

void received_from(int fd)
{
    const struct slot *slot = slot_of(fd);
    if (slot && slot->kind == SLOT_COPY)
        return;
    if (slot && external_input_matters() && slot_holds_original(&fd_table[fd], fd))
        saw_original(fd, slot->name);
    else if (external_input_matters())
        judge(fd);
    sync_point();
}

void stream_received(FILE *stream)
{
    int saved = errno;
    int fd = session.state >= SESSION_UNSERVED ? fileno(stream) : -1;
    errno = saved;
    if (fd >= 0)
        received_from(fd);
}

long received(int fd, long result)
{
    if (result >= 0 || (errno != EAGAIN && errno != EINTR && errno != EBADF))
        received_from(fd);
    return result;
}
