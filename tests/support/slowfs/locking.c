/* Locks, taken in the backing directory so that "other nodes" meet them there.
 *
 * POSIX locks belong to a process, not a descriptor. So each owner gets a descriptor of its own on
 * the backing file, and holds its locks there until it unlocks the whole file, as close does.
 */
#include "backing.h"
#include "faults.h"
#include "network.h"
#include "operations.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

struct holder {
    ino_t inode;
    uint64_t owner;
    int fd;
    struct holder *next;
};

static struct holder *new_holder(const struct fuse_file_info *file, ino_t inode)
{
    struct holder *holder = malloc(sizeof *holder);
    if (!holder)
        return NULL;

    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", backing_fd(file));
    int fd = open(link, O_RDWR);
    if (fd < 0) /* a read-only file can still be read-locked */
        fd = open(link, O_RDONLY);
    *holder = (struct holder){.inode = inode, .owner = file->lock_owner, .fd = fd};
    return holder;
}

/* Returns a duplicate of the owner's descriptor, or -1 if it has none and `create` is false. */
static int holder_fd(const struct fuse_file_info *file, bool create, bool forget)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct holder *holders;

    struct stat st;
    if (fstat(backing_fd(file), &st) < 0)
        return -1;

    pthread_mutex_lock(&lock);
    struct holder **at = &holders;
    while (*at && ((*at)->inode != st.st_ino || (*at)->owner != file->lock_owner))
        at = &(*at)->next;
    if (!*at && create)
        *at = new_holder(file, st.st_ino);
    struct holder *found = *at;
    int fd = found ? dup(found->fd) : -1;
    if (found && forget) {
        *at = found->next;
        close(found->fd);
        free(found);
    }
    pthread_mutex_unlock(&lock);
    return fd;
}

static int begin_lock(const struct fuse_file_info *file)
{
    network_round_trip(LOCK, 0);
    return faults_apply(LOCK, backing_path(file));
}

static int lock_range(int fd, int command, struct flock *range)
{
    range->l_pid = 0;
    if (command != F_GETLK)
        return result(fcntl(fd, command == F_SETLK ? F_OFD_SETLK : F_OFD_SETLKW, range));
    int status = result(fcntl(fd, F_OFD_GETLK, range));
    range->l_pid = 0;
    return status;
}

static int fs_lock(UNUSED const char *path, struct fuse_file_info *file, int command,
                   struct flock *range)
{
    bool unlocks = range->l_type == F_UNLCK;
    int fd = holder_fd(file, !unlocks, unlocks && !range->l_start && !range->l_len);
    if (fd < 0)
        return unlocks ? 0 : -ENOLCK;

    int status = begin_lock(file);
    if (status == 0)
        status = lock_range(fd, command, range);
    close(fd);
    return status;
}

static int fs_flock(UNUSED const char *path, struct fuse_file_info *file, int operation)
{
    int fault = operation & LOCK_UN ? 0 : begin_lock(file);
    return fault ? fault : result(flock(backing_fd(file), operation));
}

void add_locking(struct fuse_operations *operations)
{
    operations->lock = fs_lock;
    operations->flock = fs_flock;
}
