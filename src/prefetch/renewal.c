#include "prefetch/renewal.h"

#include "sys/numbers.h"

#include <stdbool.h>

enum {
    AHEAD = 96, /* what is renewed lasts for only a few seconds */
    SLACK = 8,
    MOST_STRAYS = 3,
};

static uint32_t window_of(const struct renewal *renewal)
{
    uint32_t now = renewal->streak;
    uint32_t last = renewal->last_streak;
    return (uint32_t)min_u64(AHEAD, now <= last ? last - now : (now - last) / 2);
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
    if (renewal->streak++ == 0 || renewal->taken < place)
        renewal->taken = place;
    renewal->position = place;
}

uint32_t renewal_take(struct renewal *renewal, uint32_t count)
{
    uint64_t end = min_u64(count, (uint64_t)renewal->position + window_of(renewal));
    return renewal->streak && renewal->taken < end ? ++renewal->taken : 0;
}
