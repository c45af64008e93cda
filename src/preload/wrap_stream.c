/* The other stdio calls that may reach a stream's descriptor. One on a copy is first made current,
 * so that a program that waits for more lines, or rewinds and reads again, sees a change. A read
 * that the cache's disk fails is made again on the original. */
#include "preload/goback.h"
#include "preload/wrap.h"

#include <string.h>

enum { ANY_BYTE = 256, UNGUARDED = -1, REFUSED = -2 };

static struct slot *copy_under(FILE *stream)
{
    struct slot *slot = table_end > 0 && stream ? slot_of(stream->_fileno) : NULL;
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

/* The value of `call`, which reads `stream` up to `delimiter` and fails with `failure`. */
#define READING(stream, delimiter, failure, call)                                                  \
    (table_end == 0 ? (call) : __extension__({                                                     \
        off_t start = begin_read(stream, delimiter);                                               \
        int old_errno = start < 0 ? 0 : errno;                                                     \
        __typeof__(call) result = start == REFUSED ? (failure) : (call);                           \
        must_repeat(stream, start, old_errno) ? (call) : result;                                   \
    }))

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
    return READING(stream, '\n', NULL, NEXT(fgets)(line, size, stream));
}

WRAPPER(char *, fgets_unlocked, char *line, int size, FILE *stream)
{
    return READING(stream, '\n', NULL, NEXT(fgets_unlocked)(line, size, stream));
}

WRAPPER(char *, __fgets_chk, char *line, size_t room, int size, FILE *stream)
{
    return READING(stream, '\n', NULL, NEXT(__fgets_chk)(line, room, size, stream));
}

WRAPPER(char *, __fgets_unlocked_chk, char *line, size_t room, int size, FILE *stream)
{
    return READING(stream, '\n', NULL, NEXT(__fgets_unlocked_chk)(line, room, size, stream));
}

WRAPPER(ssize_t, getdelim, char **line, size_t *size, int delimiter, FILE *stream)
{
    return READING(stream, (unsigned char)delimiter, -1,
                   NEXT(getdelim)(line, size, delimiter, stream));
}
ALIAS(__getdelim, getdelim);

WRAPPER(ssize_t, getline, char **line, size_t *size, FILE *stream)
{
    return READING(stream, '\n', -1, NEXT(getline)(line, size, stream));
}

WRAPPER(int, getc, FILE *stream)
{
    return READING(stream, ANY_BYTE, EOF, NEXT(getc)(stream));
}
ALIAS(fgetc, getc);
ALIAS(_IO_getc, getc);

WRAPPER(int, getc_unlocked, FILE *stream)
{
    return READING(stream, ANY_BYTE, EOF, NEXT(getc_unlocked)(stream));
}
ALIAS(fgetc_unlocked, getc_unlocked);

/* What getc_unlocked calls when it has been inlined. */
WRAPPER(int, __uflow, FILE *stream)
{
    return READING(stream, ANY_BYTE, EOF, NEXT(__uflow)(stream));
}
