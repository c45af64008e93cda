#include "prefetch/order.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_KINDS = 4,
    NEAR_MAX = 16, /* workers that share out a list reach its entries a little out of order */
    VOTE = 64,
    STEADY = VOTE,
};

struct entry {
    const char *name;
    uint32_t rank; /* in the listing */
    bool offered;
};

/* How well the visits follow one way of ordering. */
struct trend {
    int64_t position, last_step, stride;
    uint32_t score;
};

struct order {
    char *text;
    struct entry *sorted;
    uint32_t *by_rank; /* indexes into `sorted` */
    uint32_t count, visits;
    struct trend by_name, by_listing;
    uint32_t ahead, sweep; /* how far offers have got, in a steady and in a shuffled order */
    const char *kinds[MAX_KINDS];
    uint32_t kinds_seen;
};

/* Numbers compare as numbers, which suits both "2" before "10" and "002" before "010". */
static int compare_entries(const void *a, const void *b)
{
    return strverscmp(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

struct order *order_new(struct listing listing)
{
    struct order *order = calloc(1, sizeof *order);
    if (!order) {
        free(listing.text);
        return NULL;
    }
    order->text = listing.text;
    order->count = listing.count;
    order->sorted = calloc(listing.count + 1, sizeof *order->sorted);
    order->by_rank = calloc(listing.count + 1, sizeof *order->by_rank);
    if (!order->sorted || !order->by_rank) {
        order_free(order);
        return NULL;
    }
    const char *name = listing.text;
    for (uint32_t rank = 0; rank < listing.count; rank++, name += strlen(name) + 1)
        order->sorted[rank] = (struct entry){.name = name, .rank = rank};
    qsort(order->sorted, listing.count, sizeof *order->sorted, compare_entries);
    for (uint32_t index = 0; index < listing.count; index++)
        order->by_rank[order->sorted[index].rank] = index;
    return order;
}

void order_free(struct order *order)
{
    if (!order)
        return;
    free(order->text);
    free(order->sorted);
    free(order->by_rank);
    free(order);
}

uint32_t order_count(const struct order *order)
{
    return order->count;
}

/* The extension, unless that is a number, as in a Zarr chunk's name. */
static const char *kind_of(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && dot[1 + strspn(dot + 1, "0123456789")] ? dot : "";
}

static bool is_known_kind(const struct order *order, const char *name)
{
    for (size_t i = 0; i < MAX_KINDS; i++)
        if (order->kinds[i] && strcmp(order->kinds[i], kind_of(name)) == 0)
            return true;
    return false;
}

static void follow(struct trend *trend, int64_t position, int64_t near, bool first)
{
    int64_t step = position - trend->position;
    bool repeats = step == trend->last_step && step != 0;
    if (!first) {
        trend->score = trend->score * 3 / 4 + (repeats || llabs(step) <= near ? VOTE : 0);
        trend->last_step = step;
    }
    trend->stride = repeats ? step : 1;
    trend->position = position;
}

void order_visit(struct order *order, const char *entry)
{
    struct entry *found = bsearch(&(struct entry){.name = entry}, order->sorted, order->count,
                                  sizeof *order->sorted, compare_entries);
    if (!found)
        return;
    if (!is_known_kind(order, found->name)) {
        order->kinds[order->kinds_seen++ % MAX_KINDS] = kind_of(found->name);
        order->sweep = 0;
    }
    int64_t near = 1 + (int64_t)min_u64(NEAR_MAX, order->count / (4 * NEAR_MAX));
    follow(&order->by_name, found - order->sorted, near, !order->visits);
    follow(&order->by_listing, found->rank, near, !order->visits);
    found->offered = true;
    order->visits++;
    order->ahead = 0;
}

bool order_is_steady(const struct order *order)
{
    uint32_t needed = order->visits > 3 ? 2 * STEADY : STEADY;
    return order->by_name.score >= needed || order->by_listing.score >= needed;
}

static const char *offer(struct order *order, uint32_t index)
{
    struct entry *entry = &order->sorted[index];
    if (entry->offered || !is_known_kind(order, entry->name))
        return NULL;
    entry->offered = true;
    return entry->name;
}

const char *order_offer(struct order *order, uint32_t window)
{
    const char *name = NULL;
    if (!order_is_steady(order)) {
        while (!name && order->sweep < order->count)
            name = offer(order, order->sweep++);
        return name;
    }
    bool listed = order->by_listing.score > order->by_name.score;
    const struct trend *trend = listed ? &order->by_listing : &order->by_name;
    while (!name && order->ahead < window) {
        int64_t position = trend->position + trend->stride * ++order->ahead;
        if (position >= 0 && position < order->count)
            name = offer(order, listed ? order->by_rank[position] : (uint32_t)position);
    }
    return name;
}

void order_start_over(struct order *order)
{
    for (uint32_t index = 0; index < order->count; index++)
        order->sorted[index].offered = false;
    order->ahead = order->sweep = 0;
}
