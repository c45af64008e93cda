/* Lists of host names, with ranges as Slurm writes them: "a,b", "n[01-12,15]", "r[1-2]n[1-4]". */
#pragma once

#include "util/strings.h"

enum { HOSTLIST_MOST = 65536, HOST_NAME = 256 };

/* Adds the names that `text` stands for, which commas or blanks separate. Returns NULL, or what is
 * wrong. No name that it accepts can be taken for an option, a file or shell text. */
const char *hostlist_expand(const char *text, struct string_list *out);

/* Removes repeats, and sorts by name with numbers in their order. */
void hostlist_sort(struct string_list *names);

/* The order of hostlist_sort. */
int hostlist_order(const char *a, const char *b);

/* Names in that order as one list with ranges, which the caller frees. NULL if memory runs out. */
char *hostlist_compress(const struct string_list *names);
