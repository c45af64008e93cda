#include "fetch/trail.h"

enum { CODE_READ = 16 * MIB }; /* of a larger library, little is used */

uint16_t trail_add(struct trail *trail, struct trail_step step)
{
    if (trail->count == TRAIL_LENGTH)
        return 0;
    trail->steps[trail->count++] = step;
    return (uint16_t)trail->count;
}

bool trail_take(struct trail *trail, struct task *task)
{
    uint32_t place;
    while ((place = follower_take(&trail->follower, trail->count)) &&
           trail->steps[place - 1].is_gone)
        continue;
    if (!place)
        return false;
    struct trail_step *step = &trail->steps[place - 1];
    *task = (struct task){.kind = TASK_TOUCH,
                          .name = step->name,
                          .guess = true,
                          .length = step->is_cold ? CODE_READ : 0};
    step->is_cold = false;
    return true;
}
