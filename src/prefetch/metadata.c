#include "prefetch/metadata.h"

enum {
    CODE_READ = 16 * MIB, /* of a larger library, little is used */
    MAX_WINDOW = 96,      /* the client keeps its answers for only a second or a few */
    SLACK = 8,            /* steps that the job may leave out */
};

/* The cell of the hash table that holds a name's place, or the empty one that would. */
static uint16_t *place_of(struct metadata_prefetch *prefetch, handle_t name)
{
    for (uint64_t cell = hash_mix(0, name);; cell++) {
        uint16_t *place = &prefetch->places[cell % (2 * METADATA_STEPS)];
        if (!*place || prefetch->steps[*place - 1].name == name)
            return place;
    }
}

bool metadata_add(struct metadata_prefetch *prefetch, struct metadata_step step)
{
    uint16_t *place = place_of(prefetch, step.name);
    if (!step.name || *place || prefetch->count == METADATA_STEPS)
        return false;
    prefetch->steps[prefetch->count++] = step;
    *place = (uint16_t)prefetch->count;
    return true;
}

/* The window grows while each wait lies in it or just beyond. A job that jumps about earns none,
 * and one that looks back a little loses none. One that starts over gets all of it at once. */
static void move_to(struct metadata_window *ahead, uint32_t place)
{
    uint32_t from = ahead->position;
    if (place > from && place <= from + ahead->window + SLACK) {
        ahead->window = (uint32_t)min_u64(MAX_WINDOW, 2 * (ahead->window + SLACK));
        ahead->taken -= (uint32_t)min_u64(ahead->taken, place - from);
    } else if (place <= SLACK && (from > SLACK || !ahead->window)) {
        *ahead = (struct metadata_window){.window = MAX_WINDOW};
    } else if (place <= from && place + ahead->window > from) {
        return;
    } else {
        *ahead = (struct metadata_window){0};
    }
    ahead->position = place;
}

void metadata_start(struct metadata_prefetch *prefetch)
{
    move_to(&prefetch->ahead, 0);
}

void metadata_waited(struct metadata_prefetch *prefetch, handle_t name)
{
    uint32_t place = *place_of(prefetch, name);
    if (place)
        move_to(&prefetch->ahead, place);
    else
        (void)metadata_add(prefetch, (struct metadata_step){.name = name});
}

bool metadata_next(struct metadata_prefetch *prefetch, struct task *task)
{
    struct metadata_window *ahead = &prefetch->ahead;
    while (ahead->taken < ahead->window && ahead->position + ahead->taken < prefetch->count) {
        uint32_t index = ahead->position + ahead->taken++;
        struct metadata_step *step = &prefetch->steps[index];
        if (step->is_gone)
            continue;
        *task = (struct task){.kind = TASK_TOUCH,
                              .name = step->name,
                              .tag = index,
                              .is_guess = true,
                              .length = step->is_cold ? CODE_READ : 0};
        step->is_cold = false;
        return true;
    }
    return false;
}

void metadata_done(struct metadata_prefetch *prefetch, const struct task *task,
                   enum task_result result)
{
    prefetch->steps[task->tag].is_gone = result == TASK_FUTILE;
}
