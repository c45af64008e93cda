/* `hither stage --tree ARCHIVE`. */
#pragma once

#include "cli/cache_context.h"

#include <time.h>

struct archive_request {
    const char *path;
    uint64_t rate; /* bytes a second, or 0 */
    time_t until;
    bool dry_run, json, quiet;
};

/* Whether `path` is a file with an archive's name. */
bool is_archive(const char *path);

/* Unpacks the archive in the cache, prints the result, and returns the exit code. */
int stage_archive(struct cache_context *cache_context, const struct archive_request *request);
