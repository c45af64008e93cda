#include "stage/gather.h"

#include "util/array.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "util/paths.h"
#include "util/pool.h"

#include <fcntl.h>

enum { THREADS = 64 };

/* The items from `first` on, which are looked at or listed together. */
struct level {
    struct gathering *gathering;
    size_t first;
    struct string_list *names; /* of each directory */
    pthread_t caller;
    _Atomic bool failed, late; /* any thread sets these; each writes only its own item otherwise */
};

static bool matches_any(const struct string_list *globs, const char *path)
{
    for (size_t i = 0; globs && i < globs->count; i++)
        if (path_matches(globs->items[i], path))
            return true;
    return false;
}

/* Reports progress, and says whether to go on. The roots are looked at however late it is. */
static bool goes_on(struct level *level, size_t index)
{
    const struct gathering *gathering = level->gathering;
    if (gathering->progress && pthread_equal(pthread_self(), level->caller))
        gathering->progress(gathering->context, level->first + index);
    if (gathering->is_stopped ||
        (gathering->until && level->first && !time_until(gathering->until)))
        level->late = true;
    return !level->late;
}

static bool is_own_ancestor(const struct gathering *gathering, const struct found *item)
{
    for (size_t at = item->parent; at != SIZE_MAX; at = gathering->items[at].parent)
        if (same_inode(gathering->items[at].id, item->id))
            return true;
    return false;
}

/* Gets an item's attributes and, where links are involved, its real path. */
static int resolve(const struct gathering *gathering, struct found *item, struct attrs *attrs)
{
    const struct found *parent = item->parent == SIZE_MAX ? NULL : &gathering->items[item->parent];
    int error = attrs_get(AT_FDCWD, item->path, AT_SYMLINK_NOFOLLOW, attrs);
    if (error || (parent && !parent->real && (gathering->keeps_links || !S_ISLNK(attrs->mode))))
        return error;
    char *real = realpath(item->path, NULL);
    if (!real)
        return -errno;
    if (parent) {
        item->real = real;
    } else {
        free(item->path);
        item->path = real;
    }
    return S_ISLNK(attrs->mode) ? attrs_get(AT_FDCWD, real, 0, attrs) : 0;
}

/* Below a root, a dangling link or a file that has just gone is left out without an error. */
static void look_at(void *context, size_t index)
{
    struct level *level = context;
    const struct gathering *gathering = level->gathering;
    struct found *item = &gathering->items[level->first + index];
    struct attrs attrs;
    if (!goes_on(level, index) || matches_any(gathering->excludes, item->path))
        return;
    bool is_chosen = !gathering->includes || !gathering->includes->count ||
                     matches_any(gathering->includes, item->path);
    item->error = resolve(gathering, item, &attrs);
    if (item->error) {
        if (item->parent != SIZE_MAX && (item->error == -ENOENT || item->error == -ELOOP))
            item->error = 0;
        return;
    }
    item->id = attrs.id;
    item->size = attrs.size;
    item->mtime = attrs.mtime;
    item->ctime = attrs.ctime;
    if (S_ISDIR(attrs.mode) ? !is_own_ancestor(gathering, item)
                            : (S_ISREG(attrs.mode) || gathering->keeps_links) && is_chosen)
        item->mode = attrs.mode;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void list(void *context, size_t index)
{
    struct level *level = context;
    struct found *item = &level->gathering->items[level->first + index];
    struct string_list *names = &level->names[index];
    if (!S_ISDIR(item->mode) || !goes_on(level, index))
        return;
    AUTO_CLOSEDIR DIR *dir = opendir(item->path);
    for (const struct dirent *entry; dir && (errno = 0, entry = readdir(dir));)
        if (!is_dot_or_dots(entry->d_name) &&
            !string_list_addf(names, "%s/%s", item->path[1] ? item->path : "", entry->d_name))
            level->failed = true;
    item->error = -errno;
    if (names->count)
        qsort((void *)names->items, names->count, sizeof *names->items, by_name);
}

/* Takes over `path`, which is NULL if making it failed. */
static int add(struct gathering *gathering, char *path, size_t parent)
{
    if (!path || !ARRAY_RESERVE(gathering->items, gathering->capacity, gathering->count + 1)) {
        free(path);
        return -ENOMEM;
    }
    gathering->items[gathering->count++] = (struct found){.path = path, .parent = parent};
    return 0;
}

/* Looks at the items from `first` on, and appends the next level. */
static int descend(struct gathering *gathering, size_t first)
{
    size_t count = gathering->count - first;
    AUTO_FREE struct string_list *names = calloc(count, sizeof *names);
    struct level level = {gathering, first, names, pthread_self(), false, false};
    if (!names)
        return -ENOMEM;
    pool_run(count, THREADS, look_at, &level);
    pool_run(count, THREADS, list, &level);
    for (size_t i = 0; i < count; i++) {
        const struct found *item = &gathering->items[first + i];
        gathering->files += found_is_file(item);
        gathering->bytes += found_is_file(item) ? item->size : 0;
        for (size_t j = 0; j < names[i].count; j++)
            if (add(gathering, TAKE(names[i].items[j]), first + i) < 0)
                level.failed = true;
        string_list_clear(&names[i]);
    }
    gathering->is_cut_short |= level.late;
    return level.failed ? -ENOMEM : 0;
}

int gather_paths(struct gathering *gathering, const struct string_list *roots)
{
    int error = 0;
    for (size_t i = 0; !error && i < roots->count; i++)
        error = add(gathering, strdup(roots->items[i]), SIZE_MAX);
    for (size_t first = 0, end; !error && first < gathering->count; first = end) {
        end = gathering->count;
        error = descend(gathering, first);
    }
    return error;
}

int gather_path(struct gathering *gathering, const char *root)
{
    return gather_paths(gathering, &(struct string_list){(char *[]){(char *)root}, .count = 1});
}

const char *found_below_root(const struct gathering *gathering, const struct found *found)
{
    const char *root = gathering->items->path;
    return found->path + (root[1] ? strlen(root) : 0) + 1;
}

bool found_is_version(const struct found *found, const struct attrs *attrs)
{
    return attrs->size == found->size && same_file_time(attrs->mtime, found->mtime) &&
           same_file_time(attrs->ctime, found->ctime);
}

void gathering_free(struct gathering *gathering)
{
    for (size_t i = 0; i < gathering->count; i++) {
        free(gathering->items[i].path);
        free(gathering->items[i].real);
    }
    free(gathering->items);
    gathering->items = NULL;
    gathering->count = gathering->capacity = 0;
}
