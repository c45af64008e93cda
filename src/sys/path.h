/* The limit on paths inside the job, and the comparison of paths as text. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* Longer paths are left alone, since wrappers have little stack. */
enum { SHORT_PATH_MAX = 1024 };

/* The rest of `path` below `dir`, from its slash on; NULL if it is neither `dir` nor in it. */
static inline const char *path_below(const char *path, const char *dir)
{
    size_t length = dir[0] == '/' && !dir[1] ? 0 : strlen(dir);
    if (strncmp(path, dir, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length;
}

/* What follows the last slash, or all of `path` if it has none. */
static inline const char *path_last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The extension of a file name, with its dot, or "". A number, as in a Zarr chunk's name, does not
 * count. */
static inline const char *extension_of(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && dot[1 + strspn(dot + 1, "0123456789")] ? dot : "";
}

/* A symbolic link has two names. The usual one stands for what it leads to. The one that stands for
 * the link itself has its last slash doubled, which the kernel takes for the same path. */
static inline bool path_is_of_link(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash > path && slash[-1] == '/';
}

/* Turns an absolute path into that name, and returns whether there was room. */
static inline bool path_spell_link(char path[static SHORT_PATH_MAX])
{
    char *slash = strrchr(path, '/');
    if (strlen(path) + 1 >= SHORT_PATH_MAX)
        return false;
    memmove(slash + 1, slash, strlen(slash) + 1);
    return true;
}
