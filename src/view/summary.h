/* The few lines that end a run. They state only what hither has counted or timed, and say so where
 * a part of the job's reading was out of its sight. */
#pragma once

#include "shm/run.h"

struct summary {
    struct totals totals;
    usec_t elapsed;
    uint64_t files;          /* remote ones that the job has opened; 0 if they were not counted */
    bool has_dropped_events; /* so there may have been more */
    uint64_t fetched_bytes, wanted_bytes;
    uint64_t origin_reads, foreseen_reads; /* of the storage; those that were fetched ahead */
    uint32_t unseen;                       /* processes that ran without the library */
    char unseen_name[PROGRAM_NAME_MAX];
    bool is_of_ranks; /* it includes those of other runs, on other nodes too */
    bool is_partial;  /* some of the job is not in it */

    char checked_dir[SHORT_PATH_MAX]; /* that holds most of the files that were checked, or "" */
    bool has_found_change;            /* a check has found one, so --frozen would not be safe */
    bool costliest_is_frozen; /* the costliest reason's file lies in a --frozen directory already */

    const char *cache;
    const char *hidden_limiter; /* a scheduler whose unknown limit kept the cache empty, or NULL */
    uint64_t cache_size;        /* UINT64_MAX if only the disk limits it */
    bool read_ahead, cache_in_memory, cache_full, cache_slow, helper_died;
    bool ranks_had_trouble; /* with their caches */
    bool was_submitted;     /* so it may have been sent to its data's disk on purpose */
    bool has_output;        /* --output was given */
    int cache_error;        /* a negative errno */
};

/* Rounded down, so that 100 means all. `whole` is not 0. */
static inline int percent_of(uint64_t part, uint64_t whole)
{
    return (int)((double)part / (double)whole * 100);
}

/* A reason that has kept some of the job's reads out of the figures, or NULL. */
const struct reason_total *totals_hidden_reason(const struct totals *totals);

/* Whether the summary will blame checks, and so wants `checked_dir`. */
bool summary_blames_checks(const struct summary *summary);

/* Prints it on stderr. */
void summary_print(const struct summary *summary);

/* Prints only its line on trouble with the cache, if it has one. */
void summary_say_cache_trouble(const struct summary *summary);

/* Adds the figures of a run that served ranks. */
void summary_add(struct summary *sum, const struct summary *part);
