#include "prefetch/order.h"

#include "sys/numbers.h"
#include "sys/path.h"

#include <stdlib.h>

enum {
    MAX_EXTENSIONS = 4,
    NEAR_MAX = 16, /* workers that share out a list reach its entries a little out of order */
    VOTE = 64,     /* what one visit adds to a score, which loses a quarter at each visit */
    FEW_VISITS = 3,
};

/* How well the visits follow one way of ordering the entries. */
struct trend {
    int64_t position, last_step, stride;
    uint32_t score;
    uint32_t streak; /* the visits since the last jump */
    uint32_t last_streak;
    bool streaks_repeat; /* the last two were equally long, as the planes of two images are */
};

struct order {
    struct listing *listing;
    uint32_t visits;
    uint32_t outside_score; /* of visits to entries that the listing lacks */
    struct trend by_name, by_listing;
    uint32_t ahead, sweep; /* how far offers have got, in a steady and in a shuffled order */
    const char *extensions[MAX_EXTENSIONS]; /* the last few that were visited */
    uint32_t extensions_seen;
    bool offered[]; /* by rank */
};

struct order *order_new(struct listing *listing)
{
    struct order *order = calloc(1, sizeof *order + listing->count);
    if (order)
        order->listing = listing;
    else
        listing_free(listing);
    return order;
}

void order_free(struct order *order)
{
    if (order)
        listing_free(order->listing);
    free(order);
}

static bool has_known_extension(const struct order *order, const char *name)
{
    for (size_t i = 0; i < MAX_EXTENSIONS; i++)
        if (order->extensions[i] && strcmp(order->extensions[i], extension_of(name)) == 0)
            return true;
    return false;
}

static uint32_t vote(uint32_t score, bool agrees)
{
    return score * 3 / 4 + (agrees ? VOTE : 0);
}

static void follow(struct trend *trend, int64_t position, int64_t near, bool first)
{
    int64_t step = position - trend->position;
    bool repeats = step == trend->last_step && step != 0;
    bool agrees = repeats || llabs(step) <= near;
    if (!first) {
        trend->score = vote(trend->score, agrees);
        trend->last_step = step;
    }
    if (!first && !agrees) {
        trend->streaks_repeat = trend->streak == trend->last_streak;
        trend->last_streak = trend->streak;
        trend->streak = 0;
    }
    trend->streak++;
    /* The first step is all there is to go by. Later ones back are mostly workers out of turn. */
    trend->stride = repeats ? step : !first && agrees && step < 0 && trend->streak == 2 ? -1 : 1;
    trend->position = position;
}

void order_visit(struct order *order, const char *entry)
{
    const struct listing *listing = order->listing;
    int place = listing_find(listing, entry);
    order->outside_score = vote(order->outside_score, place < 0);
    if (place < 0)
        return;
    uint32_t rank = listing->sorted[place];
    if (!has_known_extension(order, entry)) {
        order->extensions[order->extensions_seen++ % MAX_EXTENSIONS] =
            extension_of(listing_name(listing, rank));
        order->sweep = 0;
    }
    int64_t near = 1 + (int64_t)min_u64(NEAR_MAX, listing->count / (4 * NEAR_MAX));
    follow(&order->by_name, place, near, !order->visits);
    follow(&order->by_listing, rank, near, !order->visits);
    order->offered[rank] = true;
    order->visits++;
    order->ahead = 0;
}

bool order_is_steady(const struct order *order)
{
    uint32_t needed = order->visits > FEW_VISITS ? 2 * VOTE : VOTE;
    return order->by_name.score >= needed || order->by_listing.score >= needed;
}

static const struct trend *best_trend(const struct order *order)
{
    return order->by_listing.score > order->by_name.score ? &order->by_listing : &order->by_name;
}

static const char *offer(struct order *order, uint32_t rank)
{
    const char *name = listing_name(order->listing, rank);
    if (order->offered[rank] || !has_known_extension(order, name))
        return NULL;
    order->offered[rank] = true;
    return name;
}

const char *order_offer(struct order *order, uint32_t window)
{
    const struct listing *listing = order->listing;
    const char *name = NULL;
    if (!order_is_steady(order)) {
        /* Few visits to a stretch are no sign of shuffling, as most may lie outside it. */
        if (order->visits <= FEW_VISITS &&
            (listing->is_full || listing->request.range != LIST_FROM_START))
            return NULL;
        while (!name && order->sweep < listing->count)
            name = offer(order, listing->sorted[order->sweep++]);
        return name;
    }
    const struct trend *trend = best_trend(order);
    if (trend->streaks_repeat && trend->streak <= trend->last_streak)
        window = (uint32_t)min_u64(window, trend->last_streak - trend->streak);
    while (!name && order->ahead < window) {
        int64_t at = trend->position + trend->stride * ++order->ahead;
        if (at >= 0 && at < listing->count)
            name = offer(order, trend == &order->by_name ? listing->sorted[at] : (uint32_t)at);
    }
    return name;
}

void order_start_over(struct order *order)
{
    memset(order->offered, 0, order->listing->count);
    order->ahead = order->sweep = 0;
}

static bool is_swept(const struct order *order)
{
    return order->visits > FEW_VISITS && !order_is_steady(order) &&
           order->sweep == order->listing->count;
}

bool order_is_exhausted(const struct order *order)
{
    return is_swept(order) && !order->listing->has_more;
}

/* A steady job gets the next stretch while an eighth of this one is still ahead of it, so that the
 * guesses go on while the directory is read. One whose order is not known yet gets a stretch by
 * name, in which either order shows. A shuffling one gets the stretches in turn. */
bool order_wants_stretch(const struct order *order, struct listing_request *request)
{
    const struct listing *listing = order->listing;
    if (order->visits > FEW_VISITS && !order_is_steady(order)) {
        request->range = LIST_FROM_ANCHOR;
        request->anchor = listing_name(listing, listing->count - 1);
        return is_swept(order) && listing->has_more;
    }
    const struct trend *trend = best_trend(order);
    int64_t left = trend->stride < 0 ? trend->position : listing->count - trend->position;
    request->range = trend == &order->by_listing ? LIST_FROM_ANCHOR
                     : trend->stride < 0         ? LIST_NAMES_DOWN
                                                 : LIST_NAMES_UP;
    return order->outside_score >= 2 * VOTE || (listing->has_more && left < listing->count / 8);
}
