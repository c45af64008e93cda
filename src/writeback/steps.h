/* The order in which a backlog's sealed changes appear on the storage. It does no I/O.
 *
 * Any file may tell a reader that earlier ones are complete, so changes appear in the order of the
 * queue. One rename at a time would be slow, so the queue is cut into steps, in three ways:
 *
 * - A new directory is filled under a temporary name, and one rename shows it with all that it got
 *   before anything outside it was changed.
 * - Changes that follow each other and have the same `likeness` keep their order only within a
 *   directory.
 * - Processes whose changes are apart (order.h) go through their steps side by side. */
#pragma once

#include "writeback/backlog.h"

/* A change's part in a delivery. A directory's item comes before those of its entries. */
struct step_item {
    struct pending *change;
    struct open_file *open; /* of a file that is still being written, or NULL */
    int access;             /* its writer's, or 0 */
    bool may_be_lock; /* so it is written under its own name, which keeps the inode that is there */
    struct step_item *parent; /* that of the directory above, if it has one */
    struct step_item *root;   /* whose rename shows it; maybe itself */
    struct step_item *next;   /* with the same root */
    uint32_t step;            /* of a root, from 1 */
    uint32_t depth;           /* how many items are above it */
    uint32_t rank;            /* how many before it are in the same directory */
    bool has_entries, repeats_path;

    /* delivery.c writes the rest, in one thread at a time. */
    char *staged; /* its path while it is being written */
    bool has_arrived;
    int error;
    int written; /* a descriptor for the job's writer, or -1 */
};

/* Fills in items of which only the first four fields are set, and which are in the order of the
 * queue. */
void steps_plan(struct step_item *items, size_t count);
