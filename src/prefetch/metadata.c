#include "prefetch/metadata.h"

enum { CODE_READ = 16 * MIB }; /* of a larger library, little is used */

uint16_t metadata_prefetch_add(struct metadata_prefetch *metadata_prefetch,
                               struct metadata_prefetch_step step)
{
    if (metadata_prefetch->count == METADATA_PREFETCH_LENGTH)
        return 0;
    metadata_prefetch->steps[metadata_prefetch->count++] = step;
    return (uint16_t)metadata_prefetch->count;
}

bool metadata_prefetch_take(struct metadata_prefetch *metadata_prefetch, struct task *task)
{
    uint32_t place;
    while ((place = lookahead_take(&metadata_prefetch->lookahead, metadata_prefetch->count)) &&
           metadata_prefetch->steps[place - 1].is_gone)
        continue;
    if (!place)
        return false;
    struct metadata_prefetch_step *step = &metadata_prefetch->steps[place - 1];
    *task = (struct task){.kind = TASK_TOUCH,
                          .name = step->name,
                          .guess = true,
                          .length = step->is_cold ? CODE_READ : 0};
    step->is_cold = false;
    return true;
}
