/* The other stdio calls that may reach a stream's descriptor. One on a copy is first made current,
 * so that a program that waits for more lines, or rewinds and reads again, sees a change. A read
 * that the cache's disk fails is made again on the original. What others bring may be news. */
#include "client/channels.h"
#include "client/revert.h"
#include "preload/wrap.h"

#include <stdarg.h>
#include <string.h>
#include <wchar.h>

enum { ANY_BYTE = 256, UNGUARDED = -1, REFUSED = -2 };

static struct slot *copy_under(FILE *stream)
{
    struct slot *slot = fd_table_end > 0 && stream ? slot_of(stream->_fileno) : NULL;
    return slot && slot->kind == SLOT_COPY && slot->stream == stream ? slot : NULL;
}

/* Returns 0 or a negative errno. */
static int refresh(FILE *stream)
{
    struct slot *slot = copy_under(stream);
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

/* Before a read up to `delimiter`. Returns where it starts, if it may reach a copy. */
static off_t begin_read(FILE *stream, int delimiter)
{
    struct slot *slot = copy_under(stream);
    if (!slot || buffer_holds(stream, delimiter))
        return UNGUARDED;
    if (!keep_stream_current(slot, stream))
        return REFUSED;
    if (ferror(stream))
        return UNGUARDED;
    int saved = errno;
    off_t start = ftello(stream);
    errno = saved;
    return start;
}

static bool must_repeat(FILE *stream, off_t start, int old_errno)
{
    if (start < 0 || !stream_recover(stream))
        return false;
    bool back = fseeko(stream, start, SEEK_SET) == 0;
    errno = old_errno;
    return back;
}

/* The value of `call`, which reads `stream` up to `delimiter` and fails with `failure`. `length` is
 * how many bytes it has taken if it gave `result`, or more. */
#define READING(stream, delimiter, failure, length, call)                                          \
    __extension__({                                                                                \
        size_t buffered = stream_buffered(stream);                                                 \
        off_t start = fd_table_end == 0 ? UNGUARDED : begin_read(stream, delimiter);               \
        int old_errno = start < 0 ? 0 : errno;                                                     \
        __typeof__(call) result = start == REFUSED ? (failure) : (call);                           \
        if (must_repeat(stream, start, old_errno))                                                 \
            result = (call);                                                                       \
        if (result == (failure) || (length) > buffered)                                            \
            stream_received(stream);                                                               \
        result;                                                                                    \
    })

WRAPPER(int, fseek, FILE *stream, long offset, int whence)
{
    int status = refresh(stream);
    return status < 0 && whence == SEEK_END ? (int)with_errno(status)
                                            : NEXT(fseek)(stream, offset, whence);
}
ALIAS(fseeko, fseek);
ALIAS(fseeko64, fseek);

WRAPPER(int, fsetpos, FILE *stream, const void *position)
{
    (void)refresh(stream);
    return NEXT(fsetpos)(stream, position);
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
    return READING(stream, '\n', NULL, strlen(result) + 1, NEXT(fgets)(line, size, stream));
}

WRAPPER(char *, fgets_unlocked, char *line, int size, FILE *stream)
{
    return READING(stream, '\n', NULL, strlen(result) + 1,
                   NEXT(fgets_unlocked)(line, size, stream));
}

WRAPPER(char *, __fgets_chk, char *line, size_t room, int size, FILE *stream)
{
    return READING(stream, '\n', NULL, strlen(result) + 1,
                   NEXT(__fgets_chk)(line, room, size, stream));
}

WRAPPER(char *, __fgets_unlocked_chk, char *line, size_t room, int size, FILE *stream)
{
    return READING(stream, '\n', NULL, strlen(result) + 1,
                   NEXT(__fgets_unlocked_chk)(line, room, size, stream));
}

WRAPPER(ssize_t, getdelim, char **line, size_t *size, int delimiter, FILE *stream)
{
    return READING(stream, (unsigned char)delimiter, -1, (size_t)result + 1,
                   NEXT(getdelim)(line, size, delimiter, stream));
}
ALIAS(__getdelim, getdelim);

WRAPPER(ssize_t, getline, char **line, size_t *size, FILE *stream)
{
    return READING(stream, '\n', -1, (size_t)result + 1, NEXT(getline)(line, size, stream));
}

WRAPPER(int, getc, FILE *stream)
{
    return READING(stream, ANY_BYTE, EOF, 1, NEXT(getc)(stream));
}
ALIAS(fgetc, getc);
ALIAS(_IO_getc, getc);

WRAPPER(int, getc_unlocked, FILE *stream)
{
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

/* The value of `call`, which reads any amount of `stream` and cannot be made again. */
#define SCANNING(stream, failure, call)                                                            \
    __extension__({                                                                                \
        struct slot *slot = copy_under(stream);                                                    \
        size_t before = stream_buffered(stream);                                                   \
        const char *end = (stream)->_IO_read_end;                                                  \
        __typeof__(call) result = slot && !keep_stream_current(slot, stream) ? (failure) : (call); \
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
