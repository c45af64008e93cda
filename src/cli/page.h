/* The files that --html and --save name. These functions say whether all is well, and have printed
 * the reason if not. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Checks before the work that `path` can be written, and that it holds nothing that must not be
 * lost. `is_its_kind` says whether a file is one that `flag` may replace. */
bool output_check(const char *path, const char *flag, bool (*is_its_kind)(const char *path));

/* The same for --html. */
bool page_check(const char *path);

/* Replaces `path` with what `print` writes about `subject`. */
bool page_save(const char *path, void (*print)(const void *subject, FILE *out),
               const void *subject);
