/* Files of host names, as written by hand, for MPI, or by PBS. */
#pragma once

#include "util/strings.h"

enum { HOSTFILE_MEBIBYTES = 16, HOSTFILE_PROBLEM = 256 };

/* Adds the file's hosts to `out`, and sorts that as hostlist_sort does. Comments, quotes and counts
 * of slots, as in "a slots=4" and "a:4", are passed over. False with the cause in `problem`. */
bool hostfile_read(const char *path, struct string_list *out,
                   char problem[static HOSTFILE_PROBLEM]);
