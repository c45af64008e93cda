/* The threads of a job: those of one process and of all that descend from it. */
#pragma once

#include "why/thread.h"

enum { TREE_STRANGERS = 3 };

struct tree {
    pid_t root;
    pid_t reaper;                    /* this process if it adopts the job's orphans, or 0 */
    pid_t strangers[TREE_STRANGERS]; /* its children that are not the job's */

    struct thread **threads; /* by id */
    size_t count, capacity;
    uint64_t processes; /* that were ever seen */
    pid_t probed;
};

/* Finds what has started since the last call, at a cost that does not grow with the node. It can
 * miss some. */
void tree_catch_up(struct tree *tree);

/* Finds all, by going through every process of the node. If `count_waiters`, it returns how many
 * of the others are waiting for network storage. */
unsigned tree_search(struct tree *tree, bool count_waiters);

/* Forgets the threads that are marked as gone. */
void tree_prune(struct tree *tree);

/* For a thread that has ended: reaps it if it is an orphan that this process has adopted. */
void tree_bury(const struct tree *tree, const struct thread *thread);

struct thread *tree_find(const struct tree *tree, pid_t tid);
void tree_clear(struct tree *tree);
