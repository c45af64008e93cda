/* The other stdio calls that may reach a stream's descriptor. One on a copy is first made current,
 * so that a program that waits for more lines, or rewinds and reads again, sees a change. */
#include "preload/goback.h"
#include "preload/wrap.h"

static void refresh(FILE *stream)
{
    int fd = table_end > 0 && stream ? stream->_fileno : -1;
    struct slot *slot = slot_of(fd);
    if (slot && slot->stream == stream)
        (void)keep_current(slot, fd);
}

static void refresh_if_drained(FILE *stream)
{
    if (table_end > 0 && !stream_buffered(stream))
        refresh(stream);
}

WRAPPER(int, fseek, FILE *stream, long offset, int whence)
{
    refresh(stream);
    return NEXT(fseek)(stream, offset, whence);
}
ALIAS(fseeko, fseek);
ALIAS(fseeko64, fseek);

WRAPPER(int, fsetpos, FILE *stream, const void *position)
{
    refresh(stream);
    return NEXT(fsetpos)(stream, position);
}
ALIAS(fsetpos64, fsetpos);

WRAPPER(void, rewind, FILE *stream)
{
    refresh(stream);
    NEXT(rewind)(stream);
}

WRAPPER(void, clearerr, FILE *stream)
{
    refresh(stream);
    NEXT(clearerr)(stream);
}

WRAPPER(char *, fgets, char *line, int size, FILE *stream)
{
    refresh(stream);
    return NEXT(fgets)(line, size, stream);
}

WRAPPER(char *, fgets_unlocked, char *line, int size, FILE *stream)
{
    refresh(stream);
    return NEXT(fgets_unlocked)(line, size, stream);
}

WRAPPER(char *, __fgets_chk, char *line, size_t room, int size, FILE *stream)
{
    refresh(stream);
    return NEXT(__fgets_chk)(line, room, size, stream);
}

WRAPPER(char *, __fgets_unlocked_chk, char *line, size_t room, int size, FILE *stream)
{
    refresh(stream);
    return NEXT(__fgets_unlocked_chk)(line, room, size, stream);
}

WRAPPER(ssize_t, getdelim, char **line, size_t *size, int delimiter, FILE *stream)
{
    refresh(stream);
    return NEXT(getdelim)(line, size, delimiter, stream);
}
ALIAS(__getdelim, getdelim);

WRAPPER(ssize_t, getline, char **line, size_t *size, FILE *stream)
{
    refresh(stream);
    return NEXT(getline)(line, size, stream);
}

WRAPPER(int, getc, FILE *stream)
{
    refresh_if_drained(stream);
    return NEXT(getc)(stream);
}
ALIAS(fgetc, getc);
ALIAS(_IO_getc, getc);

WRAPPER(int, getc_unlocked, FILE *stream)
{
    refresh_if_drained(stream);
    return NEXT(getc_unlocked)(stream);
}
ALIAS(fgetc_unlocked, getc_unlocked);

/* What getc_unlocked calls when it has been inlined. */
WRAPPER(int, __uflow, FILE *stream)
{
    refresh(stream);
    return NEXT(__uflow)(stream);
}
