#include "stage/tree.h"

#include "cache/trees.h"
#include "util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The same files in the same versions make the same tree, as far as versions can be told apart. */
static uint64_t fingerprint_of(const struct cache *cache, const struct gathering *gathering,
                               const struct errand *errand)
{
    uint64_t hash = 0;
    for (const struct found *at = gathering->items; at < gathering->items + gathering->count;
         at++) {
        const uint64_t words[] = {at->size, (uint64_t)at->mtime.sec, at->mtime.nsec,
                                  (uint64_t)at->ctime.sec, at->ctime.nsec};
        if (at->mode)
            hash = hash_mix(hash, hash_text(at->path, strlen(at->path)));
        for (size_t i = 0; found_is_file(at) && i < sizeof words / sizeof *words; i++)
            hash = hash_mix(hash, words[i]);
        const struct file *file = found_is_file(at) ? stager_file(cache, errand++) : NULL;
        if (file && file->only_since)
            hash = hash_mix(hash, cache->shm->token + file->only_since);
    }
    return hash;
}

static int copy_over(int from, int tree, const char *name, const struct found *found)
{
    int to = from < 0 ? -1
                      : openat(tree, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               found->mode & S_IXUSR ? 0500 : 0400);
    int error = to < 0 ? -errno : copy_bytes(from, to);
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     {found->mtime.sec, found->mtime.nsec}};
    if (!error)
        (void)futimens(to, times);
    if (to >= 0 && close(to) < 0 && !error)
        error = -errno;
    close_open(&from);
    return error;
}

/* A program needs another mode than its copy has, and so cannot be a link to it. */
static int place_file(const struct cache *cache, const struct errand *errand, int tree,
                      const char *name)
{
    char key[KEY_TEXT + 1];
    const struct found *found = errand->found;
    if (errand->result == STAGED_NEEDLESS)
        return copy_over(open(found_real(found), O_RDONLY | O_CLOEXEC), tree, name, found);
    const struct file *file = stager_file(cache, errand);
    if (!file || file->attrs.size != found->size || !same_stamp(file->attrs.ctime, found->ctime))
        return -ESTALE;
    key_format(file->key, key);
    if (!(found->mode & S_IXUSR) && linkat(cache->copies, key, tree, name, 0) == 0)
        return 0;
    return copy_over(openat(cache->copies, key, O_RDONLY | O_NOATIME | O_CLOEXEC), tree, name,
                     found);
}

/* How much of each path comes before the root's name. */
static size_t length_above(const struct gathering *gathering)
{
    const char *root = gathering->items->path;
    return (size_t)(strrchr(root, '/') + 1 - root);
}

static int fill(const struct cache *cache, const struct gathering *gathering,
                const struct errand *errand, int tree, char culprit[static PATH_MAX])
{
    size_t above = length_above(gathering);
    int error = 0;
    for (size_t i = 0; !error && i < gathering->count; i++) {
        const struct found *found = &gathering->items[i];
        if (S_ISDIR(found->mode))
            error = mkdirat(tree, found->path + above, 0700) < 0 ? -errno : 0;
        else if (found_is_file(found))
            error = place_file(cache, errand++, tree, found->path + above);
        if (error)
            snprintf(culprit, PATH_MAX, "%s", found->path);
    }
    for (size_t i = 0; !error && i < gathering->count; i++)
        if (S_ISDIR(gathering->items[i].mode))
            (void)fchmodat(tree, gathering->items[i].path + above, 0500, 0);
    return error;
}

/* Under another name until it is whole. Another process may be the first to finish. */
static int build(const struct cache *cache, const struct gathering *gathering,
                 const struct errand *errands, time_t until, char path[static PATH_MAX])
{
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s-XXXXXX", path);
    int tree = mkdtemp(draft) ? open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (tree < 0)
        return -errno;
    int error = fill(cache, gathering, errands, tree, path);
    close(tree);
    if (!error)
        error = tree_keep(draft, until);
    if (!error && rename(draft, path) < 0 && errno != ENOTEMPTY && errno != EEXIST)
        error = -errno;
    remove_tree(AT_FDCWD, draft);
    return error;
}

/* Somebody may have written to it after all. */
static bool is_intact(const struct gathering *gathering, const char *path)
{
    size_t above = length_above(gathering);
    int tree = open(path, O_PATH | O_CLOEXEC);
    bool intact = tree >= 0;
    for (const struct found *at = gathering->items;
         intact && at < gathering->items + gathering->count; at++) {
        struct stat st;
        intact = !found_is_file(at) ||
                 (fstatat(tree, at->path + above, &st, 0) == 0 &&
                  (uint64_t)st.st_size == at->size && st.st_mtime == at->mtime.sec);
    }
    close_open(&tree);
    return intact;
}

int tree_make(const struct cache *cache, const struct gathering *gathering,
              const struct errand *errands, time_t until, char out[static PATH_MAX])
{
    if (!gathering->items->mode) {
        snprintf(out, PATH_MAX, "%s", gathering->items->path);
        return -ENODATA;
    }
    int error = trees_path(cache, fingerprint_of(cache, gathering, errands), out);
    if (!error && access(out, F_OK) == 0 && !is_intact(gathering, out))
        remove_tree(AT_FDCWD, out);
    if (!error && tree_keep(out, until) < 0)
        error = build(cache, gathering, errands, until, out);
    size_t length = strlen(out);
    if (!error && (size_t)snprintf(out + length, PATH_MAX - length, "%s",
                                   strrchr(gathering->items->path, '/')) >= PATH_MAX - length)
        error = -ENAMETOOLONG;
    return error;
}
