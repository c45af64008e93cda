/* Gives a job's words the paths that the server of a mount has for it, where that is sure to leave
 * their meaning as it is. It does no I/O. Replacements are a list of pairs: a path, and then what
 * stands for it. */
#pragma once

#include "cluster/exports.h"
#include "util/error.h"
#include "util/strings.h"

/* All that is rewritten. Each array ends with NULL. */
struct job_words {
    const char *dir; /* the working directory, free of links */
    char *const *command;
    char *const *others; /* hither's own options and variables */
};

/* Adds the pairs with which the job reads `data` at its export. Returns 0; -EINVAL if the words do
 * not allow that, with a clause that says why; or -ENOMEM. */
int replacements_add(struct string_list *pairs, const struct job_words *job, const char *data,
                     const struct export *export, struct error *error);

/* The word with each path that starts with the first of a pair replaced, which the caller frees; or
 * NULL if memory runs out. */
char *replacements_apply(const struct string_list *pairs, const char *word);

/* Whether such a path is `path` or a directory above it. */
bool replacements_cover(const struct string_list *pairs, const char *path);
