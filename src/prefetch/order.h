/* The order in which a job goes through one directory, and so which entry it will want next. */
#pragma once

#include "prefetch/policy.h"

struct order;

/* Takes over the listing's text. NULL if memory runs out. */
struct order *order_new(struct listing listing);
void order_free(struct order *order);

uint32_t order_count(const struct order *order);

/* The job has used this entry for the first time. */
void order_visit(struct order *order, const char *entry);

/* Whether it goes by name (at any steady step), or as the directory is listed. If not, it shuffles.
 */
bool order_is_steady(const struct order *order);

/* The likeliest entry that is like those visited and has not been offered yet. In a steady order
 * that is one of the next `window`. NULL if there is none. */
const char *order_offer(struct order *order, uint32_t window);

/* Offers every entry again, those that were visited too. */
void order_start_over(struct order *order);
