#include "fetch/trail.h"

enum {
    AHEAD = 96, /* a client trusts an answer for only a second or so */
    SLACK = 8,
    CODE_READ = 16 * MIB, /* of a larger library, little is used */
};

uint16_t trail_add(struct trail *trail, struct trail_step step)
{
    if (trail->count == TRAIL_LENGTH)
        return 0;
    trail->steps[trail->count++] = step;
    return (uint16_t)trail->count;
}

/* The window grows while each wait lies in it or just beyond. A job that jumps about earns none. */
void trail_waited(struct trail *trail, uint16_t place)
{
    bool goes_on = place > trail->position && place <= trail->position + trail->window + SLACK;
    if (goes_on)
        trail->window = (uint32_t)min_u64(AHEAD, 2 * (trail->window + SLACK));
    else
        trail->window = place <= SLACK ? AHEAD : 0;
    trail->next = goes_on && trail->next > place ? trail->next : place;
    trail->end = (uint32_t)min_u64(trail->count, place + trail->window);
    trail->position = place;
}

bool trail_take(struct trail *trail, struct task *task)
{
    if (trail->next >= trail->end)
        return false;
    struct trail_step *step = &trail->steps[trail->next++];
    *task = (struct task){.kind = TASK_TOUCH,
                          .name = step->name,
                          .guess = true,
                          .length = step->is_cold ? CODE_READ : 0};
    step->is_cold = false;
    return true;
}
