#include "fetch/follower.h"

#include "board/board.h"

enum { AHEAD = 96, SLACK = 8 }; /* what is done ahead lasts for only a second or a few */

/* The window grows while each wait lies in it or just beyond. A job that jumps about earns none,
 * and one that looks back a little loses none. */
void follower_waited(struct follower *follower, uint32_t place)
{
    uint32_t from = follower->position;
    if (place > from && place <= from + follower->window + SLACK) {
        follower->window = (uint32_t)min_u64(AHEAD, 2 * (follower->window + SLACK));
        follower->taken -= (uint32_t)min_u64(follower->taken, place - from);
    } else if (place <= SLACK && (from > SLACK || !follower->window)) {
        *follower = (struct follower){.window = AHEAD};
    } else if (place <= from && place + follower->window > from) {
        return;
    } else {
        *follower = (struct follower){0};
    }
    follower->position = place;
}

uint32_t follower_take(struct follower *follower, uint32_t count)
{
    return follower->taken < follower->window && follower->position + follower->taken < count
               ? follower->position + ++follower->taken
               : 0;
}
