#include "preload/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

void *open_dir_at(int dirfd, const char *path)
{
    if (dirfd == AT_FDCWD || !*path)
        return wrap_opendir(path);
    int fd = wrap_openat(dirfd, path, O_RDONLY | O_NONBLOCK | O_DIRECTORY | O_CLOEXEC);
    void *dir = fd < 0 ? NULL : wrap_fdopendir(fd);
    if (fd >= 0 && !dir) /* for want of memory */
        (void)wrap_close(fd);
    return dir;
}

static bool add_chosen(struct chosen *chosen, const struct dirent *entry)
{
    if (chosen->count == chosen->capacity) {
        size_t capacity = 2 * chosen->capacity + 16;
        struct dirent **entries = realloc(chosen->entries, capacity * sizeof(struct dirent *));
        if (!entries)
            return false;
        *chosen = (struct chosen){entries, chosen->count, capacity};
    }
    void *copy = malloc(entry->d_reclen);
    if (copy)
        chosen->entries[chosen->count++] = memcpy(copy, entry, entry->d_reclen);
    return copy;
}

void free_chosen(struct chosen *chosen)
{
    while (chosen->count)
        free(chosen->entries[--chosen->count]);
    free(chosen->entries);
}

int choose_entries(void *dir, chooser *choose, struct chosen *chosen)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = wrap_readdir(dir);
        if (!entry)
            return errno;
        if ((!choose || choose(entry)) && !add_chosen(chosen, entry))
            return ENOMEM;
    }
}
