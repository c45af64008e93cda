/* Directories and their entries. Paths that need no descriptor go to the older calls. */
#include "step.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool both_plain(const struct step *step)
{
    return step->path[0].dirfd == AT_FDCWD && step->path[1].dirfd == AT_FDCWD;
}

static long do_rename(struct step *step)
{
    const struct path *from = &step->path[0], *to = &step->path[1];
    return both_plain(step) ? rename(from->text, to->text)
                            : renameat(from->dirfd, from->text, to->dirfd, to->text);
}

/* These two leave every file with a name. */
static long do_renameat2(struct step *step)
{
    const struct path *from = &step->path[0], *to = &step->path[1];
    return renameat2(from->dirfd, from->text, to->dirfd, to->text,
                     step_is(step, "exchange") ? RENAME_EXCHANGE : RENAME_NOREPLACE);
}

static long do_link(struct step *step)
{
    const struct path *from = &step->path[0], *to = &step->path[1];
    int flags = step_is(step, "follow") ? AT_SYMLINK_FOLLOW : 0;
    return both_plain(step) && !flags ? link(from->text, to->text)
                                      : linkat(from->dirfd, from->text, to->dirfd, to->text, flags);
}

static long do_symlink(struct step *step)
{
    return symlinkat(step->path[0].text, step->path[1].dirfd, step->path[1].text);
}

static long do_unlink(struct step *step)
{
    const struct path *path = step->path;
    return path->dirfd == AT_FDCWD ? unlink(path->text) : unlinkat(path->dirfd, path->text, 0);
}

static long do_remove(struct step *step)
{
    return remove(step->path->text);
}

static long do_mkdir(struct step *step)
{
    return mkdirat(step->path->dirfd, step->path->text, 0755);
}

static long do_chdir(struct step *step)
{
    return chdir(step->path->text);
}

static long do_fchdir(struct step *step)
{
    return fchdir(step->fd[0]);
}

const struct operation name_operations[] = {
    {"rename", "pp", REMOVES, do_rename}, {"renameat2", "ppw", 0, do_renameat2},
    {"link", "ppw", 0, do_link},          {"symlink", "pp", 0, do_symlink},
    {"unlink", "p", REMOVES, do_unlink},  {"remove", "p", REMOVES, do_remove},
    {"mkdir", "p", 0, do_mkdir},          {"chdir", "p", 0, do_chdir},
    {"fchdir", "r", 0, do_fchdir},        {0},
};
