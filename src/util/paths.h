/* Paths as text: joining them, expanding what a shell would have, and matching globs. The caller
 * frees each result. A function that fails returns NULL or a negative errno, and leaves `*out`
 * alone. */
#pragma once

#include <stdbool.h>

/* "DIR/NAME", with one slash between them. */
char *join_path(const char *dir, const char *name);

/* `name` in the directory that the XDG `variable` gives, else in `fallback` under the home
 * directory. NULL if there is no home. */
char *xdg_path(const char *variable, const char *fallback, const char *name);

/* Replaces a leading "~" or "~USER". -ENOENT if there is no such home. */
int expand_tilde(const char *text, char **out);

/* Replaces each "$NAME" and "${NAME}". -ENOENT if one is unset or empty. */
int expand_variables(const char *text, char **out);

/* `path` from the root, without trailing slashes. It need not exist. */
int absolute_path(const char *path, char **out);

/* Whether `glob` matches the whole path, a trailing part of it, or a directory above either. */
bool path_matches(const char *glob, const char *path);
