/* Where a read is decided.
 *
 * A descriptor on a copy is read as it is, once keep_current (revert.h) has found the copy still
 * valid. One on an original is served piece by piece: from the cached blocks where decide_read
 * allows it and they are present or on their way, and from the original otherwise. Each read also
 * tells the helper what to fetch next. Nothing here changes `errno`. */
#pragma once

#include "client/validate.h"

#include <sys/uio.h>

/* The most that Linux moves in one call. */
enum { MOVE_MAX = 0x7ffff000 };

/* Decides whether reads through `fd`, which is on an original, may use its file's cached blocks. */
struct verdict decide_read(struct slot *slot, int fd, struct file *buffer);

/* Says whether a call of the read family is to be made by read_parts. An `offset` of -1 stands for
 * the descriptor's own. Returns the bytes that it asks for if so, 0 if the real call is to be made
 * as it is, or a negative errno to fail with. */
long read_prepare(int fd, const struct iovec *parts, int count, off_t offset);

/* Makes such a call of `size` bytes. Returns the count, a negative errno, or READ_AS_IT_IS if the
 * real call has to be made after all. */
long read_parts(int fd, const struct iovec *parts, int count, off_t offset, long size);
enum { READ_AS_IT_IS = -4096 };

/* Moves up to `size` bytes at `offset` of `from` to wherever they go, of which `done` have gone so
 * far. Returns the count or a negative errno. */
typedef long mover(int from, uint64_t offset, size_t size, size_t done, void *context);

/* Moves a range of the original that `fd` is on, each piece from the copy or from the original,
 * until one comes short. Returns the count, or a negative errno if nothing was moved. */
long read_range(struct slot *slot, int fd, uint64_t offset, size_t size, mover *move,
                void *context);

/* Tells the helper of a read that goes to the original whatever the cache holds. */
void read_announce_uncached(struct slot *slot, uint64_t offset, size_t size);

/* The time to pass to read_count for a real call that is about to read through `slot`, which may be
 * NULL. The clock is read only if the call goes to the storage. */
static inline usec_t read_clock(const struct slot *slot)
{
    return slot && slot->kind == SLOT_ORIGINAL ? now() : 0;
}

/* Counts and reports `bytes` that came through the descriptor itself. If that is on the original
 * although the copy is fit to serve, `otherwise` says why. */
void read_count(struct slot *slot, int fd, uint64_t bytes, usec_t began, enum reason otherwise);

/* A stdio call in progress. libc fills a stream's buffer out of the wrappers' sight, so what it has
 * read is worked out from what the buffer holds before and after. */
struct stream_read {
    struct slot *slot; /* NULL if there is nothing to count */
    size_t buffered;
    usec_t began;
};

/* The slot of the remote file under a stream, or NULL. */
static inline struct slot *slot_of_stream(const FILE *stream)
{
    struct slot *slot = fd_table_end > 0 && stream ? slot_of(stream->_fileno) : NULL;
    return slot && slot->stream == stream ? slot : NULL;
}

/* These go around a call that may fill the buffer, and that takes `taken` bytes out of it. */
static inline struct stream_read stream_read_begin(struct slot *slot, const FILE *stream)
{
    return (struct stream_read){slot, stream_buffered(stream), read_clock(slot)};
}
void stream_read_end(const struct stream_read *read, const FILE *stream, size_t taken);
