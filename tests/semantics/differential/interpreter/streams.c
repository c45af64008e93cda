/* stdio. A step on a register that has no stream gives NO_STREAM. */
#include "registers.h"
#include "step.h"

#include <errno.h>
#include <string.h>

enum { NO_STREAM = -2 };

static int last_read = -1; /* the register */

/* Streams may share an offset, so only one at a time is left with bytes in its buffer. */
static FILE *stream_of(const struct step *step)
{
    if (last_read != step->reg[0])
        registers_flush();
    last_read = step->reg[0];
    return register_stream(step->reg[0]);
}

static long keep(const struct step *step, FILE *stream)
{
    return register_set(step->reg[0], stream ? fileno(stream) : -1, stream);
}

static long with_state(struct step *step, FILE *stream, long result)
{
    step_note(step, "eof %d error %d", !!feof(stream), !!ferror(stream));
    return result;
}

static long do_fopen(struct step *step)
{
    return keep(step, fopen(step->path->text, step->word));
}

static long do_fdopen(struct step *step)
{
    FILE *stream = register_stream(step->reg[0]) ? NULL : fdopen(step->fd[0], step->word);
    return stream ? keep(step, stream) : -1;
}

static long do_freopen(struct step *step)
{
    FILE *stream = register_stream(step->reg[0]);
    if (!stream)
        return NO_STREAM;
    register_forget(step->reg[0]);
    FILE *reopened = freopen(step->path->text, step->word, stream);
    int saved = errno;
    if (!reopened)
        (void)fclose(stream); /* glibc has closed it, and frees it only now */
    errno = saved;
    return keep(step, reopened);
}

static long do_fread(struct step *step)
{
    FILE *stream = stream_of(step);
    if (!stream)
        return NO_STREAM;
    size_t got = fread(scratch(), 1, (size_t)step->number[0], stream);
    return with_state(step, stream, step_note_bytes(step, scratch(), (long)got));
}

static long do_fgets(struct step *step)
{
    FILE *stream = stream_of(step);
    if (!stream)
        return NO_STREAM;
    const char *line = fgets(scratch(), MAX_TRANSFER, stream);
    return with_state(step, stream, step_note_bytes(step, line, line ? (long)strlen(line) : -1));
}

/* Takes a byte and puts it back. */
static long do_ungetc(struct step *step)
{
    FILE *stream = stream_of(step);
    return stream ? with_state(step, stream, ungetc(getc(stream), stream)) : NO_STREAM;
}

static long do_fseek(struct step *step)
{
    FILE *stream = stream_of(step);
    if (!stream)
        return NO_STREAM;
    int whence = step_is(step, "set") ? SEEK_SET : step_is(step, "cur") ? SEEK_CUR : SEEK_END;
    clearerr(stream);
    return fseek(stream, step->number[0], whence) < 0 ? -1 : ftell(stream);
}

static long do_fwrite(struct step *step)
{
    FILE *stream = register_stream(step->reg[0]);
    if (!stream)
        return NO_STREAM;
    size_t length = (size_t)step->number[0];
    size_t put = fwrite(filler(length), 1, length, stream);
    fflush(stream);
    return with_state(step, stream, (long)put);
}

const struct operation stream_operations[] = {
    {"fopen", "rpw", 0, do_fopen},        {"fedit", "rpw", WRITES, do_fopen},
    {"fdopen", "rw", 0, do_fdopen},       {"freopen", "rpw", WRITES, do_freopen},
    {"fread", "rn", BUFFERED, do_fread},  {"fgets", "r", BUFFERED, do_fgets},
    {"ungetc", "r", BUFFERED, do_ungetc}, {"fseek", "rnw", BUFFERED, do_fseek},
    {"fwrite", "rn", WRITES, do_fwrite},  {0},
};
