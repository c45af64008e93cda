/* The few lines that end a run. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct summary {
    uint64_t opens, files; /* of remote files; `files` is 0 if they were not counted */
    uint64_t cached_bytes, remote_bytes, cached_map_bytes, remote_map_bytes;
    uint64_t fetched_bytes, wanted_bytes;
    uint64_t waited, elapsed; /* microseconds; waits are added up over all threads */
    uint64_t checked;         /* the part of `waited` that checks took, if they found no change */
    const char *checked_dir;  /* that holds most of the files checked, or NULL */
    uint32_t unseen;
    const char *unseen_name;

    const char *cache;
    const char *hidden_limiter; /* a scheduler whose unknown limit kept the cache empty, or NULL */
    uint64_t cache_size;        /* UINT64_MAX if only the disk limits it */
    bool read_ahead, cache_in_memory, cache_full, cache_slow, helper_died, uploads_output;
    int cache_error;
};

static inline bool summary_blames_checks(const struct summary *summary)
{
    return summary->checked > summary->elapsed / 10;
}

void summary_print(const struct summary *summary);
