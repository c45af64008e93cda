/* read and its kin, and lseek. client/read.h decides. */
#include "client/channels.h"
#include "client/observations.h"
#include "client/pending_fds.h"
#include "client/read.h"
#include "client/revert.h"
#include "client/scouting.h"
#include "preload/wrap.h"

#include <unistd.h>

/* Returns the count, a negative errno, or READ_AS_IT_IS. An `offset` of -1 is the descriptor's. */
static long serve_read(int fd, const struct iovec *parts, int count, off_t offset)
{
    const struct slot *slot = slot_of(fd);
    if (slot && slot->kind == SLOT_ORIGINAL)
        scouting_chance(NULL);
    long size = read_prepare(fd, parts, count, offset);
    if (size <= 0)
        return size < 0 ? size : READ_AS_IT_IS;
    cancellation_point();
    return read_parts(fd, parts, count, offset, size);
}

/* Takes in the result of a real call at `offset`, and returns it. */
static ssize_t note_read(int fd, off_t offset, usec_t began, ssize_t got)
{
    struct slot *slot = got > 0 ? slot_of(fd) : NULL;
    if (slot)
        read_count(slot, fd, (uint64_t)got, began, REASON_FLAGS);
    (void)received(fd, got);
    long end = slot && slot->name && offset == -1 ? SYS(SYS_lseek, fd, 0, SEEK_CUR) : -1;
    if (slot && end >= got)
        read_announce_uncached(slot, (uint64_t)(end - got), (size_t)got);
    return got;
}

/* The result of a call of the family: that of `served`, or if need be of the real `call`. */
#define SERVED_OR_REAL(fd, offset, served, call)                                                   \
    __extension__({                                                                                \
        AUTO_USE(fd_will_read(fd));                                                                \
        long got = (served);                                                                       \
        usec_t began = got == READ_AS_IT_IS ? read_clock(slot_of(fd)) : 0;                         \
        got == READ_AS_IT_IS ? note_read(fd, offset, began, call) : with_errno(got);               \
    })

WRAPPER(ssize_t, read, int fd, void *buffer, size_t size)
{
    struct iovec part = {buffer, size};
    return SERVED_OR_REAL(fd, -1, serve_read(fd, &part, 1, -1),
                          PASS(read, (fd, buffer, size), SYS(SYS_read, fd, buffer, size)));
}
ALIAS(__read, read);

WRAPPER(ssize_t, pread, int fd, void *buffer, size_t size, off_t offset)
{
    struct iovec part = {buffer, size};
    return SERVED_OR_REAL(
        fd, offset, offset < 0 ? READ_AS_IT_IS : serve_read(fd, &part, 1, offset),
        PASS(pread, (fd, buffer, size, offset), SYS(SYS_pread64, fd, buffer, size, offset)));
}
ALIAS(pread64, pread);
ALIAS(__pread64, pread);

STAND_IN(ssize_t, __read_chk, int fd, void *buffer, size_t size, size_t capacity)
{
    if (size > capacity)
        __chk_fail();
    return wrap_read(fd, buffer, size);
}

STAND_IN(ssize_t, __pread_chk, int fd, void *buffer, size_t size, off_t offset, size_t capacity)
{
    if (size > capacity)
        __chk_fail();
    return wrap_pread(fd, buffer, size, offset);
}
ALIAS(__pread64_chk, __pread_chk);

WRAPPER(ssize_t, readv, int fd, const struct iovec *parts, int count)
{
    return SERVED_OR_REAL(fd, -1, serve_read(fd, parts, count, -1), NEXT(readv)(fd, parts, count));
}

WRAPPER(ssize_t, preadv, int fd, const struct iovec *parts, int count, off_t offset)
{
    return SERVED_OR_REAL(fd, offset,
                          offset < 0 ? READ_AS_IT_IS : serve_read(fd, parts, count, offset),
                          NEXT(preadv)(fd, parts, count, offset));
}
ALIAS(preadv64, preadv);

WRAPPER(ssize_t, preadv2, int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    if (flags) /* which of them work depends on the file system */
        (void)revert_to_origin(fd);
    return SERVED_OR_REAL(fd, offset, flags ? READ_AS_IT_IS : serve_read(fd, parts, count, offset),
                          PASS(preadv2, (fd, parts, count, offset, flags),
                               SYS(NR_PREADV2, fd, parts, count, offset, 0, flags)));
}
ALIAS(preadv64v2, preadv2);

WRAPPER(off_t, lseek, int fd, off_t offset, int whence)
{
    struct slot *slot = slot_of(fd);
    int status = slot && whence == SEEK_END ? keep_current(slot, fd) : 0;
    if (status < 0)
        return with_errno(status);
    if (whence != SEEK_SET && whence != SEEK_CUR && whence != SEEK_END)
        (void)revert_to_origin(fd); /* only the original knows its holes */
    AUTO_USE(fd_will_read(fd));
    if (slot)
        slot->passing = 0;
    if (!slot || slot->kind != SLOT_COPY) {
        off_t result = PASS(lseek, (fd, offset, whence), SYS(SYS_lseek, fd, offset, whence));
        struct attrs seen;
        if (whence == SEEK_END && attached() && !use.file && attrs_of_fd(fd, &seen) == 0) {
            if (slot)
                validate_seen(&seen);
            observe_open_file(fd, &seen);
        }
        return result;
    }
    long result = fd_table_seek(fd, offset, whence);
    /* The cache's disk may have failed, or may allow only smaller files than the storage. */
    if (result < 0 && revert_to_origin(fd) == 0)
        result = SYS(SYS_lseek, fd, offset, whence);
    return with_errno(result);
}
ALIAS(lseek64, lseek);
