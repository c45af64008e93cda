/* Decides which directories get a saved listing, and when the helper looks for one.
 *
 * What the job lists is saved from its own draft, and costs no request. The helper lists a
 * directory itself once the job has looked there in vain a few times, and reads more of a large one
 * the more often that happens. The tasks on one name run one at a time, in order. */
#pragma once

#include "prefetch/tracker.h"
#include "shm/events.h"

enum { DIR_TASKS = 1024 };

/* Starts as all zeros. A task that finds it full is dropped. */
struct dir_queue {
    struct dir_task {
        handle_t name;
        uint32_t length;
        uint64_t offset;
        enum task_kind kind;
        bool is_guess;
    } tasks[DIR_TASKS];
    uint32_t first, count;
};

/* Takes in an EVENT_LIST, an EVENT_DRAFT or an EVENT_MISSING on this directory. */
void dirs_event(struct dir_queue *queue, struct tracked_file *dir, const struct event *event);

/* Whether there is a task whose directory is not being checked. If so, it is in `task`. */
bool dirs_next(struct dir_queue *queue, struct tracker *tracker, struct task *task);

/* Asks for the entries of a directory, once the tasks before that are done. */
void dirs_want_entries(struct dir_queue *queue, handle_t dir, bool is_guess);

/* Queues the task that saves a draft. That of a small file must wait its turn in the same way. */
void dirs_add_draft(struct dir_queue *queue, const struct event *draft);
