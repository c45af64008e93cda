/* The uploader's work for a spool of --write-back: it decides when the backlog's changes go, hands
 * open files over, and tries again after a failure. */
#pragma once

#include "writeback/delivery.h"
#include "writeback/uploader.h"

struct drainer {
    struct backlog backlog;
    struct upload upload;
    const struct cache *cache; /* or NULL */
    size_t leftovers; /* how many changes at the front may have temporary names on the storage */
    unsigned threads;
    unsigned failures; /* in a row */
    usec_t retry_at;
};

/* Uploads behind the job until it has ended. */
void drain_during_job(struct drainer *drainer, const struct uploader *uploader);

/* Delivers all that is left, with retries. Returns 0 once it has arrived, or the recorded error. */
int drain_rest(struct drainer *drainer);

/* Removes the temporary names that the first `limit` changes may have left. */
int drainer_clean_up(struct drainer *drainer, size_t limit);

/* Whether a process that has outlived the job still has a descriptor on a local file. */
bool drainer_has_holders(struct drainer *drainer);

/* Serves such processes until none is left. */
void drain_for_holders(struct drainer *drainer);

/* Puts what has not arrived into the status. */
void drainer_count(struct drainer *drainer);
