#include "stage/tree.h"

#include "cache/trees.h"
#include "util/cleanup.h"
#include "util/files.h"

#include <fcntl.h>
#include <unistd.h>

/* A hash that names the tree. The same files in the same versions give the same one. Where a
 * version cannot be identified by its attributes, the hash is this run's own. */
static uint64_t fingerprint_of(const struct staging *staging)
{
    const struct gathering *gathering = &staging->found;
    const struct stage_item *item = staging->items;
    uint64_t hash = 0;
    for (const struct found *at = gathering->items; at < gathering->items + gathering->count;
         at++) {
        const uint64_t words[] = {at->size, (uint64_t)at->mtime.sec, at->mtime.nsec,
                                  (uint64_t)at->ctime.sec, at->ctime.nsec};
        if (at->mode)
            hash = hash_mix(hash, hash_text(at->path, strlen(at->path)));
        for (size_t i = 0; found_is_file(at) && i < sizeof words / sizeof *words; i++)
            hash = hash_mix(hash, words[i]);
        usec_t only_since = found_is_file(at) ? item++->only_since : 0;
        if (only_since)
            hash = hash_mix(hash, staging->cache->shm->token + only_since);
    }
    return hash;
}

/* Copies the file `source` in `dir` to `name` in `tree`. */
static int copy_over(int dir, const char *source, int flags, int tree, const char *name,
                     const struct found *found)
{
    AUTO_CLOSE int from = openat(dir, source, O_RDONLY | O_CLOEXEC | flags);
    if (from < 0)
        return -errno;
    int to = openat(tree, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    found->mode & S_IXUSR ? 0500 : 0400);
    if (to < 0)
        return -errno;
    int error = copy_bytes(from, to);
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     {found->mtime.sec, found->mtime.nsec}};
    (void)futimens(to, times);
    return close(to) < 0 && !error ? -errno : error;
}

/* A program needs another mode than its copy has, and so cannot be a link to it. */
static int place_file(const struct cache *cache, const struct stage_item *item, int tree,
                      const char *name)
{
    const struct found *found = item->found;
    if (item->result == STAGED_NEEDLESS)
        return copy_over(AT_FDCWD, found_real(found), 0, tree, name, found);
    struct stat st;
    struct copy_name copy = copy_name(item->key);
    if (item->result != STAGED_WHOLE || !item->is_as_found ||
        copy_stat(cache, item->key, &st) < 0 || st.st_mode != (S_IFREG | COPY_MODE_WHOLE))
        return -ESTALE;
    if (!(found->mode & S_IXUSR) && linkat(cache->copies, copy.text, tree, name, 0) == 0)
        return 0;
    return copy_over(cache->copies, copy.text, O_NOATIME, tree, name, found);
}

/* How much of each path comes before the root's name. */
static size_t length_above(const struct gathering *gathering)
{
    const char *root = gathering->items->path;
    return (size_t)(strrchr(root, '/') + 1 - root);
}

static int fill(const struct staging *staging, int tree, char failed_path[static PATH_MAX])
{
    const struct gathering *gathering = &staging->found;
    const struct stage_item *item = staging->items;
    size_t above = length_above(gathering);
    int error = 0;
    for (size_t i = 0; !error && i < gathering->count; i++) {
        const struct found *found = &gathering->items[i];
        if (S_ISDIR(found->mode))
            error = mkdirat(tree, found->path + above, 0700) < 0 ? -errno : 0;
        else if (found_is_file(found))
            error = place_file(staging->cache, item++, tree, found->path + above);
        if (error)
            snprintf(failed_path, PATH_MAX, "%s", found->path);
    }
    for (size_t i = 0; !error && i < gathering->count; i++)
        if (S_ISDIR(gathering->items[i].mode))
            (void)fchmodat(tree, gathering->items[i].path + above, 0500, 0);
    return error;
}

/* The tree has a temporary name until it is whole. Another process may be the first to finish. */
static int build(const struct staging *staging, time_t until, char path[static PATH_MAX])
{
    char temporary[PATH_MAX + 8];
    snprintf(temporary, sizeof temporary, "%s-XXXXXX", path);
    AUTO_CLOSE int tree =
        mkdtemp(temporary) ? open(temporary, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (tree < 0)
        return -errno;
    int error = fill(staging, tree, path);
    if (!error)
        error = tree_keep(temporary, until);
    if (!error && rename(temporary, path) < 0 && errno != ENOTEMPTY && errno != EEXIST)
        error = -errno;
    remove_tree(AT_FDCWD, temporary);
    return error;
}

/* Whether an earlier tree is as it was made. Its owner can make it writable, and may have. */
static bool is_intact(const struct gathering *gathering, const char *path)
{
    size_t above = length_above(gathering);
    AUTO_CLOSE int tree = open(path, O_PATH | O_CLOEXEC);
    bool intact = tree >= 0;
    for (const struct found *at = gathering->items;
         intact && at < gathering->items + gathering->count; at++) {
        struct stat st;
        intact = !found_is_file(at) ||
                 (fstatat(tree, at->path + above, &st, 0) == 0 &&
                  (uint64_t)st.st_size == at->size && st.st_mtime == at->mtime.sec);
    }
    return intact;
}

int tree_make(const struct staging *staging, time_t until, char out[static PATH_MAX])
{
    const struct gathering *gathering = &staging->found;
    if (!gathering->items->mode) {
        snprintf(out, PATH_MAX, "%s", gathering->items->path);
        return -ENODATA;
    }
    int error = trees_path(staging->cache, fingerprint_of(staging), out);
    if (!error && access(out, F_OK) == 0 && !is_intact(gathering, out))
        remove_tree(AT_FDCWD, out);
    if (!error && tree_keep(out, until) < 0)
        error = build(staging, until, out);
    size_t length = strlen(out);
    if (!error && (size_t)snprintf(out + length, PATH_MAX - length, "%s",
                                   strrchr(gathering->items->path, '/')) >= PATH_MAX - length)
        error = -ENAMETOOLONG;
    return error;
}
