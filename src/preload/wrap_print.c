/* stdio's writes, which libc makes out of the other wrappers' sight. The stream may be on a
 * pending file, or may tell the outside something (client/announcements.h). */
#include "preload/wrap_print.h"
#include "client/announcements.h"
#include "client/channels.h"
#include "client/pending_fds.h"
#include "preload/wrap.h"

#include <string.h>

enum {
    LINE = 4 * KIB,              /* what a formatted write is taken to add */
    FLUSHES_EARLY = 0x2 | 0x200, /* _IO_UNBUFFERED and _IO_LINE_BUF */
};

/* Whether `size` more bytes are sure to stay in the buffer. It is read without the stream's lock.
 */
__attribute__((no_sanitize_thread)) static bool stays_in_buffer(const FILE *stream, size_t size)
{
    return !(stream->_flags & FLUSHES_EARLY) && stream->_IO_write_ptr < stream->_IO_write_end &&
           size < (size_t)(stream->_IO_write_end - stream->_IO_write_ptr);
}

__attribute__((no_sanitize_thread)) static size_t unwritten(const FILE *stream)
{
    return (size_t)(stream->_IO_write_ptr - stream->_IO_write_base);
}

static struct fd_use will_write_stream(FILE *stream, size_t size)
{
    struct fd_use use = fd_will_write(stream_fd(stream), size + unwritten(stream));
    if (use.status < 0) {
        stream->_flags |= _IO_ERR_SEEN;
        errno = -use.status;
    }
    return use;
}

static struct fd_use will_print(FILE *stream, size_t size)
{
    return !stream || stays_in_buffer(stream, size) ? (struct fd_use){0}
                                                    : will_write_stream(stream, size);
}

/* A wrapper that writes `size` bytes to `stream`, and otherwise fails with `failure`. */
// NOLINTBEGIN(bugprone-macro-parentheses): `parameters` and `arguments` bring their own
#define PRINTER(type, name, stream, size, failure, parameters, arguments)                          \
    WRAPPER(type, name, UNPACK parameters)                                                         \
    {                                                                                              \
        AUTO_USE(will_print(stream, size));                                                        \
        return use.status < 0 ? (failure) : NEXT(name) arguments;                                  \
    }

/* The form of such a wrapper whose last parameter, `format`, is followed by its values. */
#define WITH_VALUES(name, listed, parameters, arguments)                                           \
    STAND_IN(int, name, UNPACK parameters, ...)                                                    \
    {                                                                                              \
        va_list values;                                                                            \
        va_start(values, format);                                                                  \
        int count = wrap_##listed(UNPACK arguments, values);                                       \
        va_end(values);                                                                            \
        return count;                                                                              \
    }
// NOLINTEND(bugprone-macro-parentheses)

PRINTER(size_t, fwrite, stream, size *count, 0,
        (const void *data, size_t size, size_t count, FILE *stream), (data, size, count, stream))
PRINTER(size_t, fwrite_unlocked, stream, size *count, 0,
        (const void *data, size_t size, size_t count, FILE *stream), (data, size, count, stream))
PRINTER(int, fputs, stream, strlen(text), EOF, (const char *text, FILE *stream), (text, stream))
PRINTER(int, fputs_unlocked, stream, strlen(text), EOF, (const char *text, FILE *stream),
        (text, stream))
PRINTER(int, puts, stdout, strlen(text) + 1, EOF, (const char *text), (text))
PRINTER(int, putc, stream, 1, EOF, (int byte, FILE *stream), (byte, stream))
ALIAS(fputc, putc);
ALIAS(_IO_putc, putc);
PRINTER(int, putchar, stdout, 1, EOF, (int byte), (byte))
/* What putc_unlocked calls when it has been inlined. */
PRINTER(int, __overflow, stream, 1, EOF, (FILE * stream, int byte), (stream, byte))

PRINTER(int, vfprintf, stream, LINE, -1, (FILE * stream, const char *format, va_list values),
        (stream, format, values))
PRINTER(int, __vfprintf_chk, stream, LINE, -1,
        (FILE * stream, int level, const char *format, va_list values),
        (stream, level, format, values))
PRINTER(int, vprintf, stdout, LINE, -1, (const char *format, va_list values), (format, values))
PRINTER(int, __vprintf_chk, stdout, LINE, -1, (int level, const char *format, va_list values),
        (level, format, values))
WITH_VALUES(fprintf, vfprintf, (FILE * stream, const char *format), (stream, format))
WITH_VALUES(__fprintf_chk, __vfprintf_chk, (FILE * stream, int level, const char *format),
            (stream, level, format))
WITH_VALUES(printf, vprintf, (const char *format), (format))
WITH_VALUES(__printf_chk, __vprintf_chk, (int level, const char *format), (level, format))

WRAPPER(int, vdprintf, int fd, const char *format, va_list values)
{
    AUTO_USE(fd_will_write(fd, LINE));
    return use.status < 0 ? (int)with_errno(use.status) : NEXT(vdprintf)(fd, format, values);
}

WRAPPER(int, __vdprintf_chk, int fd, int level, const char *format, va_list values)
{
    AUTO_USE(fd_will_write(fd, LINE));
    return use.status < 0 ? (int)with_errno(use.status)
                          : NEXT(__vdprintf_chk)(fd, level, format, values);
}

WITH_VALUES(dprintf, vdprintf, (int fd, const char *format), (fd, format))
WITH_VALUES(__dprintf_chk, __vdprintf_chk, (int fd, int level, const char *format),
            (fd, level, format))

/* glibc exports these for walking its list of streams. */
NEXT_SLOT(_IO_list_lock);
NEXT_SLOT(_IO_list_unlock);
NEXT_SLOT(_IO_iter_begin);

int will_flush_all(void)
{
    enum { MOST_STREAMS = 64 };
    int fds[MOST_STREAMS], status = 0;
    size_t count = 0;
    pending_fds_catch_up();
    any_function *lock = has_pending() ? next_anywhere(&next__IO_list_lock, "_IO_list_lock") : NULL;
    any_function *unlock = lock ? next_anywhere(&next__IO_list_unlock, "_IO_list_unlock") : NULL;
    any_function *first = unlock ? next_anywhere(&next__IO_iter_begin, "_IO_iter_begin") : NULL;
    if (!first)
        return announce_message();
    lock();
    for (FILE *at = ((FILE * (*)(void)) first)(); at && count < MOST_STREAMS; at = at->_chain)
        if (unwritten(at))
            fds[count++] = stream_fd(at);
    unlock();
    for (size_t i = 0; i < count && status == 0; i++)
        status = pending_fd_ino(fds[i]) ? 0 : announce_write(fds[i]);
    return count == MOST_STREAMS ? announce_message() : status;
}

static struct fd_use will_flush(FILE *stream)
{
    int status = stream ? 0 : will_flush_all();
    (void)with_errno(status);
    return stream && unwritten(stream) ? will_write_stream(stream, 0)
                                       : (struct fd_use){NULL, status};
}

WRAPPER(int, fflush, FILE *stream)
{
    AUTO_USE(will_flush(stream));
    return use.status < 0 ? EOF : NEXT(fflush)(stream);
}

WRAPPER(int, fflush_unlocked, FILE *stream)
{
    AUTO_USE(will_flush(stream));
    return use.status < 0 ? EOF : NEXT(fflush_unlocked)(stream);
}
