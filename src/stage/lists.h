/* Reading lists of paths: plain ones as people make them, RELION's STAR files and cryoSPARC's .cs
 * files. */
#pragma once

#include "util/error.h"
#include "util/strings.h"

#include <stdio.h>

/* Adds each path of a list, once and in order. Relative paths are from the working directory if the
 * first of them is found there. Otherwise they are from `dir`, or the nearest directory above it
 * where that is found. Returns 0, or a negative errno with the cause in `error`. A list that names
 * no file is an error. */
int list_parse(FILE *file, const char *dir, struct string_list *out, struct error *error);

/* The same for the list in the file `name`, with that file's directory. "-" is stdin. */
int list_read(const char *name, struct string_list *out, struct error *error);
