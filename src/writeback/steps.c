#include "writeback/steps.h"

#include "writeback/order.h"

enum { LANES = 64 };

struct planner {
    uint32_t step;
    uint64_t likeness;      /* that all items of the step have, or 0 if they differ */
    struct step_item *only; /* the step's root, if it has just one */
};

/* A stretch of the queue in which each process's changes are apart from the others'. */
struct stretch {
    struct planner start;
    size_t count;
    struct lane {
        struct origin origin;
        struct planner planner;
    } lanes[LANES];
};

/* The topmost of an item and those above it that no earlier step has shown. */
static struct step_item *top_of(const struct planner *planner, struct step_item *item)
{
    while (item->parent && (!item->parent->root || item->parent->root->step == planner->step))
        item = item->parent;
    return item;
}

/* The step that shows the directories above an item, as far as they have one yet. */
static uint32_t step_above(const struct step_item *item)
{
    const struct step_item *dir = item->parent;
    while (dir && !dir->root)
        dir = dir->parent;
    return dir ? dir->root->step : 0;
}

static void place(struct planner *planner, struct step_item *item)
{
    uint64_t likeness = item->change->likeness;
    struct step_item *top = top_of(planner, item);
    uint32_t earliest = step_above(item);
    bool joins_only = planner->only && top == planner->only;
    if (!planner->step || planner->step < earliest || item->repeats_path ||
        (likeness != planner->likeness && !joins_only)) {
        planner->step = (uint32_t)max_u64(planner->step + 1, earliest);
        planner->likeness = likeness;
        planner->only = top = top_of(planner, item);
    } else if (!joins_only) {
        planner->only = NULL;
    }
    planner->likeness = likeness == planner->likeness ? likeness : 0;
    top->step = planner->step;
    for (; item != top; item = item->parent)
        item->root = top;
    top->root = top;
}

/* What follows comes after the last step of every lane. */
static void end_stretch(struct stretch *stretch)
{
    struct planner *last = &stretch->start;
    for (size_t i = 0; i < stretch->count; i++) {
        const struct planner *planner = &stretch->lanes[i].planner;
        if (!i || planner->step > last->step) {
            *last = *planner;
        } else if (planner->step == last->step) {
            last->likeness = planner->likeness == last->likeness ? last->likeness : 0;
            last->only = planner->only == last->only ? last->only : NULL;
        }
    }
    stretch->count = 0;
}

/* The planner of the lane that a change joins, which may be the first of a new stretch. */
static struct planner *planner_for(struct stretch *stretch, const struct pending *change)
{
    const struct origin own = origin_of(change);
    size_t at = 0;
    while (at < stretch->count && stretch->lanes[at].origin.process != own.process)
        at++;
    struct origin joined = at < stretch->count ? origins_join(stretch->lanes[at].origin, own) : own;
    bool fits = at < LANES;
    for (size_t i = 0; fits && i < stretch->count; i++)
        fits = i == at || origins_are_apart(stretch->lanes[i].origin, joined);
    if (!fits) {
        end_stretch(stretch);
        at = 0;
        joined = own;
    }
    if (at == stretch->count)
        stretch->lanes[stretch->count++].planner = stretch->start;
    stretch->lanes[at].origin = joined;
    return &stretch->lanes[at].planner;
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
    struct stretch stretch = {0};
    link_items(items, count);
    for (size_t i = 0; i < count; i++)
        if (!items[i].has_entries)
            place(planner_for(&stretch, items[i].change), &items[i]);
    for (size_t i = count; i-- > 0;) {
        if (items[i].root != &items[i]) {
            items[i].next = items[i].root->next;
            items[i].root->next = &items[i];
        }
    }
}
