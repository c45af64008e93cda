/* Which directory and mount a path of another process lies in. That process may be in a container,
 * with mounts of its own. Nothing here waits for a network. */
#pragma once

#include "node/mounts.h"
#include "why/record.h"

#include <limits.h>

struct place {
    char path[RECORD_PATH], mount[RECORD_PATH], type[RECORD_NAME];
    bool remote;
};

struct places;

/* NULL if memory runs out. */
struct places *places_create(void);
void places_free(struct places *places);

/* The mount that holds `path`, which is absolute and free of links, or NULL. It is valid until the
 * next call. */
const struct mount *places_mount(struct places *places, pid_t pid, const char *path);

/* Describes the directory of `path`, which may hold links, or `path` itself if it `is_dir`. False
 * if that is no storage, as /proc and /dev are not. */
bool places_find(struct places *places, pid_t pid, const char *path, bool is_dir,
                 struct place *out);
