#include "writeback/signposts.h"

#include "cache/note.h"
#include "util/files.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static bool place_of(const char *state, const char *id, char out[static PATH_MAX])
{
    char node[NOTE_NAME];
    note_own_name(node);
    return state && snprintf(out, PATH_MAX, "%s/" SPOOL_FORMAT "/%s/%.*s", state, node, SPOOL_ID,
                             id) < PATH_MAX;
}

void signpost_set(const char *state, const struct spool *spool)
{
    char dir[PATH_MAX], path[PATH_MAX];
    if (place_of(state, spool->id, path) && symlink(spool->path, path) < 0 &&
        place_of(state, "", dir) && make_dirs(dir) == 0)
        (void)!symlink(spool->path, path);
}

void signpost_remove(const char *state, const char *path)
{
    char link[PATH_MAX];
    if (place_of(state, basename(path), link))
        (void)unlink(link);
}

static void list_links(int parent, const char *name, struct string_list *found)
{
    DIR *dir = open_dir(parent, name);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        char target[PATH_MAX] = "";
        if (*entry->d_name != '.' &&
            readlinkat(dirfd(dir), entry->d_name, target, sizeof target - 1) > 0 &&
            !string_list_has(found, target))
            (void)string_list_add(found, target);
    }
    if (dir)
        closedir(dir);
}

void signposts_list(const char *state, struct string_list *found)
{
    char dir[PATH_MAX];
    if (place_of(state, "", dir))
        list_links(AT_FDCWD, dir, found);
}

void signposts_other_nodes(const char *state, struct string_list *nodes)
{
    char path[PATH_MAX], own[NOTE_NAME];
    note_own_name(own);
    DIR *dir = state && snprintf(path, sizeof path, "%s/" SPOOL_FORMAT, state) < PATH_MAX
                   ? open_dir(AT_FDCWD, path)
                   : NULL;
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        struct string_list found = {0};
        if (*entry->d_name != '.' && strcmp(entry->d_name, own) != 0)
            list_links(dirfd(dir), entry->d_name, &found);
        if (found.count)
            (void)string_list_add(nodes, entry->d_name);
        string_list_clear(&found);
    }
    if (dir)
        closedir(dir);
}
