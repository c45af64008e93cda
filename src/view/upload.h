/* What `run --output` and `recover` say. */
#pragma once

#include "view/progress.h"
#include "writeback/spool.h"
#include "writeback/tracking.h"

#include <jansson.h>

/* Before the job starts. */
void upload_say_room(const struct spool *spool, uint64_t room, bool goes_with_job);
void upload_say_in_use(const struct order *order);
void upload_say_spread(const struct order *order, const char *reason, bool is_direct);

/* While it runs. */
void upload_say_trouble(const struct tracking *tracking);

void upload_show_progress(struct progress *progress, const struct tracking *tracking, double rate);

/* `waited` is the seconds since the job ended. */
void upload_say_arrived(const struct spool *spool, const struct tracking *tracking, double waited);

/* A stale journal or chunk can spoil a result, so this is said even with --quiet. */
void upload_say_spared(const struct spool *spool, const struct tracking *tracking);

/* Says why not all has, where the rest is, and how to finish the work. */
void upload_say_undelivered(const struct spool *spool, const struct tracking *tracking);

/* Names the conflicts that `recover --force` has decided for the job. */
void upload_say_overruled(const struct spool *spool, const struct tracking *tracking);

/* The words for an error in a tracking, or of spool_open. */
const char *upload_error_text(int error);

/* One spool, as `recover` lists it. `state` is a word such as "waiting". */
void upload_print_spool(const struct spool *spool, const struct tracking *tracking,
                        const char *state);
json_t *upload_json(const struct spool *spool, const struct tracking *tracking, const char *state);
