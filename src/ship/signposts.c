#include "ship/signposts.h"

#include "base/files.h"
#include "cache/note.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static bool place_of(const char *state, const char *id, char out[static PATH_MAX])
{
    char node[NOTE_NAME];
    note_own_name(node);
    return state && snprintf(out, PATH_MAX, "%s/" OUTBOX_FORMAT "/%s/%.*s", state, node, OUTBOX_ID,
                             id) < PATH_MAX;
}

void signpost_set(const char *state, const struct outbox *outbox)
{
    char folder[PATH_MAX], path[PATH_MAX];
    if (place_of(state, outbox->id, path) && symlink(outbox->path, path) < 0 &&
        place_of(state, "", folder) && make_folders(folder) == 0)
        (void)!symlink(outbox->path, path);
}

void signpost_remove(const char *state, const char *path)
{
    char link[PATH_MAX];
    if (place_of(state, basename(path), link))
        (void)unlink(link);
}

static void list_links(int parent, const char *name, struct string_list *found)
{
    DIR *folder = open_folder(parent, name);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char target[PATH_MAX] = "";
        if (*entry->d_name != '.' &&
            readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 &&
            !string_list_has(found, target))
            (void)string_list_add(found, target);
    }
    if (folder)
        closedir(folder);
}

void signposts_list(const char *state, struct string_list *found)
{
    char folder[PATH_MAX];
    if (place_of(state, "", folder))
        list_links(AT_FDCWD, folder, found);
}

void signposts_other_nodes(const char *state, struct string_list *nodes)
{
    char path[PATH_MAX], own[NOTE_NAME];
    note_own_name(own);
    DIR *folder = state && snprintf(path, sizeof path, "%s/" OUTBOX_FORMAT, state) < PATH_MAX
                      ? open_folder(AT_FDCWD, path)
                      : NULL;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        struct string_list found = {0};
        if (*entry->d_name != '.' && strcmp(entry->d_name, own) != 0)
            list_links(dirfd(folder), entry->d_name, &found);
        if (found.count)
            (void)string_list_add(nodes, entry->d_name);
        string_list_clear(&found);
    }
    if (folder)
        closedir(folder);
}
