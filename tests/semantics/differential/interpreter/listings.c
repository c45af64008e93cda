/* Listing directories, and reading links. Twin trees may list in different orders, so a digest of
 * entries does not depend on theirs. */
#include "step.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Thread_local struct {
    long count;
    uint64_t sum;
} seen;

static const char *in_tree(const char *path)
{
    size_t root = strlen(tree_root) - strlen("/tree");
    return path + (strncmp(path, tree_root, root) == 0 ? root : 0);
}

/* NFS keeps a removed file that is open under a name of its own, until some time after the close,
 * and those are left out. */
static void see(const char *name, long facts)
{
    if (strstr(name, ".nfs"))
        return;
    seen.sum += digest(name, strlen(name)) * (2 * (uint64_t)facts + 1);
    seen.count++;
}

static long sum_up(struct step *step, long status)
{
    long count = seen.count;
    step_note_bytes(step, &seen.sum, sizeof seen.sum);
    seen.count = 0;
    seen.sum = 0;
    return status < 0 ? status : count;
}

/* With `again`, it goes back to the start, and then to the place after the first entry. */
static long read_dir(DIR *dir, bool again)
{
    if (!dir)
        return -1;
    long second = readdir(dir) ? telldir(dir) : 0, others = 0;
    rewinddir(dir);
    for (const struct dirent *entry; (entry = readdir(dir)); others++)
        see(entry->d_name, entry->d_type);
    if (again) {
        for (seekdir(dir, second); readdir(dir);)
            others--;
        see("entries before the second", others);
    }
    return closedir(dir);
}

static long by_scandir(const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        see(entries[i]->d_name, entries[i]->d_type);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return count;
}

static long by_glob(const char *path)
{
    char pattern[PATH_MAX + sizeof "/*/o*"];
    glob_t found = {0};
    int saved = errno;
    snprintf(pattern, sizeof pattern, "%s/*", path);
    see("status", glob(pattern, GLOB_MARK, NULL, &found));
    snprintf(pattern, sizeof pattern, "%s/*/o*", path);
    see("second status", glob(pattern, GLOB_APPEND, NULL, &found));
    for (size_t i = 0; i < found.gl_pathc; i++)
        see(in_tree(found.gl_pathv[i]), 0);
    globfree(&found);
    errno = saved;
    return 0;
}

static long by_getdents(const char *path, size_t size)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return -1;
    char *buffer = scratch();
    long got;
    while ((got = syscall(SYS_getdents64, fd, buffer, size)) > 0) {
        for (long at = 0; at < got;) {
            const struct dirent64 *entry = (void *)(buffer + at);
            see(entry->d_name, entry->d_type);
            at += entry->d_reclen;
        }
    }
    close(fd);
    return got;
}

static long do_list(struct step *step)
{
    const char *path = step->path->text;
    if (step_is(step, "scandir"))
        return sum_up(step, by_scandir(path));
    if (step_is(step, "glob"))
        return sum_up(step, by_glob(path));
    if (step_is(step, "getdents") || step_is(step, "in_pieces"))
        return sum_up(step, by_getdents(path, step_is(step, "getdents") ? 32768 : 96));
    if (!step_is(step, "fdopendir"))
        return sum_up(step, read_dir(opendir(path), step_is(step, "seekdir")));
    int fd = open(path, O_RDONLY | O_DIRECTORY);
    return fd < 0 ? -1 : sum_up(step, read_dir(fdopendir(fd), false));
}

static int visit(const char *path, const struct stat *st, int kind, struct FTW *place)
{
    long size = kind == FTW_F || kind == FTW_SL ? st->st_size : 0;
    see(in_tree(path), kind + 8 * (place->level + 64 * size));
    see(path + place->base, 0);
    return FTW_CONTINUE;
}

/* It does not follow links, since the name by which it came to a directory first would then depend
 * on the order. The numbers are further flags, and how many descriptors it may use. */
static long do_walk(struct step *step)
{
    int saved = errno;
    long status =
        nftw(step->path->text, visit, (int)step->number[1], FTW_PHYS | (int)step->number[0]);
    errno = status < 0 ? errno : saved;
    return sum_up(step, status);
}

static long do_readlink(struct step *step)
{
    char target[PATH_MAX] = "";
    if (readlinkat(step->path->dirfd, step->path->text, target, sizeof target - 1) < 0)
        return -1;
    step_note(step, "%s", in_tree(target));
    return 0;
}

/* libc's leaves the errno of its last readlink behind when it succeeds. */
static long do_realpath(struct step *step)
{
    char resolved[PATH_MAX];
    int saved = errno;
    if (!realpath(step->path->text, resolved))
        return -1;
    step_note(step, "%s", in_tree(resolved));
    errno = saved;
    return 0;
}

void step_note_surroundings(struct step *step)
{
    char dir[PATH_MAX];
    int saved = errno;
    snprintf(dir, sizeof dir, "%s", step->path->text);
    *strrchr(dir, '/') = '\0';
    (void)sum_up(step, read_dir(opendir(dir), false));
    (void)do_readlink(step);
    (void)do_realpath(step);
    errno = saved;
}

const struct operation listing_operations[] = {
    {"list", "pw", 0, do_list},
    {"walk", "pnn", 0, do_walk},
    {"readlink", "p", 0, do_readlink},
    {"realpath", "p", 0, do_realpath},
    {0},
};
