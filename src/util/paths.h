/* Matching paths against globs. */
#pragma once

#include <stdbool.h>

/* Whether `glob` matches the whole path, a trailing part of it, or a directory above either. */
bool path_matches(const char *glob, const char *path);
