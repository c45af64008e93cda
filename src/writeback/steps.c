#include "writeback/steps.h"

struct planner {
    uint32_t step;
    uint64_t likeness;      /* that all items of the step have, or 0 if they differ */
    struct step_item *only; /* the step's root, if it has just one */
};

/* The topmost of an item and those above it that no earlier step has shown. */
static struct step_item *top_of(const struct planner *planner, struct step_item *item)
{
    while (item->parent && (!item->parent->root || item->parent->root->step == planner->step))
        item = item->parent;
    return item;
}

static void place(struct planner *planner, struct step_item *item)
{
    uint64_t likeness = item->change->likeness;
    struct step_item *top = top_of(planner, item);
    if (!planner->step || item->repeats_path ||
        (likeness != planner->likeness && top != planner->only)) {
        planner->step++;
        planner->likeness = likeness;
        planner->only = top = top_of(planner, item);
    }
    planner->likeness = likeness == planner->likeness ? likeness : 0;
    planner->only = top == planner->only ? top : NULL;
    top->step = planner->step;
    for (; item != top; item = item->parent)
        item->root = top;
    top->root = top;
}

/* It leaves the paths as it found them. */
static void link_items(struct step_item *items, size_t count)
{
    for (struct step_item *item = items; item < items + count; item++) {
        struct pending_path *path = item->change->path, *dir = item->change->dir;
        item->repeats_path = path->item;
        item->parent = dir->item;
        item->rank = dir->items++;
        if (item->parent) {
            item->parent->has_entries = true;
            item->depth = item->parent->depth + 1;
        }
        path->item = item;
    }
    for (struct step_item *item = items; item < items + count; item++) {
        item->change->path->item = NULL;
        item->change->dir->items = 0;
    }
}

void steps_plan(struct step_item *items, size_t count)
{
    struct planner planner = {0};
    link_items(items, count);
    for (size_t i = 0; i < count; i++)
        if (!items[i].has_entries)
            place(&planner, &items[i]);
    for (size_t i = count; i-- > 0;) {
        if (items[i].root != &items[i]) {
            items[i].next = items[i].root->next;
            items[i].root->next = &items[i];
        }
    }
}
