/* The other stdio calls that may reach a stream's descriptor.
 *
 * A stream on a copy is first made current, so that a program that waits for more lines, or rewinds
 * and reads again, sees a change. A read that the cache's disk fails is made again on the original.
 * What any other stream brings may be input from outside the run. */
#include "client/channels.h"
#include "client/pending_fds.h"
#include "client/read.h"
#include "client/revert.h"
#include "preload/wrap.h"

#include <stdarg.h>
#include <string.h>
#include <wchar.h>

enum {
    ANY_BYTE = 256, /* in place of a delimiter, for a read of one byte */
    UNGUARDED = -1, /* a read that will not be made again */
    REFUSED = -2,   /* one that must fail, as the copy is out of date and cannot be reverted */
};

static struct slot *copy_under(FILE *stream)
{
    struct slot *slot = slot_of_stream(stream);
    return slot && slot->kind == SLOT_COPY ? slot : NULL;
}

/* Returns 0 or a negative errno. */
static int refresh(FILE *stream)
{
    struct slot *slot = copy_under(stream);
    if (!slot && writes_back()) { /* a seek writes what the stream holds */
        (void)flush_pending_stream(stream);
        pending_fds_catch_up();
    }
    return slot ? keep_current(slot, stream->_fileno) : 0;
}

static bool buffer_holds(FILE *stream, int delimiter)
{
    if (delimiter == ANY_BYTE)
        return stream_buffered(stream);
    flockfile(stream);
    size_t size = stream_buffered(stream);
    bool holds = size && memchr(stream->_IO_read_ptr, delimiter, size);
    funlockfile(stream);
    return holds;
}

/* Prepares for a read up to `delimiter`, and begins `*read` if that may fill the buffer. Returns
 * where the read starts if it may reach a copy, and else UNGUARDED or REFUSED. */
static off_t begin_read(FILE *stream, int delimiter, struct stream_read *read)
{
    struct slot *slot = slot_of_stream(stream);
    if (!slot || buffer_holds(stream, delimiter))
        return UNGUARDED;
    if (slot->kind == SLOT_COPY && keep_stream_current(slot, stream) < 0)
        return REFUSED;
    *read = stream_read_begin(slot, stream);
    if (slot->kind != SLOT_COPY || ferror(stream))
        return UNGUARDED;
    int saved = errno;
    off_t start = ftello(stream);
    errno = saved;
    return start;
}

/* Whether the cache's disk has failed a read, and the stream is back at its `start`. */
static bool must_repeat(FILE *stream, off_t start, int old_errno)
{
    if (start < 0 || !stream_recover(stream))
        return false;
    bool back = fseeko(stream, start, SEEK_SET) == 0;
    errno = old_errno;
    return back;
}

/* The value of `call`, which reads `stream` up to `delimiter` and fails with `failure`. `length` is
 * how many bytes it has taken if it gave `result`. A line that takes all of the buffer may have
 * met the end of the file. */
#define READING(stream, delimiter, failure, length, call)                                          \
    __extension__({                                                                                \
        struct stream_read read = {.buffered = stream_buffered(stream)};                           \
        off_t start = fd_table_end == 0 ? UNGUARDED : begin_read(stream, delimiter, &read);        \
        int old_errno = start < 0 ? 0 : errno;                                                     \
        __typeof__(call) result = start == REFUSED ? (failure) : (call);                           \
        if (must_repeat(stream, start, old_errno))                                                 \
            result = (call);                                                                       \
        size_t taken = result == (failure) ? 0 : (length);                                         \
        if (read.slot)                                                                             \
            stream_read_end(&read, stream, taken);                                                 \
        if (result == (failure) || taken + ((delimiter) != ANY_BYTE) > read.buffered)              \
            stream_received(stream);                                                               \
        result;                                                                                    \
    })

/* Counts a buffer that has been filled anew, however much of it the call has passed over. */
__attribute__((no_sanitize_thread)) static void count_new_buffer(struct stream_read *read,
                                                                 const FILE *stream)
{
    read->buffered = 0;
    stream_read_end(read, stream, (size_t)(stream->_IO_read_ptr - stream->_IO_read_base));
}

/* Where glibc has the descriptor's offset, as far as it knows that. */
__attribute__((no_sanitize_thread)) static off_t known_offset(const FILE *stream)
{
    return stream->_offset;
}

/* The value of `call`, which seeks. glibc reads at once if that leaves the buffer. */
#define SEEKING(stream, call)                                                                      \
    __extension__({                                                                                \
        struct stream_read read = stream_read_begin(slot_of_stream(stream), stream);               \
        off_t before = known_offset(stream);                                                       \
        int result = (call);                                                                       \
        if (read.slot && known_offset(stream) != before)                                           \
            count_new_buffer(&read, stream);                                                       \
        result;                                                                                    \
    })

WRAPPER(int, fseek, FILE *stream, long offset, int whence)
{
    int status = refresh(stream);
    return status < 0 && whence == SEEK_END ? (int)with_errno(status)
                                            : SEEKING(stream, NEXT(fseek)(stream, offset, whence));
}
ALIAS(fseeko, fseek);
ALIAS(fseeko64, fseek);

WRAPPER(int, fsetpos, FILE *stream, const void *position)
{
    (void)refresh(stream);
    return SEEKING(stream, NEXT(fsetpos)(stream, position));
}
ALIAS(fsetpos64, fsetpos);

WRAPPER(void, rewind, FILE *stream)
{
    (void)refresh(stream);
    NEXT(rewind)(stream);
}

WRAPPER(void, clearerr, FILE *stream)
{
    (void)refresh(stream);
    NEXT(clearerr)(stream);
}

WRAPPER(char *, fgets, char *line, int size, FILE *stream)
{
    return READING(stream, '\n', NULL, strlen(result), NEXT(fgets)(line, size, stream));
}

WRAPPER(char *, fgets_unlocked, char *line, int size, FILE *stream)
{
    return READING(stream, '\n', NULL, strlen(result), NEXT(fgets_unlocked)(line, size, stream));
}

WRAPPER(char *, __fgets_chk, char *line, size_t capacity, int size, FILE *stream)
{
    return READING(stream, '\n', NULL, strlen(result),
                   NEXT(__fgets_chk)(line, capacity, size, stream));
}

WRAPPER(char *, __fgets_unlocked_chk, char *line, size_t capacity, int size, FILE *stream)
{
    return READING(stream, '\n', NULL, strlen(result),
                   NEXT(__fgets_unlocked_chk)(line, capacity, size, stream));
}

WRAPPER(ssize_t, getdelim, char **line, size_t *size, int delimiter, FILE *stream)
{
    int byte = (unsigned char)delimiter;
    return READING(stream, byte, -1, (size_t)result, NEXT(getdelim)(line, size, delimiter, stream));
}
ALIAS(__getdelim, getdelim);

WRAPPER(ssize_t, getline, char **line, size_t *size, FILE *stream)
{
    return READING(stream, '\n', -1, (size_t)result, NEXT(getline)(line, size, stream));
}

WRAPPER(int, getc, FILE *stream)
{
    if (stream_buffered(stream))
        return NEXT(getc)(stream);
    return READING(stream, ANY_BYTE, EOF, 1, NEXT(getc)(stream));
}
ALIAS(fgetc, getc);
ALIAS(_IO_getc, getc);

WRAPPER(int, getc_unlocked, FILE *stream)
{
    if (stream_buffered(stream))
        return NEXT(getc_unlocked)(stream);
    return READING(stream, ANY_BYTE, EOF, 1, NEXT(getc_unlocked)(stream));
}
ALIAS(fgetc_unlocked, getc_unlocked);

/* What getc_unlocked calls when it has been inlined. */
WRAPPER(int, __uflow, FILE *stream)
{
    return READING(stream, ANY_BYTE, EOF, 1, NEXT(__uflow)(stream));
}

STAND_IN(int, getchar, void)
{
    return wrap_getc(stdin);
}

STAND_IN(int, getchar_unlocked, void)
{
    return wrap_getc_unlocked(stdin);
}

/* Whether a call has stayed within a buffer that held `before` bytes up to `end`. One that was
 * nearly empty may have been filled to the same point again. */
__attribute__((no_sanitize_thread)) static bool has_stayed(const FILE *stream, size_t before,
                                                           const char *end)
{
    enum { AMPLE = 256 };
    size_t left = stream_buffered(stream);
    return before >= AMPLE && stream->_IO_read_end == end && left > 0 && left <= before &&
           before - left < AMPLE;
}

/* The value of `call`, which reads any amount of `stream` and cannot be made again. It shows only
 * the last buffer that it has filled, and only by leaving more in it than there was. */
#define SCANNING(stream, failure, call)                                                            \
    __extension__({                                                                                \
        struct slot *slot = copy_under(stream);                                                    \
        const char *end = (stream)->_IO_read_end;                                                  \
        bool is_refused = slot && keep_stream_current(slot, stream) < 0;                           \
        struct stream_read read = stream_read_begin(slot_of_stream(stream), stream);               \
        size_t before = read.buffered;                                                             \
        __typeof__(call) result = is_refused ? (failure) : (call);                                 \
        if (read.slot && stream_buffered(stream) > before)                                         \
            count_new_buffer(&read, stream);                                                       \
        if (!has_stayed(stream, before, end))                                                      \
            stream_received(stream);                                                               \
        result;                                                                                    \
    })

/* The four forms of scanf, under each prefix that glibc has for an edition of C. */
#define SCANF_FAMILY(prefix, w, character)                                                         \
    WRAPPER(int, prefix##vf##w##scanf, FILE *stream, const character *format, va_list rest)        \
    {                                                                                              \
        if (!NEXT(prefix##vf##w##scanf))                                                           \
            return (int)with_errno(-ENOSYS);                                                       \
        return SCANNING(stream, EOF, NEXT(prefix##vf##w##scanf)(stream, format, rest));            \
    }                                                                                              \
    STAND_IN(int, prefix##v##w##scanf, const character *format, va_list rest)                      \
    {                                                                                              \
        return wrap_##prefix##vf##w##scanf(stdin, format, rest);                                   \
    }                                                                                              \
    STAND_IN(int, prefix##f##w##scanf, FILE *stream, const character *format, ...)                 \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, format);                                                                    \
        int count = wrap_##prefix##vf##w##scanf(stream, format, rest);                             \
        va_end(rest);                                                                              \
        return count;                                                                              \
    }                                                                                              \
    STAND_IN(int, prefix##w##scanf, const character *format, ...)                                  \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, format);                                                                    \
        int count = wrap_##prefix##vf##w##scanf(stdin, format, rest);                              \
        va_end(rest);                                                                              \
        return count;                                                                              \
    }

SCANF_FAMILY(, , char)
SCANF_FAMILY(__isoc99_, , char)
SCANF_FAMILY(__isoc23_, , char)
SCANF_FAMILY(, w, wchar_t)
SCANF_FAMILY(__isoc99_, w, wchar_t)
SCANF_FAMILY(__isoc23_, w, wchar_t)

WRAPPER(wint_t, getwc, FILE *stream)
{
    return SCANNING(stream, WEOF, NEXT(getwc)(stream));
}
ALIAS(fgetwc, getwc);

STAND_IN(wint_t, getwchar, void)
{
    return wrap_getwc(stdin);
}

WRAPPER(wchar_t *, fgetws, wchar_t *line, int size, FILE *stream)
{
    return SCANNING(stream, NULL, NEXT(fgetws)(line, size, stream));
}
