/* The files that --html and --save name. These functions return 0, or a negative errno once
 * they have printed the reason. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Checks before the work that `path` can be written, and that it holds nothing that must not be
 * lost. `is_its_kind` says whether a file is one that `flag` may replace. */
int target_check(const char *path, const char *flag, bool (*is_its_kind)(const char *path));

/* The same for --html. */
int page_check(const char *path);

/* Replaces `path` with what `print` writes about `subject`. */
int page_save(const char *path, void (*print)(const void *subject, FILE *out), const void *subject);
