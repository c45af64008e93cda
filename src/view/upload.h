/* What `run --output` and `recover` say. */
#pragma once

#include "view/progress.h"
#include "writeback/spool.h"
#include "writeback/status.h"

#include <jansson.h>

/* Before the job starts. */
void upload_say_room(const struct spool *spool, uint64_t room, bool is_job_scratch);
void upload_say_in_use(const struct spool_config *config);
void upload_say_multinode(const struct spool_config *config, const char *reason, bool is_direct);

/* While it runs. */
void upload_say_trouble(const struct upload_status *status);

void upload_show_progress(struct progress *progress, const struct upload_status *status,
                          double rate);

/* `waited` is the seconds since the job ended. */
void upload_say_arrived(const struct spool *spool, const struct upload_status *status,
                        double waited);

/* A stale journal or chunk can spoil a result, so this is said even with --quiet. */
void upload_say_kept(const struct spool *spool, const struct upload_status *status);

/* Says why not all has, where the rest is, and how to finish the work. */
void upload_say_undelivered(const struct spool *spool, const struct upload_status *status);

/* Names the conflicts that `recover --force` has decided for the job. */
void upload_say_overruled(const struct spool *spool, const struct upload_status *status);

/* The words for an error in a status, or of spool_open. */
const char *upload_error_text(int error);

/* One spool, as `recover` lists it. `state` is a word such as "waiting". */
void upload_print_spool(const struct spool *spool, const struct upload_status *status,
                        const char *state);
json_t *upload_json(const struct spool *spool, const struct upload_status *status,
                    const char *state);
