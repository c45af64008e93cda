/* What `run --output` and `recover` say. */
#pragma once

#include "ship/outbox.h"
#include "ship/tracking.h"
#include "view/progress.h"

#include <jansson.h>

/* Before the job starts. */
void shipping_say_room(const struct outbox *outbox, uint64_t room, bool goes_with_job);
void shipping_say_in_use(const struct order *order);
void shipping_say_spread(const struct order *order, const char *reason, bool is_direct);

/* While it runs. */
void shipping_say_trouble(const struct tracking *tracking);

void shipping_show_progress(struct progress *progress, const struct tracking *tracking,
                            double rate);

/* `waited` is the seconds since the job ended. */
void shipping_say_arrived(const struct outbox *outbox, const struct tracking *tracking,
                          double waited);

/* A stale journal or chunk can spoil a result, so this is said even with --quiet. */
void shipping_say_spared(const struct outbox *outbox, const struct tracking *tracking);

/* Says why not all has, where the rest is, and how to finish the work. */
void shipping_say_undelivered(const struct outbox *outbox, const struct tracking *tracking);

/* Names the conflicts that `recover --force` has decided for the job. */
void shipping_say_overruled(const struct outbox *outbox, const struct tracking *tracking);

/* The words for an error in a tracking, or of outbox_open. */
const char *shipping_error_text(int error);

/* One outbox, as `recover` lists it. `state` is a word such as "waiting". */
void shipping_print_outbox(const struct outbox *outbox, const struct tracking *tracking,
                           const char *state);
json_t *shipping_json(const struct outbox *outbox, const struct tracking *tracking,
                      const char *state);
