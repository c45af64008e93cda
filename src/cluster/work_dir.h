/* A job's working directory. Another host may have it under one of its two names only, or may have
 * another directory of that name, as where each host has homes of its own. */
#pragma once

#include "cluster/hostlist.h"
#include "util/strings.h"

#include <jansson.h>
#include <stdint.h>

/* What tells the directory from others. */
struct dir_identity {
    uint64_t place; /* as in data_view.h */
    bool is_own;
    int64_t mtime;
    char host[HOST_NAME]; /* on whose disk it is, or "" if that is not known */
};

/* Adds the current directory's path free of links, and then $PWD if that is another name for it.
 * Returns 0 or a negative errno. */
int work_dir_names(struct string_list *out);

/* Whether what two hosts have found is one directory, as far as that can be told. */
bool work_dir_is_same(const struct dir_identity *a, const struct dir_identity *b);

/* Describes the directory that has these names. */
json_t *work_dir_json(const struct string_list *names);

/* On another host: reads the names of such a description. Returns the index of the one that suits
 * it best, or -1 if none can be entered. */
int work_dir_choose(const json_t *description, struct string_list *names, bool *is_same);
