#include "prefetch/dirs.h"

enum {
    /* A request brings a hundred entries or more, so a listing of this many bytes for each lookup
     * that has failed costs a few times what those did. It then ends all further ones. */
    BYTES_PER_MISS = 32 * KIB,
    FIRST_MISSES = 2,
    LOOKED_AT = 16, /* tasks, for one that may start */
};

static struct dir_task *task_at(struct dir_queue *queue, uint32_t place)
{
    return &queue->tasks[(queue->first + place) % DIR_TASKS];
}

static void add(struct dir_queue *queue, struct dir_task task)
{
    if (queue->count < DIR_TASKS)
        *task_at(queue, queue->count++) = task;
}

/* The first miss only looks for a saved listing. A listing that turns out too long is tried again
 * once the misses have doubled. */
static void on_miss(struct dir_queue *queue, struct tracked_file *dir)
{
    uint32_t misses = dir->misses = (uint16_t)min_u64(dir->misses + 1U, UINT16_MAX);
    dir->marks.listed |= misses >= FIRST_MISSES;
    if (!(misses & (misses - 1)))
        add(queue,
            (struct dir_task){.kind = TASK_DIR,
                              .name = dir->name,
                              .length = misses < FIRST_MISSES ? 0 : misses * BYTES_PER_MISS});
}

void dirs_event(struct dir_queue *queue, struct tracked_file *dir, const struct event *event)
{
    if (event->kind == EVENT_DRAFT)
        dirs_add_draft(queue, event);
    else if (event->kind == EVENT_LIST && event->flags & EVENT_MISS)
        add(queue, (struct dir_task){.kind = TASK_DIR, .name = dir->name});
    else if (event->flags & EVENT_MISS)
        on_miss(queue, dir);
    dir->marks.listed |= event->kind == EVENT_DRAFT || !(event->flags & EVENT_MISS);
}

bool dirs_next(struct dir_queue *queue, struct tracker *tracker, struct task *task)
{
    for (uint32_t place = 0; place < min_u64(queue->count, LOOKED_AT); place++) {
        struct dir_task next = *task_at(queue, place);
        struct tracked_file *dir = tracker_get(tracker, next.name);
        if (dir->checking)
            continue;
        for (; place; place--)
            *task_at(queue, place) = *task_at(queue, place - 1);
        queue->first++;
        queue->count--;
        dir->checking = true;
        *task = (struct task){.kind = next.kind,
                              .is_guess = next.is_guess,
                              .name = next.name,
                              .offset = next.offset,
                              .length = next.length};
        return true;
    }
    return false;
}

void dirs_want_entries(struct dir_queue *queue, handle_t dir, bool is_guess)
{
    add(queue, (struct dir_task){.kind = TASK_ENTRIES, .name = dir, .is_guess = is_guess});
}

void dirs_add_draft(struct dir_queue *queue, const struct event *draft)
{
    add(queue, (struct dir_task){draft->name, draft->length, draft->offset,
                                 draft->flags & EVENT_OF_DIR ? TASK_DRAFT : TASK_CHECK, false});
}
