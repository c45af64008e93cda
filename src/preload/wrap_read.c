/* read and its kin. */
#include "client/blocks.h"
#include "client/channels.h"
#include "client/copies.h"
#include "client/fd_limit.h"
#include "client/observations.h"
#include "client/revert.h"
#include "client/sqlite.h"
#include "client/validate.h"
#include "preload/calls.h"
#include "preload/wrap.h"

#include <limits.h>
#include <sys/uio.h>
#include <unistd.h>

/* What read_parts returns when the call is better made as it is. */
#define UNSERVED LONG_MIN

static long into_memory(int from, uint64_t offset, size_t size, size_t done, void *buffer)
{
    return SYS(SYS_pread64, from, (char *)buffer + done, size, offset);
}

static long read_at(struct slot *slot, int fd, void *buffer, size_t size, uint64_t offset)
{
    if (slot->kind == SLOT_COPY && slot->lacks_room)
        return original_read_apart(slot, fd, buffer, size, offset);
    if (slot->kind == SLOT_COPY) {
        long got = SYS(SYS_pread64, fd, buffer, size, offset);
        if (got > 0)
            blocks_count(slot, (uint64_t)got, true);
        /* A failing disk gives an error, or stops short of the end. */
        const struct file *file = file_at(session.shm, slot->file);
        bool cut = got >= 0 && (size_t)got < min_u64(size, MOVE_MAX) &&
                   offset + (uint64_t)got < file->attrs.size;
        if ((!copy_failed(got) && !cut) || revert_to_origin(fd) < 0)
            return got;
        return SYS(SYS_pread64, fd, buffer, size, offset);
    }
    if (sqlite_read_file(slot))
        return sqlite_read(slot, fd, buffer, size, offset);
    return blocks_move(slot, fd, offset, size, into_memory, buffer);
}

static long read_parts_at(struct slot *slot, int fd, const struct iovec *parts, int count,
                          uint64_t offset)
{
    long done = 0;
    for (const struct iovec *part = parts; part < parts + count; part++) {
        if (!part->iov_len)
            continue;
        long got = read_at(slot, fd, part->iov_base, part->iov_len, offset + (uint64_t)done);
        if (got < 0)
            return done ? done : got;
        done += got;
        if ((size_t)got < part->iov_len)
            break;
    }
    return done;
}

/* The offset is shared with other threads and processes, so it stays in the kernel. Moving it first
 * claims the range in one step, and what was not there to read is given back. */
static long read_parts_here(struct slot *slot, int fd, const struct iovec *parts, int count,
                            long size)
{
    long end = fd_table_seek(fd, size, SEEK_CUR);
    if (end < size)
        return UNSERVED;
    long got = read_parts_at(slot, fd, parts, count, (uint64_t)(end - size));
    if (got < size)
        (void)fd_table_seek(fd, (got > 0 ? got : 0) - size, SEEK_CUR);
    return got;
}

/* A file that may be growing is read as it is: a claim past its end could skip what is appended. */
static bool may_grow(const struct slot *slot)
{
    if (slot->kind == SLOT_COPY || sqlite_read_file(slot))
        return false;
    return slot->writing != WRITING_NEVER || !slot->name;
}

/* Returns the count, a negative errno, or UNSERVED. An `offset` of -1 is the descriptor's own. */
static long read_parts(int fd, const struct iovec *parts, int count, off_t offset)
{
    struct slot *slot = slot_of(fd);
    if (!slot || !parts || count <= 0 || count > IOV_MAX || offset < -1)
        return UNSERVED;
    uint64_t size = 0;
    for (int i = 0; i < count; i++)
        size += min_u64(parts[i].iov_len, (uint64_t)MOVE_MAX + 1);
    int status = keep_current(slot, fd);
    if (status < 0 && !slot->lacks_room)
        return status;
    if (!size || slot->kind == SLOT_EMPTY || (size > MOVE_MAX && count > 1) ||
        (offset == -1 && may_grow(slot)))
        return UNSERVED;
    cancellation_point();
    if (offset >= 0)
        return read_parts_at(slot, fd, parts, count, (uint64_t)offset);
    return read_parts_here(slot, fd, parts, count, (long)min_u64(size, MOVE_MAX));
}

/* Notes a read at the descriptor's offset that was made as it is. */
static ssize_t noted(int fd, ssize_t got)
{
    struct slot *slot = received(fd, got) > 0 ? slot_of(fd) : NULL;
    if (!slot)
        return got;
    blocks_count(slot, (uint64_t)got, slot->kind == SLOT_COPY);
    long end = slot->name ? SYS(SYS_lseek, fd, 0, SEEK_CUR) : -1;
    if (end >= got)
        blocks_announce_unseen(slot, (uint64_t)(end - got), (size_t)got);
    return got;
}

DECLARE(ssize_t, read, int, void *, size_t);

ssize_t call_read(int fd, void *buffer, size_t size)
{
    long got = read_parts(fd, &(struct iovec){buffer, size}, 1, -1);
    if (got != UNSERVED)
        return with_errno(got);
    return noted(fd, PASS(read, (fd, buffer, size), SYS(SYS_read, fd, buffer, size)));
}

STAND_IN(ssize_t, read, int fd, void *buffer, size_t size)
{
    return call_read(fd, buffer, size);
}
ALIAS(__read, read);

WRAPPER(ssize_t, pread, int fd, void *buffer, size_t size, off_t offset)
{
    long got = offset < 0 ? UNSERVED : read_parts(fd, &(struct iovec){buffer, size}, 1, offset);
    if (got != UNSERVED)
        return with_errno(got);
    return received(
        fd, PASS(pread, (fd, buffer, size, offset), SYS(SYS_pread64, fd, buffer, size, offset)));
}
ALIAS(pread64, pread);
ALIAS(__pread64, pread);

STAND_IN(ssize_t, __read_chk, int fd, void *buffer, size_t size, size_t room)
{
    if (size > room)
        __chk_fail();
    return wrap_read(fd, buffer, size);
}

STAND_IN(ssize_t, __pread_chk, int fd, void *buffer, size_t size, off_t offset, size_t room)
{
    if (size > room)
        __chk_fail();
    return wrap_pread(fd, buffer, size, offset);
}
ALIAS(__pread64_chk, __pread_chk);

WRAPPER(ssize_t, readv, int fd, const struct iovec *parts, int count)
{
    long got = read_parts(fd, parts, count, -1);
    return got != UNSERVED ? with_errno(got) : noted(fd, NEXT(readv)(fd, parts, count));
}

WRAPPER(ssize_t, preadv, int fd, const struct iovec *parts, int count, off_t offset)
{
    long got = offset < 0 ? UNSERVED : read_parts(fd, parts, count, offset);
    return got != UNSERVED ? with_errno(got) : received(fd, NEXT(preadv)(fd, parts, count, offset));
}
ALIAS(preadv64, preadv);

WRAPPER(ssize_t, preadv2, int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    if (flags) /* which of them work depends on the file system */
        (void)revert_to_origin(fd);
    long got = flags ? UNSERVED : read_parts(fd, parts, count, offset);
    if (got != UNSERVED)
        return with_errno(got);
    return received(fd, PASS(preadv2, (fd, parts, count, offset, flags),
                             SYS(NR_PREADV2, fd, parts, count, offset, 0, flags)));
}
ALIAS(preadv64v2, preadv2);

WRAPPER(off_t, lseek, int fd, off_t offset, int whence)
{
    struct slot *slot = slot_of(fd);
    if (slot && whence == SEEK_END) {
        int status = keep_current(slot, fd);
        if (status < 0)
            return with_errno(status);
    } else if (slot && whence != SEEK_SET && whence != SEEK_CUR) {
        (void)revert_to_origin(fd); /* only the original knows its holes */
    }
    if (!slot || slot->kind != SLOT_COPY) {
        off_t result = PASS(lseek, (fd, offset, whence), SYS(SYS_lseek, fd, offset, whence));
        struct attrs seen;
        if (whence == SEEK_END && attached() && attrs_of_fd(fd, &seen) == 0) {
            if (slot)
                validate_seen(&seen);
            saw_open_file(fd, &seen);
        }
        return result;
    }
    long result = fd_table_seek(fd, offset, whence);
    if (result < 0 &&
        revert_to_origin(fd) == 0) /* the cache's disk may fail, or allow only smaller files */
        result = SYS(SYS_lseek, fd, offset, whence);
    return with_errno(result);
}
ALIAS(lseek64, lseek);
