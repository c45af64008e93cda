#include "prefetch/libraries.h"

#include <argz.h>
#include <stdlib.h>

enum {
    MOST_NEEDS = 256 * KIB,
    /* The loader may find another of that name first. A larger one gains little from a head start.
     */
    LARGEST_GUESS = 4 * MIB,
};

void libraries_add(struct libraries *libraries, handle_t name)
{
    if (libraries->count < LIBRARIES_WAITING)
        libraries->waiting[libraries->count++] = name;
}

bool libraries_next_task(struct libraries *libraries, struct task *task)
{
    if (!libraries->count)
        return false;
    *task = (struct task){
        .kind = TASK_NEEDS, .name = libraries->waiting[--libraries->count], .is_guess = true};
    return true;
}

void libraries_add_needs(struct libraries *libraries, struct path_list needs)
{
    if (libraries->needs.size + needs.size <= MOST_NEEDS)
        (void)argz_append(&libraries->needs.paths, &libraries->needs.size, needs.paths, needs.size);
    free(needs.paths);
}

bool libraries_guess(struct libraries *libraries, struct guess *guess)
{
    struct path_list *needs = &libraries->needs;
    if (!needs->size)
        return false;
    *guess = (struct guess){.extent = EXTENT_WHOLE, .max_size = LARGEST_GUESS};
    memcpy(guess->path, needs->paths, strlen(needs->paths) + 1);
    argz_delete(&needs->paths, &needs->size, needs->paths);
    return true;
}

void libraries_free(struct libraries *libraries)
{
    free(libraries->needs.paths);
}
