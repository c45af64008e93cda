#include "prefetch/renewal.h"

#include "sys/numbers.h"

#include <stdbool.h>

enum {
    AHEAD = 96, /* what is renewed lasts for only a few seconds */
    SLACK = 8,
    MOST_STRAYS = 3,
    NAMES_PER_STEP = 4, /* that the job passes, for the lead to regain one of those it has lost */
};

static uint32_t window_of(const struct renewal *renewal)
{
    uint32_t now = renewal->streak;
    uint32_t last = renewal->last_streak;
    return (uint32_t)min_u64(AHEAD, now <= last ? last - now : (now - last) / 2);
}

static uint32_t lead_of(const struct renewal *renewal)
{
    return (uint32_t)min_u64(window_of(renewal),
                             (AHEAD * NAMES_PER_STEP - renewal->held_back) / NAMES_PER_STEP);
}

void renewal_ran_out(struct renewal *renewal, uint32_t place)
{
    if (place <= renewal->position || place > renewal->taken)
        return;
    renewal->held_back = (AHEAD - lead_of(renewal) / 2) * NAMES_PER_STEP;
    renewal->taken = place;
}

void renewal_interrupt(struct renewal *renewal)
{
    if (renewal->streak)
        renewal->last_streak = renewal->streak;
    renewal->streak = 0;
}

/* Workers that share out a list reach its entries a little out of order. A job that goes through a
 * tree a second time may take each parent after its children, and so stray for a few names. */
void renewal_reached(struct renewal *renewal, uint32_t place)
{
    uint32_t reach = window_of(renewal) + SLACK;
    bool is_near = place + reach > renewal->position && place <= renewal->position + reach;
    renewal->strays = is_near ? 0 : renewal->strays + (place != renewal->last);
    renewal->last = place;
    if (!is_near && renewal->streak > SLACK && renewal->strays <= MOST_STRAYS)
        return;
    if (renewal->streak && is_near && place <= renewal->position)
        return;
    if (!is_near)
        renewal_interrupt(renewal);
    if (!renewal->streak || renewal->taken < place)
        renewal->taken = place;
    /* The job tells of no lookup that the cache serves, so it may have passed many at once. */
    uint32_t passed = renewal->streak ? place - renewal->position : 1;
    renewal->streak += passed;
    renewal->held_back -= (uint32_t)min_u64(renewal->held_back, passed);
    renewal->position = place;
}

uint32_t renewal_take(struct renewal *renewal, uint32_t count)
{
    uint64_t end = min_u64(count, (uint64_t)renewal->position + lead_of(renewal));
    return renewal->streak && renewal->taken < end ? ++renewal->taken : 0;
}
