#include "client/original.h"

#include "client/copies.h"
#include "client/report.h"
#include "shm/moves.h"
#include "shm/names.h"
#include "sys/cleanup.h"
#include "sys/dir.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOVE_DEPTH = 4, /* how many renames in a row are followed */
    SAMPLE = 512,   /* bytes that are compared at each end of a file */
    STACK_SIZE = 256 * KIB,
};

/* sshfs gives a file a new inode number once the kernel has forgotten it, so another number may be
 * the same file. Most servers give a removed file's number to the next file that is made, so the
 * same number may be another file, which only a birth time shows. */
static bool may_be_same(const struct attrs *found, const struct attrs *was)
{
    if (!same_inode(found->id, was->id))
        return attrs_same_content(found, was);
    return !(found->mask & was->mask & STATX_BIRTH_FIELD) ||
           same_file_time(found->btime, was->btime);
}

/* For a path that does not lead to the original. `status` is 0 if it leads to another file. */
static int as_missing(int status)
{
    return !status || status == -ENOTDIR || status == -EACCES || status == -ELOOP ? -ENOENT
                                                                                  : status;
}

static int open_if_same(const struct file *file, const char *path, int flags)
{
    struct attrs attrs;
    /* Look first: opening and closing some other file could block, or drop its locks. */
    int status = attrs_get(AT_FDCWD, path, STATX_CACHED, &attrs);
    if (status < 0 || !may_be_same(&attrs, &file->attrs))
        return as_missing(status);
    AUTO_CLOSE int fd = sys_open(path, flags);
    status = fd < 0 ? fd : attrs_of_fd(fd, &attrs);
    if (status < 0 || !may_be_same(&attrs, &file->attrs))
        return as_missing(status);
    return take_fd(&fd);
}

/* Tries where each recorded move from number `move` on took `path`, and later moves from there. */
// NOLINTNEXTLINE(misc-no-recursion): to MOVE_DEPTH at most
static int open_moved(const struct file *file, const char *path, uint32_t move, int flags,
                      int depth)
{
    char moved[SHORT_PATH_MAX];
    int fd = -ENOENT;
    for (; fd == -ENOENT && depth < MOVE_DEPTH && move != session.shm->moves_made; move++) {
        if (!move_apply(session.shm, move, path, moved))
            continue;
        fd = open_if_same(file, moved, flags);
        if (fd == -ENOENT)
            fd = open_moved(file, moved, move + 1, flags, depth + 1);
    }
    return fd;
}

static bool agree_at(int fd, int copy, uint64_t offset, size_t size)
{
    char found[SAMPLE] = {0}, expected[SAMPLE] = {0};
    return SYS(SYS_pread64, fd, found, size, offset) == (long)size &&
           SYS(SYS_pread64, copy, expected, size, offset) == (long)size &&
           memcmp(found, expected, size) == 0;
}

/* Whether `fd` is on the file as it was, or as it is after appends. */
static bool continues(const struct file *file, int fd)
{
    struct attrs attrs;
    char path[SHORT_PATH_MAX];
    if (attrs_of_fd(fd, &attrs) < 0)
        return false;
    if (attrs.size <= file->attrs.size)
        return attrs_same_bytes(&attrs, &file->attrs);
    copy_path(file, path);
    AUTO_CLOSE int copy = sys_open(path, O_RDONLY | O_CLOEXEC);
    size_t size = min_u64(file->attrs.size, SAMPLE);
    return copy >= 0 && agree_at(fd, copy, 0, size) &&
           agree_at(fd, copy, file->attrs.size - size, size);
}

/* No recorded move leads to this path, so the inode number alone proves too little. */
static int open_if_continued(const struct file *file, const char *path, int flags)
{
    AUTO_CLOSE int fd = open_if_same(file, path, flags);
    return fd < 0 || continues(file, fd) ? take_fd(&fd) : -ENOENT;
}

/* Looks for the inode under another name in its directory, as after the rotation of a log. */
static int open_renamed(const struct file *file, const char *old, int flags)
{
    char path[SHORT_PATH_MAX];
    size_t length = (size_t)(strrchr(old, '/') + 1 - old);
    memcpy(path, old, length);
    path[length] = '\0';
    AUTO_CLOSE int dirfd = sys_open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct dir_reader dir = {.fd = dirfd};
    int fd = -ENOENT;
    for (const char *name; fd == -ENOENT && (name = dir_reader_next(&dir));) {
        if (dir.ino == file->attrs.id.ino && length + strlen(name) < sizeof path) {
            memcpy(path + length, name, strlen(name) + 1);
            fd = open_if_continued(file, path, flags);
        }
    }
    return fd;
}

__attribute__((noinline)) static int open_by_name(const struct file *file, handle_t name, int flags)
{
    char path[SHORT_PATH_MAX];
    return name_path(session.shm, NULL, name, path) ? open_if_same(file, path, flags) : -ENOENT;
}

int original_open(const struct file *file, const char *path, handle_t name, uint32_t first_move,
                  int flags)
{
    int fd = open_by_name(file, name, flags);
    if (fd == -ENOENT)
        fd = open_if_same(file, path, flags);
    uint32_t last = session.shm->moves_made;
    if (fd == -ENOENT)
        fd = open_moved(file, path, last - (uint32_t)min_u64(last - first_move, SHM_MOVES), flags,
                        0);
    if (fd == -ENOENT && strchr(path, '/'))
        fd = open_renamed(file, path, flags);
    return fd;
}

int original_open_held(const struct slot *slot, const struct file *file, int flags)
{
    char path[SHORT_PATH_MAX];
    return original_open(file, slot_held_path(slot, path), slot->name, slot->first_move, flags);
}

int original_attrs(const struct slot *slot, struct attrs *out)
{
    char buffer[SHORT_PATH_MAX];
    const char *path = slot_held_path(slot, buffer);
    int status = attrs_fresh(path, false, false, out);
    if (status == -ENOSYS)
        status = attrs_get(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, out);
    return status == 0 && !same_inode(out->id, slot_inode(slot)) ? -ENOENT : status;
}

int fd_limit_lift(struct rlimit *old)
{
    *old = (struct rlimit){0};
    if (SYS(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, old) < 0 || old->rlim_cur >= old->rlim_max)
        return -EMFILE;
    struct rlimit lifted = {old->rlim_max, old->rlim_max};
    return (int)SYS(SYS_prlimit64, 0, RLIMIT_NOFILE, &lifted);
}

void fd_limit_restore(const struct rlimit *old)
{
    (void)SYS(SYS_prlimit64, 0, RLIMIT_NOFILE, old, NULL);
}

bool fd_is_below_limit(int fd)
{
    struct rlimit limit = {0};
    return SYS(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) == 0 && (rlim_t)fd < limit.rlim_cur;
}

/* The arguments and the result of a read in a child. */
struct child_read {
    const struct slot *slot;
    int fd;
    void *buffer;
    size_t size;
    uint64_t offset;
    long result;
};

/* The child frees a number by closing a descriptor, which the parent keeps. */
static int read_in_child(void *context)
{
    struct child_read *request = context;
    const struct slot *slot = request->slot;
    sys_close(fd_is_below_limit(request->fd) ? request->fd : STDIN_FILENO);
    int original = original_open_held(slot, slot_held_file(slot, &(struct file){0}), O_RDONLY);
    request->result = original == -ENOENT ? -ESTALE : original;
    if (original >= 0)
        request->result =
            SYS(SYS_pread64, original, request->buffer, request->size, request->offset);
    return 0;
}

/* The child shares this process's memory. It sends no signal when it ends, so the program's own
 * waits do not see it. */
long original_read_in_child(const struct slot *slot, int fd, void *buffer, size_t size,
                            uint64_t offset)
{
    struct child_read request = {slot, fd, buffer, size, offset, -EMFILE};
    long stack = SYS(SYS_mmap, NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack < 0)
        return -EMFILE;
    int saved = errno;
    usec_t began = now();
    uint64_t signals = sys_set_signal_mask(UINT64_MAX);
    int child = clone(read_in_child, (char *)stack + STACK_SIZE, CLONE_VM | CLONE_VFORK, &request);
    if (child > 0)
        (void)SYS(SYS_wait4, child, NULL, __WCLONE, NULL);
    (void)sys_set_signal_mask(signals);
    (void)SYS(SYS_munmap, stack, STACK_SIZE);
    errno = saved;
    report("read", ACTION_ORIGIN, REASON_CHANGED, about_fd(fd), now() - began);
    if (request.result > 0)
        COUNT(remote_bytes, (uint64_t)request.result);
    return request.result;
}
