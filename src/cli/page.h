/* The files that --html and --save name. These return false once they have said what is wrong. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Before the work: whether `path` can be written, and holds nothing that must not be lost. */
bool output_check(const char *path, const char *flag, bool (*is_its_kind)(const char *path));
bool page_check(const char *path);

bool page_save(const char *path, void (*print)(const void *subject, FILE *out),
               const void *subject);
