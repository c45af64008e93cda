/* The --write-back side of `hither run` and `hither env`: the calls and messages around the job. */
#pragma once

#include "cli/cache_context.h"
#include "cli/launch.h"
#include "writeback/relay.h"
#include "writeback/uploader.h"

/* If it is all zeros, the job writes as it would without hither. */
struct writing_back {
    const struct settings *settings;
    struct write_back *shared; /* NULL unless the uploader has started */
    struct spool spool;
    struct uploader uploader;
    struct relay relay;
    bool is_part;          /* of a job, whose total is not known here */
    struct tally arrived;  /* once it has finished */
    struct tally of_ranks; /* what has arrived from those; the caller sets it */
};

/* Starts the uploader for the directories that can be written back to, and says which cannot.
 * `node` is NULL if there is no cache. */
void write_back_begin(const struct settings *settings, char *const *command,
                      struct cache_context *node, struct writing_back *out);

/* Waits for the rest once the job has ended, or has failed to start. Returns whether all has
 * arrived, and says so. The job `began` then, by time_now. */
bool write_back_finish(struct writing_back *writing, const struct ending *ending, usec_t began);
