/* sendfile, splice and copy_file_range, which move bytes inside the kernel. */
#include "client/announcements.h"
#include "client/changes.h"
#include "client/channels.h"
#include "client/copies.h"
#include "client/read.h"
#include "client/revert.h"
#include "client/room.h"
#include "preload/wrap.h"
#include "shm/runs.h"

#include <unistd.h>

/* Programs ask to move as much as there may be, which says little about the room that they need. */
enum { ROOM_AT_ONCE = 16 * MIB };

struct sink {
    int fd;
    unsigned flags;
};

static long by_sendfile(int from, uint64_t offset, size_t size, size_t done, void *context)
{
    (void)done;
    return SYS(SYS_sendfile, ((const struct sink *)context)->fd, from, &offset, size);
}

static long by_splice(int from, uint64_t offset, size_t size, size_t done, void *context)
{
    const struct sink *target = context;
    (void)done;
    return SYS(SYS_splice, from, &offset, target->fd, NULL, size, target->flags);
}

/* The slot of a source that can be served. */
static struct slot *source_slot(int fd, const off_t *offset, size_t size)
{
    struct slot *slot = slot_of(fd);
    return slot && size && (offset ? *offset : fd_table_seek(fd, 0, SEEK_CUR)) >= 0 ? slot : NULL;
}

/* Like the kernel, this reads the descriptor's offset first and sets it afterwards. */
static long transfer(struct slot *slot, int fd, off_t *offset, size_t size, mover *move,
                     struct sink target)
{
    uint64_t start = (uint64_t)(offset ? *offset : fd_table_seek(fd, 0, SEEK_CUR));
    long moved = keep_current(slot, fd);
    if (moved < 0)
        return with_errno(moved);
    if (slot->kind == SLOT_EMPTY) {
        moved = move(fd, start, size, 0, &target);
    } else if (slot->kind == SLOT_COPY) {
        moved = move(fd, start, size, 0, &target);
        bool is_cut = moved == 0 && start < slot_held_file(slot, &(struct file){0})->attrs.size;
        if ((is_cut || copy_failed(moved)) && revert_for(fd, REASON_CACHE_FAILED) == 0)
            moved = move(fd, start, size, 0, &target);
        if (moved > 0)
            read_count(slot, fd, (uint64_t)moved, 0, REASON_CACHE_FAILED);
    } else {
        moved = read_range(slot, fd, start, size, move, &target);
    }
    if (moved > 0 && offset)
        *offset += moved;
    else if (moved > 0)
        (void)fd_table_seek(fd, (long)start + moved, SEEK_SET);
    return with_errno(moved);
}

DECLARE(ssize_t, sendfile, int, int, off_t *, size_t);

static ssize_t sendfile_once(int to, int from, off_t *offset, size_t size)
{
    AUTO_USE(fd_will_read(from));
    struct slot *slot = source_slot(from, offset, size);
    size = pending_fd_ino(to) ? min_u64(size, ROOM_AT_ONCE) : size;
    return slot ? transfer(slot, from, offset, size, by_sendfile, (struct sink){to, 0})
                : received(from, NEXT(sendfile)(to, from, offset, size));
}

STAND_IN(ssize_t, sendfile, int to, int from, off_t *offset, size_t size)
{
    return WITH_ROOM(to, min_u64(size, ROOM_AT_ONCE), sendfile_once(to, from, offset, size));
}
ALIAS(sendfile64, sendfile);

WRAPPER(ssize_t, splice, int from, off_t *offset, int to, off_t *to_offset, size_t size,
        unsigned flags)
{
    int status = pending_fd_revert(from);
    if (status < 0 || (status = pending_fd_revert(to)) < 0 || (status = announce_write(to)) < 0)
        return with_errno(status);
    will_write_fd(to);
    struct slot *slot = to_offset ? NULL : source_slot(from, offset, size);
    return slot ? transfer(slot, from, offset, size, by_splice, (struct sink){to, flags})
                : received(from, NEXT(splice)(from, offset, to, to_offset, size, flags));
}

/* Whether copy_file_range would get as far as comparing the two file systems. */
static bool is_plain_target(int fd, struct attrs *attrs)
{
    long flags = SYS(SYS_fcntl, fd, F_GETFL);
    return flags >= 0 && (flags & O_ACCMODE) != O_RDONLY && !(flags & O_APPEND) &&
           attrs_of_fd(fd, attrs) == 0 && S_ISREG(attrs->mode);
}

/* Whether it would refuse `fd` for being appended to. The last test is that the kernel has the
 * call. */
static bool is_appended_to(int fd)
{
    struct attrs attrs;
    long flags = SYS(SYS_fcntl, fd, F_GETFL);
    return flags >= 0 && flags & O_APPEND && attrs_of_fd(fd, &attrs) == 0 && S_ISREG(attrs.mode) &&
           SYS(NR_COPY_FILE_RANGE, -1, NULL, -1, NULL, 0, 0) == -EBADF;
}

/* Which pairs of file systems this works between depends on the kernel, and the copy is on another
 * than the original. So the original is asked, with a length of 0, and a refusal is remembered: cp
 * and cat try this first on every file. Returns 1 to serve the call, 0 to pass it, or an error. */
static int decide_range_copy(struct slot *slot, int from, int to)
{
    struct attrs target;
    if (!is_plain_target(to, &target)) /* as in `cat FILE >>LOG` */
        return is_appended_to(to) ? -EBADF : 0;
    uint64_t pair = hash_mix(hash_mix(0, slot->dev), target.id.dev);
    if (slot->kind == SLOT_COPY && session.run->hints.refused_copy == pair)
        return -EXDEV;
    if (revert_to_origin(from) < 0)
        return 1;
    long status = SYS(NR_COPY_FILE_RANGE, from, NULL, to, NULL, 0, 0);
    if (status == -EXDEV)
        session.run->hints.refused_copy = pair;
    if (status < 0)
        return 0;
    if (target.id.dev != slot->dev)
        return device_kind_of(&target) == DEVICE_LOCAL;
    /* Within one file system the server may do the work, which beats sending it the copy. */
    if (run_device_traits(session.run, slot->dev) & FS_SERVER_COPY)
        return 0;
    const struct file *file = validate_slot(slot, from, &(struct file){0});
    return file && file_state(file) == COPY_WHOLE;
}

DECLARE(ssize_t, copy_file_range, int, off_t *, int, off_t *, size_t, unsigned);

static ssize_t copy_range_once(int from, off_t *offset, int to, off_t *to_offset, size_t size,
                               unsigned flags)
{
    struct slot *slot = source_slot(from, offset, size);
    int is_served = slot && !flags ? decide_range_copy(slot, from, to) : 0;
    if (is_served < 0)
        return with_errno(is_served);
    if (is_served && !to_offset)
        return transfer(slot, from, offset, size, by_sendfile, (struct sink){to, 0});
    (void)revert_to_origin(from);
    usec_t began = read_clock(slot);
    ssize_t moved = PASS(copy_file_range, (from, offset, to, to_offset, size, flags),
                         SYS(NR_COPY_FILE_RANGE, from, offset, to, to_offset, size, flags));
    if (slot && moved > 0)
        read_count(slot, from, (uint64_t)moved, began, REASON_NEEDS_ORIGINAL);
    return received(from, moved);
}

STAND_IN(ssize_t, copy_file_range, int from, off_t *offset, int to, off_t *to_offset, size_t size,
         unsigned flags)
{
    /* A pending file is on another file system than the job believes. */
    struct attrs source, target;
    if ((pending_fd_ino(from) || pending_fd_ino(to)) && !to_offset && !flags &&
        is_plain_target(to, &target) && attrs_of_fd(from, &source) == 0 && S_ISREG(source.mode) &&
        !same_inode(source.id, target.id))
        return wrap_sendfile(to, from, offset, size);
    int status = pending_fd_revert(from);
    if (status < 0 || (status = pending_fd_revert(to)) < 0)
        return with_errno(status);
    return WITH_ROOM(to, min_u64(size, ROOM_AT_ONCE),
                     copy_range_once(from, offset, to, to_offset, size, flags));
}
