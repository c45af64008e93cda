/* A job for sbatch: the user's options, and a script that runs the work under `hither run`. */
#pragma once

#include "util/strings.h"

#include <stdio.h>

#define RELEASE_NAME "hither-release-"

/* Starts as all zeros. */
struct batch {
    struct string_list options;    /* for sbatch's command line */
    struct string_list directives; /* the words of the script's #SBATCH lines */
    char *script;                  /* the user's, or NULL for a command */
    char *path;                    /* of the script or the program, if it was found */
    char *const *words;            /* the script or the program, and its arguments */
};

/* Takes the options at the start of `words`, and what follows. Returns NULL, or what is wrong. */
const char *batch_read(char *const *words, struct batch *batch);
void batch_free(struct batch *batch);

/* The value that sbatch would take for an option, from the command line, the variable, if any, or
 * the script; "" for one that has none, and NULL if it is not given. */
const char *batch_option(const struct batch *batch, const char *name, char letter,
                         const char *variable);

/* `run` is the words that go before the program, up to and with "--". */
void batch_write(const struct batch *batch, char *const *run, FILE *out);

/* The words that follow the script on sbatch's command line. */
char *const *batch_arguments(const struct batch *batch);
