/* Reads the user's options and batch script as sbatch would, and writes the script that is
 * submitted in its place, which runs the work under `hither run`. */
#pragma once

#include "cluster/sbatch_options.h"
#include "util/strings.h"

#include <stdio.h>

/* The name of the job that lifts another's exclusion is this and the other's id. */
#define RELEASE_NAME "hither-release-"

/* Starts as all zeros. */
struct batch {
    struct string_list options;  /* for sbatch's command line */
    struct sbatch_options given; /* what those, the script and the environment say */
    char *script;                /* the user's, or NULL for a command */
    char *path;                  /* of the script or the program, if it was found */
    char *const *words;          /* the script or the program, and its arguments */
};

/* Reads `options` (may be NULL), the options at the start of `words`, and the script or the command
 * that follows them. Free the batch even after a failure. */
int batch_read(char *const *options, char *const *words, struct batch *batch, struct error *error);
void batch_free(struct batch *batch);

/* Writes the script to submit. `run` is what goes before the program, up to and with "--". */
void batch_write(const struct batch *batch, char *const *run, FILE *out);

/* The words that follow the script on sbatch's command line. */
char *const *batch_arguments(const struct batch *batch);

/* The real path of the first `name` on the PATH that access(2) allows in `mode`, which the caller
 * frees; or NULL. */
char *search_path(const char *name, int mode);
