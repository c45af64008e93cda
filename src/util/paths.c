#include "util/paths.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

bool path_matches(const char *glob, const char *path)
{
    char bare[PATH_MAX];
    size_t length = strlen(glob);
    if (strncmp(glob, "./", 2) == 0 && length > 2) {
        glob += 2;
        length -= 2;
    }
    while (length > 1 && glob[length - 1] == '/')
        length--;
    snprintf(bare, sizeof bare, "%.*s", (int)length, glob);
    for (const char *part = path;; part++) {
        if (fnmatch(bare, part, FNM_LEADING_DIR) == 0)
            return true;
        if (!(part = strchr(part, '/')))
            return false;
    }
}
