/* What is done for --write-back before the job starts. */
#pragma once

#include "node/mounts.h"
#include "shm/run.h"
#include "writeback/spool.h"

/* Why a directory cannot be written back to, besides the errors of a call on it. */
enum {
    DIR_IS_LOCAL = -1301,
    DIR_LACKS_RENAME = -1302,
    DIR_IGNORES_CASE = -1303,
    DIR_IS_ONE_TOO_MANY = -1304,
    DIR_NEEDS_NEWER_KERNEL = -1305,
    DIR_NEEDS_CACHE = -1306,
};

/* Tries a directory out, and adds it to `shared` and to `config`. Returns 0 or why not. */
int write_back_add_dir(struct write_back *shared, struct spool_config *config,
                       const struct run *run, const struct mounts *mounts, const char *path);

/* Completes `shared` once the spool is there. Returns 0 or a negative error. */
int write_back_use_spool(struct write_back *shared, const struct spool *spool);
