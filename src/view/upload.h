/* What `run --output` and `recover` say. */
#pragma once

#include "view/progress.h"
#include "writeback/spool.h"
#include "writeback/status.h"

#include <jansson.h>

/* A number of files with their size. */
struct amount {
    char text[96];
};
struct amount upload_amount(uint64_t files, uint64_t bytes);

/* Before the job starts: why it gets no local directory, what is copied in, where its output waits,
 * and that the destination is not empty. */
void upload_say_multinode(const struct spool_config *config, const char *reason, bool is_direct);
void upload_say_copying(const struct spool *spool, uint64_t files, uint64_t bytes);
void upload_say_room(const struct spool *spool, uint64_t room, bool is_job_scratch);
void upload_say_in_use(const struct spool_config *config);

/* Warns of the status's error while the job runs. */
void upload_say_trouble(const struct upload_status *status);

/* Shows what is left after the job's end. `rate` is in bytes a second. */
void upload_show_progress(struct progress *progress, const struct upload_status *status,
                          double rate);

/* Says what has arrived. `waited` is the seconds since the job ended, or 0. */
void upload_say_arrived(const struct spool *spool, const struct upload_status *status,
                        double waited);

/* Says that the destination keeps files that the job removed. A stale journal or chunk can spoil a
 * result, so this is said even with --quiet. */
void upload_say_kept(const struct spool *spool, const struct upload_status *status);

/* Says why not all has arrived, where the rest is, and how to finish the work. */
void upload_say_undelivered(const struct spool *spool, const struct upload_status *status);

/* Names the conflicts that `recover --force` has decided in the job's favour. */
void upload_say_overruled(const struct spool *spool, const struct upload_status *status);

/* The words for any error of writeback/. */
const char *upload_error_text(int error);

/* One spool, as `recover` lists it. `state` is a word such as "waiting". */
void upload_print_spool(const struct spool *spool, const struct upload_status *status,
                        const char *state);
json_t *upload_json(const struct spool *spool, const struct upload_status *status,
                    const char *state);
