/* Reading and writing through descriptors. A length comes first; an offset of -1 is the
 * descriptor's own. */
#include "programs/program.h"
#include "step.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PARTS = 3, PIPE_LOAD = 32 * 1024 }; /* which fits a pipe however it lies on pages */

static size_t length_of(const struct step *step)
{
    return (size_t)step->number[0];
}

static off_t *offset_of(struct step *step)
{
    return step->number[1] == -1 ? NULL : &step->number[1];
}

static void split(char *bytes, size_t length, struct iovec parts[static PARTS])
{
    parts[0] = (struct iovec){bytes, length / 3};
    parts[1] = (struct iovec){bytes, 0};
    parts[2] = (struct iovec){bytes + length / 3, length - length / 3};
}

static long do_read(struct step *step)
{
    return step_note_bytes(step, scratch(), read(step->fd[0], scratch(), length_of(step)));
}

static long do_pread(struct step *step)
{
    return step_note_bytes(step, scratch(),
                           pread(step->fd[0], scratch(), length_of(step), step->number[1]));
}

static long do_readv(struct step *step)
{
    struct iovec parts[PARTS];
    split(scratch(), length_of(step), parts);
    return step_note_bytes(step, scratch(),
                           offset_of(step) ? preadv(step->fd[0], parts, PARTS, step->number[1])
                                           : readv(step->fd[0], parts, PARTS));
}

static long do_preadv2(struct step *step)
{
    struct iovec parts[PARTS];
    split(scratch(), length_of(step), parts);
    return step_note_bytes(step, scratch(), preadv2(step->fd[0], parts, PARTS, step->number[1], 0));
}

/* Opens, reads and closes. */
static long do_cat(struct step *step)
{
    int fd = openat(step->path->dirfd, step->path->text, O_RDONLY);
    if (fd < 0)
        return -1;
    long got = pread(fd, scratch(), length_of(step), step->number[1]);
    close(fd);
    return step_note_bytes(step, scratch(), got);
}

/* By splice or by sendfile. */
static long do_pipe(struct step *step)
{
    int ends[2];
    size_t length = length_of(step) < PIPE_LOAD ? length_of(step) : PIPE_LOAD;
    MUST(pipe(ends));
    long moved = step_is(step, "splice")
                     ? splice(step->fd[0], offset_of(step), ends[1], NULL, length, 0)
                     : sendfile(ends[1], step->fd[0], offset_of(step), length);
    close(ends[1]);
    step_note_bytes(step, scratch(), read(ends[0], scratch(), MAX_TRANSFER));
    close(ends[0]);
    step_note(step, "offset %ld", step->number[1]);
    return moved;
}

static long do_sendfile(struct step *step)
{
    long moved = sendfile(step->fd[0], step->fd[1], offset_of(step), length_of(step));
    step_note(step, "offset %ld", step->number[1]);
    return moved;
}

static long do_copy_file_range(struct step *step)
{
    long moved =
        copy_file_range(step->fd[1], offset_of(step), step->fd[0], NULL, length_of(step), 0);
    step_note(step, "offset %ld", step->number[1]);
    return moved;
}

static long do_write(struct step *step)
{
    const char *bytes = filler(length_of(step));
    return offset_of(step) ? pwrite(step->fd[0], bytes, length_of(step), step->number[1])
                           : write(step->fd[0], bytes, length_of(step));
}

static long do_writev(struct step *step)
{
    struct iovec parts[PARTS];
    split(filler(length_of(step)), length_of(step), parts);
    return offset_of(step) ? pwritev(step->fd[0], parts, PARTS, step->number[1])
                           : writev(step->fd[0], parts, PARTS);
}

static long do_ftruncate(struct step *step)
{
    return ftruncate(step->fd[0], step->number[0]);
}

static long do_fallocate(struct step *step)
{
    return posix_fallocate(step->fd[0], step->number[1], step->number[0]);
}

static long do_truncate(struct step *step)
{
    return truncate(step->path->text, step->number[0]);
}

const struct operation transfer_operations[] = {
    {"read", "rn", 0, do_read},
    {"pread", "rnn", 0, do_pread},
    {"readv", "rnn", 0, do_readv},
    {"preadv2", "rnn", 0, do_preadv2},
    {"cat", "pnn", 0, do_cat},
    {"pipe", "rnnw", 0, do_pipe},
    {"sendfile", "rrnn", WRITES, do_sendfile},
    {"copy_file_range", "rrnn", WRITES, do_copy_file_range},
    {"write", "rnn", WRITES, do_write},
    {"writev", "rnn", WRITES, do_writev},
    {"ftruncate", "rn", WRITES, do_ftruncate},
    {"fallocate", "rnn", WRITES, do_fallocate},
    {"truncate", "pn", WRITES, do_truncate},
    {0},
};
