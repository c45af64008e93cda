#include "cache/trees.h"

#include "util/cleanup.h"
#include "util/files.h"
#include "util/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define TREES_DIR "trees"

static const char *nonce_of(const struct cache *cache)
{
    return strrchr(cache->shm->copies, '-') + 1;
}

int trees_path(const struct cache *cache, uint64_t fingerprint, char out[static PATH_MAX])
{
    if (mkdirat(cache->root, TREES_DIR, 0700) < 0 && errno != EEXIST)
        return -errno;
    (void)trees_expire(cache, false);
    return snprintf(out, PATH_MAX, "%s/" CACHE_FORMAT "/" TREES_DIR "/%s-%016" PRIx64, cache->dir,
                    nonce_of(cache), fingerprint) < PATH_MAX
               ? 0
               : -ENAMETOOLONG;
}

bool trees_hold(const struct cache *cache, struct key key)
{
    static const char *const endings[] = {TREE_DRAFT, ""}; /* a draft is renamed when done */
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        char name[NAME_MAX];
        snprintf(name, sizeof name, TREES_DIR "/%s-%016" PRIx64 "%s", nonce_of(cache), key.high,
                 endings[i]);
        if (faccessat(cache->root, name, F_OK, 0) == 0)
            return true;
    }
    return false;
}

int tree_keep(const char *path, time_t until)
{
    struct stat st;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = until}};
    return stat(path, &st) < 0 || (st.st_mtime < until && utimensat(AT_FDCWD, path, times, 0) < 0)
               ? -errno
               : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a path is long */
void remove_tree(int parent, const char *name)
{
    if (unlinkat(parent, name, 0) == 0)
        return;
    AUTO_CLOSEDIR DIR *dir = NULL;
    if (open_dir(parent, name, &dir) < 0)
        return;
    (void)fchmod(dirfd(dir), 0700);
    for (const struct dirent *entry; (entry = readdir(dir));)
        if (!is_dot_or_dots(entry->d_name))
            remove_tree(dirfd(dir), entry->d_name);
    (void)unlinkat(parent, name, AT_REMOVEDIR);
}

/* A tree is renamed before it is removed, so that nobody takes half a tree for a whole one. One
 * that is being built has a new mtime, which the margin covers. */
size_t trees_expire(const struct cache *cache, bool all)
{
    enum { MARGIN = 600 }; /* seconds */
    size_t left = 0;
    AUTO_CLOSEDIR DIR *dir = NULL;
    (void)open_dir(cache->root, TREES_DIR, &dir);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        char old_name[NAME_MAX + 8];
        struct stat st;
        if (is_dot_or_dots(entry->d_name) ||
            fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (!all && st.st_mtime + MARGIN > time(NULL) &&
            starts_with(entry->d_name, nonce_of(cache))) {
            left++;
            continue;
        }
        snprintf(old_name, sizeof old_name, "old-%ju", (uintmax_t)st.st_ino);
        remove_tree(dirfd(dir), renameat(dirfd(dir), entry->d_name, dirfd(dir), old_name) == 0
                                    ? old_name
                                    : entry->d_name);
    }
    return left;
}
