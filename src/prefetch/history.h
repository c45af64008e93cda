/* What a job used last time, kept in the state directory: one file for each command and working
 * directory. It only guides guesses, so one that is missing, damaged or of another format is passed
 * over.
 *
 * The text of a history of files is a list of entries, each an enum extent as a digit, an absolute
 * path and a NUL. It is also saved for the program alone, whatever its arguments, since the scripts
 * that one interpreter runs tend to load the same files. A job whose data does not fit in the cache
 * also has a history of accesses, whose text is that of passes.h. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The text is at most this long. Of a job that uses more, it holds the beginning. */
enum { HISTORY_MAX_SIZE = 4 << 20 };

enum history_kind { HISTORY_OF_FILES, HISTORY_OF_PROGRAM, HISTORY_OF_ACCESSES };

struct history {
    enum history_kind kind;
    char path[PATH_MAX]; /* empty if there is no state directory */
    char header[40];     /* the format, and a hash of the command and the working directory */
    uint64_t digest;     /* of what was loaded, whatever its order */
};

/* Finds the file for this command. `state` may be NULL. */
void history_locate(struct history *history, enum history_kind kind, const char *state,
                    char *const command[]);

/* Returns the size of the text, which the caller frees, or a negative errno. */
ssize_t history_load(struct history *history, char **text);

/* Writes the text if it can, unless that is empty or has the same entries as the one loaded.
 * Returns whether it has. */
bool history_save(const struct history *history, const char *text, size_t size);
