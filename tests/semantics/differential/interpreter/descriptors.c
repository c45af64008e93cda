/* Opening, duplicating, positioning and closing. */
#include "programs/program.h"
#include "registers.h"
#include "step.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static int flags_of(const struct step *step)
{
    static const struct {
        char letter;
        int flag;
    } flags[] = {
        {'w', O_WRONLY},   {'+', O_RDWR},  {'a', O_APPEND},    {'t', O_TRUNC},
        {'c', O_CREAT},    {'x', O_EXCL},  {'e', O_CLOEXEC},   {'n', O_NOFOLLOW},
        {'b', O_NONBLOCK}, {'s', O_DSYNC}, {'d', O_DIRECTORY}, {'p', O_PATH},
    };
    int all = O_RDONLY;
    for (size_t i = 0; i < COUNT(flags); i++)
        if (step_has(step, flags[i].letter))
            all |= flags[i].flag;
    return all;
}

static long do_open(struct step *step)
{
    const struct path *path = step->path;
    int fd = path->dirfd == AT_FDCWD ? open(path->text, flags_of(step), 0644)
                                     : openat(path->dirfd, path->text, flags_of(step), 0644);
    return register_set(step->reg[0], fd, NULL);
}

static long do_close(struct step *step)
{
    FILE *stream = register_stream(step->reg[0]);
    register_forget(step->reg[0]);
    return stream ? fclose(stream) : close(step->fd[0]);
}

/* From the register's descriptor upwards. */
static long do_close_range(struct step *step)
{
    int first = step->fd[0] > STDERR_FILENO ? step->fd[0] : STDERR_FILENO + 1;
    for (int reg = 0; reg < REGISTERS; reg++) {
        if (register_fd(reg) >= first && register_stream(reg))
            register_set(reg, -1, NULL);
        else if (register_fd(reg) >= first)
            register_forget(reg);
    }
#if __GLIBC_PREREQ(2, 34)
    return close_range((unsigned)first, UINT_MAX, 0);
#else
    return syscall(436, first, UINT_MAX, 0);
#endif
}

static long do_dup(struct step *step)
{
    return register_set(step->reg[0], dup(step->fd[1]), NULL);
}

static long do_dupfd(struct step *step)
{
    int command = step_has(step, 'e') ? F_DUPFD_CLOEXEC : F_DUPFD;
    return register_set(step->reg[0], fcntl(step->fd[1], command, (int)step->number[0]), NULL);
}

/* Over the descriptor that the first register holds, under its stream if it has one. */
static long do_dup2(struct step *step)
{
    return step_has(step, 'e') ? dup3(step->fd[1], step->fd[0], O_CLOEXEC)
                               : dup2(step->fd[1], step->fd[0]);
}

/* Puts standard input in a register, where it can be closed or replaced. */
static long do_stdin(struct step *step)
{
    for (int reg = 0; reg < REGISTERS; reg++)
        if (register_fd(reg) == STDIN_FILENO)
            return -1;
    return register_set(step->reg[0], dup2(step->fd[1], STDIN_FILENO), NULL);
}

/* A duplicate that has come through a socket. */
static long do_pass(struct step *step)
{
    int ends[2], fd = -1;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(sizeof fd);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(rights), &step->fd[1], sizeof fd);
    MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    if (step->fd[1] >= 0 && sendmsg(ends[0], &message, 0) == 0 &&
        recvmsg(ends[1], &message, 0) == 0)
        memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    close(ends[0]);
    close(ends[1]);
    return register_set(step->reg[0], fd, NULL);
}

static long do_getfl(struct step *step)
{
    step_note(step, "descriptor flags %d", fcntl(step->fd[0], F_GETFD));
    return fcntl(step->fd[0], F_GETFL);
}

static long do_setfl(struct step *step)
{
    return fcntl(step->fd[0], F_SETFL, flags_of(step));
}

static long do_setfd(struct step *step)
{
    return fcntl(step->fd[0], F_SETFD, step_has(step, 'e') ? FD_CLOEXEC : 0);
}

static long do_lseek(struct step *step)
{
    int whence = step_is(step, "set") ? SEEK_SET : step_is(step, "cur") ? SEEK_CUR : SEEK_END;
    return lseek(step->fd[0], step->number[0], whence);
}

const struct operation descriptor_operations[] = {
    {"open", "rpw", 0, do_open},   {"edit", "rpw", WRITES, do_open},
    {"close", "r", 0, do_close},   {"close_range", "r", 0, do_close_range},
    {"dup", "rr", 0, do_dup},      {"dupfd", "rrnw", 0, do_dupfd},
    {"dup2", "rrw", 0, do_dup2},   {"stdin", "rr", 0, do_stdin},
    {"pass", "rr", 0, do_pass},    {"getfl", "r", 0, do_getfl},
    {"setfl", "rw", 0, do_setfl},  {"setfd", "rw", 0, do_setfd},
    {"lseek", "rnw", 0, do_lseek}, {0},
};
