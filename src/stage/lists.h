/* Lists of paths as people make them, and RELION's STAR files. */
#pragma once

#include "util/strings.h"

#include <stdio.h>

enum { LIST_PROBLEM = 160 };

/* Adds each path once, in order. A relative one is from the working directory if the first of them
 * is found there, and otherwise from `dir`, or from the nearest directory above that has it. False
 * with the cause in `problem`. */
bool list_read(FILE *file, const char *dir, struct string_list *out,
               char problem[static LIST_PROBLEM]);
