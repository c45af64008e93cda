#include "prefetch/lookahead.h"

#include "shm/shm.h"

enum { AHEAD = 96, SLACK = 8 }; /* what is done ahead lasts for only a second or a few */

/* The window grows while each wait lies in it or just beyond. A job that jumps about earns none,
 * and one that looks back a little loses none. */
void lookahead_waited(struct lookahead *lookahead, uint32_t place)
{
    uint32_t from = lookahead->position;
    if (place > from && place <= from + lookahead->window + SLACK) {
        lookahead->window = (uint32_t)min_u64(AHEAD, 2 * (lookahead->window + SLACK));
        lookahead->taken -= (uint32_t)min_u64(lookahead->taken, place - from);
    } else if (place <= SLACK && (from > SLACK || !lookahead->window)) {
        *lookahead = (struct lookahead){.window = AHEAD};
    } else if (place <= from && place + lookahead->window > from) {
        return;
    } else {
        *lookahead = (struct lookahead){0};
    }
    lookahead->position = place;
}

uint32_t lookahead_take(struct lookahead *lookahead, uint32_t count)
{
    return lookahead->taken < lookahead->window && lookahead->position + lookahead->taken < count
               ? lookahead->position + ++lookahead->taken
               : 0;
}
