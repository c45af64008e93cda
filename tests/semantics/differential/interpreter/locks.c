/* Locks, none of which is waited for. The word is "read", "write" or "unlock". */
#include "step.h"

#include <fcntl.h>
#include <sys/file.h>

static long set_range(const struct step *step, int command)
{
    struct flock lock = {.l_type = F_UNLCK, .l_len = step->number[0], .l_start = step->number[1]};
    if (!step_is(step, "unlock"))
        lock.l_type = step_is(step, "read") ? F_RDLCK : F_WRLCK;
    return fcntl(step->fd[0], command, &lock);
}

static long do_setlk(struct step *step)
{
    return set_range(step, F_SETLK);
}

static long do_ofd_setlk(struct step *step)
{
    return set_range(step, F_OFD_SETLK);
}

/* Whether anything is in a writer's way. Asked like this, the process's own POSIX locks are. */
static long do_locked(struct step *step)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(step->fd[0], F_OFD_GETLK, &lock) < 0 ? -1 : lock.l_type != F_UNLCK;
}

static long do_flock(struct step *step)
{
    int kind = step_is(step, "unlock") ? LOCK_UN : step_is(step, "read") ? LOCK_SH : LOCK_EX;
    return flock(step->fd[0], kind | LOCK_NB);
}

const struct operation lock_operations[] = {
    {"setlk", "rnnw", 0, do_setlk},
    {"ofd_setlk", "rnnw", 0, do_ofd_setlk},
    {"locked", "r", 0, do_locked},
    {"flock", "rw", 0, do_flock},
    {0},
};
