#include "preload/tree_walk.h"

#include "preload/scan.h"
#include "sys/attrs.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* One call of nftw or ftw. */
struct tree_walk {
    tree_visitor *visit;
    int flags, most_open;
    bool is_ftw; /* which has no kinds for links */
    dev_t device;
    void *visited; /* a tree of the directories' ids, if links are followed */
};

/* A directory that the walk is in. Only the innermost `most_open` are open. */
struct level {
    struct level *parent;
    void *dir;
    int fd;
};

/* An entry that the walk has come to. */
struct stop {
    const char *path;
    struct FTW place;
    struct stat st;
};

static int visit(const struct tree_walk *walk, struct stop *stop, int kind)
{
    if (walk->is_ftw && kind == FTW_SLN)
        kind = FTW_NS;
    struct FTW place = stop->place;
    return walk->visit(stop->path, &stop->st, kind, &place);
}

static bool is_action(const struct tree_walk *walk, int result, int action)
{
    return walk->flags & FTW_ACTIONRETVAL && result == action;
}

static void close_level(struct level *level)
{
    int saved = errno;
    if (level && level->dir)
        (void)wrap_closedir(level->dir);
    if (level)
        *level = (struct level){level->parent, NULL, AT_FDCWD};
    errno = saved;
}

/* What leads to the entry from the descriptor of its directory. */
static const char *path_from(const struct level *level, const struct stop *stop)
{
    return stop->path + (level->dir ? stop->place.base : 0);
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct inode_id));
}

/* Returns 1 if the walk has not been in this directory yet, 0 if it has, and -1 on failure. */
static int is_new(struct tree_walk *walk, const struct stat *st)
{
    struct inode_id *id = malloc(sizeof *id);
    if (id)
        *id = (struct inode_id){st->st_dev, st->st_ino};
    struct inode_id **found = id ? tsearch(id, &walk->visited, compare_ids) : NULL;
    if (found && *found == id)
        return 1;
    free(id);
    return found ? 0 : -1;
}

static int is_below(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int walk_entry(struct tree_walk *walk, struct level *in, struct stop *stop);

/* As in libc, a listing that fails ends without an error. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree is, as in libc
static int walk_entries(struct tree_walk *walk, struct level *level, const struct stop *dir)
{
    struct chosen chosen = {0};
    size_t length = strlen(dir->path);
    char *path = malloc(length + sizeof "/" + sizeof(struct dirent));
    int saved = errno;
    int result = !path || choose_entries(level->dir, is_below, &chosen) == ENOMEM ? -1 : 0;
    errno = result ? ENOMEM : saved;
    size_t base = length + (dir->path[length - 1] != '/');
    for (size_t i = 0; i < chosen.count && !result; i++) {
        const char *name = chosen.entries[i]->d_name;
        memcpy(path, dir->path, length + 1);
        path[base - 1] = '/';
        memcpy(path + base, name, strlen(name) + 1);
        result = walk_entry(
            walk, level, &(struct stop){.path = path, .place = {(int)base, dir->place.level + 1}});
    }
    free_chosen(&chosen);
    free(path);
    return is_action(walk, result, FTW_SKIP_SIBLINGS) ? 0 : result;
}

// NOLINTNEXTLINE(misc-no-recursion)
static int walk_dir(struct tree_walk *walk, struct level *in, struct stop *stop)
{
    struct level *outermost = in;
    for (int open = 1; outermost && open < walk->most_open; open++)
        outermost = outermost->parent;
    close_level(outermost);
    struct level level = {.parent = in};
    if (!(level.dir = open_dir_at(in->fd, path_from(in, stop))))
        return errno == EACCES ? visit(walk, stop, FTW_DNR) : -1;
    level.fd = wrap_dirfd(level.dir);
    if (level.fd < 0) {
        close_level(&level);
        return -1;
    }
    int result = walk->flags & FTW_DEPTH ? 0 : visit(walk, stop, FTW_D);
    result = result ? result : walk_entries(walk, &level, stop);
    close_level(&level);
    return !result && walk->flags & FTW_DEPTH ? visit(walk, stop, FTW_DP) : result;
}

/* Returns the entry's kind, or -1 if the walk must end. */
static int examine(const struct tree_walk *walk, const struct level *in, struct stop *stop)
{
    const char *path = path_from(in, stop);
    bool follows = !(walk->flags & FTW_PHYS), is_top = !stop->place.level;
    if (wrap_fstatat(in->fd, path, &stop->st, follows ? 0 : AT_SYMLINK_NOFOLLOW) == 0)
        return S_ISDIR(stop->st.st_mode) ? FTW_D : S_ISLNK(stop->st.st_mode) ? FTW_SL : FTW_F;
    if (errno != ENOENT && (is_top || errno != EACCES))
        return -1;
    if (follows && wrap_fstatat(in->fd, path, &stop->st, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISLNK(stop->st.st_mode))
        return FTW_SLN;
    return is_top ? -1 : FTW_NS;
}

// NOLINTNEXTLINE(misc-no-recursion)
static int walk_entry(struct tree_walk *walk, struct level *in, struct stop *stop)
{
    int kind = examine(walk, in, stop);
    if (kind < 0)
        return -1;
    if (!stop->place.level)
        walk->device = stop->st.st_dev;
    if (kind != FTW_NS && walk->flags & FTW_MOUNT && stop->st.st_dev != walk->device)
        return 0;
    int result = kind == FTW_D && !(walk->flags & FTW_PHYS) ? is_new(walk, &stop->st) : 1;
    if (result == 1)
        result = kind == FTW_D ? walk_dir(walk, in, stop) : visit(walk, stop, kind);
    return is_action(walk, result, FTW_SKIP_SUBTREE) ? 0 : result;
}

int walk_tree(const char *top, tree_visitor *visitor, int most_open, int flags, bool is_ftw)
{
    struct tree_walk *walk = &(struct tree_walk){.visit = visitor, flags, most_open, is_ftw};
    size_t length = strlen(top);
    while (length > 1 && top[length - 1] == '/')
        length--;
    char *path = strndup(top, length);
    if (!path)
        return -1;
    const char *slash = strrchr(path, '/');
    struct stop stop = {.path = path, .place = {slash ? (int)(slash + 1 - path) : 0, 0}};
    int result = walk_entry(walk, &(struct level){.fd = AT_FDCWD}, &stop);
    int saved = errno;
    tdestroy(walk->visited, free);
    free(path);
    errno = saved;
    return is_action(walk, result, FTW_SKIP_SIBLINGS) ? 0 : result;
}
