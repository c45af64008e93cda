/* Lists of paths as people make them, and RELION's STAR files. */
#pragma once

#include "base/strings.h"

#include <stdio.h>

enum { LIST_PROBLEM = 160 };

/* Adds each path once, in order. A relative one is from the working folder if the first of them is
 * found there, and otherwise from `folder`, or from the nearest folder above that has it. False
 * with the cause in `problem`. */
bool list_read(FILE *file, const char *folder, struct string_list *out,
               char problem[static LIST_PROBLEM]);
