/* Paths as text: joining them, expanding what a shell would have, and matching globs. The caller
 * frees each result. NULL means that memory ran out, unless a function says more; those that do set
 * errno, as realpath does. */
#pragma once

#include <stdbool.h>

/* $HOME, else what the user database says, else NULL. Not to be freed. */
const char *home_dir(void);

/* "DIR/NAME", with one slash between them. */
char *join_path(const char *dir, const char *name);

/* `name` in the directory that the XDG `variable` gives, else in `fallback` under the home
 * directory. NULL if there is no home. */
char *xdg_path(const char *variable, const char *fallback, const char *name);

/* Replaces a leading "~" or "~USER". NULL with errno ENOENT if there is no such home. */
char *expand_tilde(const char *text);

/* Replaces each "$NAME" and "${NAME}". NULL with errno ENOENT if one is unset or empty. */
char *expand_variables(const char *text);

/* `path` from the root, without trailing slashes. It need not exist. NULL with errno set. */
char *absolute_path(const char *path);

/* Whether `glob` matches the whole path, a trailing part of it, or a directory above either. */
bool path_matches(const char *glob, const char *path);
