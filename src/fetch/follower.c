#include "fetch/follower.h"

#include "board/board.h"

enum { AHEAD = 96, SLACK = 8 }; /* what is done ahead lasts for only a second or a few */

/* The window grows while each wait lies in it or just beyond. A job that jumps about earns none,
 * and one that looks back a little loses none. */
void follower_waited(struct follower *follower, uint32_t place)
{
    if (place > follower->position && place <= follower->position + follower->window + SLACK)
        follower->window = (uint32_t)min_u64(AHEAD, 2 * (follower->window + SLACK));
    else if (place <= SLACK)
        follower->window = AHEAD;
    else if (place <= follower->position && place + follower->window > follower->position)
        return;
    else
        follower->window = 0;
    follower->position = place;
    follower->taken = 0;
}

uint32_t follower_take(struct follower *follower, uint32_t count)
{
    return follower->taken < follower->window && follower->position + follower->taken < count
               ? follower->position + ++follower->taken
               : 0;
}
