/* Whether a path lies in a folder, as text. It is here because the library needs it too. */
#pragma once

#include <string.h>

/* The rest of `path` below `folder`, from its slash on; NULL if it is neither that nor in it. */
static inline const char *path_below(const char *path, const char *folder)
{
    size_t length = folder[0] == '/' && !folder[1] ? 0 : strlen(folder);
    if (strncmp(path, folder, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length;
}
