/* The order in which a job goes through one directory, and so which entry it will want next. This
 * is a part of siblings.h. */
#pragma once

#include "fetch/listing.h"

struct order;

/* Takes over a finished listing. NULL if memory runs out. */
struct order *order_new(struct listing *listing);
void order_free(struct order *order);

/* The job has used this entry for the first time. */
void order_visit(struct order *order, const char *entry);

/* Whether the job goes by name, at any steady step, or as the directory is listed. If it does not,
 * it is taken to shuffle. */
bool order_is_steady(const struct order *order);

/* The likeliest entry that has an extension like those visited and has not been offered yet. In a
 * steady order that is one of the next `window`. NULL if there is none. */
const char *order_offer(struct order *order, uint32_t window);

/* Offers every entry again, those that were visited too. */
void order_start_over(struct order *order);

/* Whether the job shuffles, and has been offered all up to the end of the directory. */
bool order_is_exhausted(const struct order *order);

/* For a directory that is too large to be listed whole: whether another stretch of it would serve
 * better than this one. If so, it sets the range of `request`, and may change the anchor, which
 * must be an entry that was visited lately. */
bool order_wants_stretch(const struct order *order, struct listing_request *request);
