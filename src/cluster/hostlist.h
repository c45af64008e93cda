/* Lists of host names, with ranges as Slurm writes them ("a,b", "n[01-12,15]", "r[1-2]n[1-4]"), and
 * files of such names. No accepted name can be taken for an option, a file or shell text. */
#pragma once

#include "util/error.h"
#include "util/strings.h"

enum { HOSTLIST_MOST = 65536, HOST_NAME = 256, HOSTFILE_MEBIBYTES = 16 };

/* Adds the names that `text` stands for, which commas or blanks separate. */
int hostlist_expand(const char *text, struct string_list *out, struct error *error);

/* The same, but an error quotes the text, and says that it is `what`. */
int hostlist_expand_named(const char *what, const char *text, struct string_list *out,
                          struct error *error);

/* Adds the hosts of a file as it is written by hand, for MPI or by PBS, and sorts `out`. Comments,
 * quotes and counts of slots, as in "a slots=4" and "a:4", are skipped. */
int hostfile_read(const char *path, struct string_list *out, struct error *error);

/* Removes repeats, and sorts by name, with numbers in numerical order. */
void hostlist_sort(struct string_list *names);

/* Whether sorted names include this one. */
bool hostlist_has(const struct string_list *names, const char *name);

/* Compares two names in that order. */
int hostlist_order(const char *a, const char *b);

/* Sorted names as one list with ranges, which the caller frees. NULL if memory runs out. */
char *hostlist_compress(const struct string_list *names);
