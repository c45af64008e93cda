#include "why/sample_overlap.h"

#include "node/kernel.h"
#include "util/text.h"

#include <stdlib.h>

/* Fewer events than this may be chance. */
enum { LEAST_EVENTS = 3 };

/* A process that has read nothing in so many refreshes gets no results from its children. */
enum { MOST_SILENT_REFRESHES = 8 };

/* The shares of the overlapped time that an owner must have waited, or its threads been idle. The
 * threads of an owner that polls are idle too, for half of its last sleep. */
static const double least_waited = 0.02, least_slack = 0.25, least_sleepers_slack = 0.4;

/* This share of an owner's wakes counts as nearly each. */
static const double nearly_each = 0.75;

static uint64_t pipe_at(pid_t pid, int fd)
{
    static const char prefix[] = "pipe:[";
    char link[64];
    (void)kernel_link(link, sizeof link, "/proc/%d/fd/%d", pid, fd);
    return starts_with(link, prefix) ? strtoull(link + strlen(prefix), NULL, 10) : 0;
}

void overlap_note_pipes(const struct thread_set *set, struct thread *first)
{
    first->input_pipe = pipe_at(first->pid, 0);
    first->output_pipe = pipe_at(first->pid, 1);
    first->consumer = 0;
    const struct thread *parent = threads_find(set, first->parent);
    /* A child that only inherits its parent's output works for that parent. */
    if (!first->output_pipe || (parent && parent->output_pipe == first->output_pipe))
        return;
    for (size_t i = 0; i < set->count && !first->consumer; i++)
        if (set->threads[i]->input_pipe == first->output_pipe)
            first->consumer = set->threads[i]->pid;
}

static struct thread *owner_of(const struct thread_set *set, const struct thread *thread)
{
    pid_t id = thread->tid != thread->pid ? thread->pid
               : thread->consumer         ? thread->consumer
                                          : thread->parent;
    return id && id != thread->tid ? threads_find(set, id) : NULL;
}

static bool waits_for_storage(const struct thread *thread)
{
    return thread->activity <= ACT_FAULT;
}

static bool is_active(const struct thread *thread)
{
    return waits_for_storage(thread) || thread->activity == ACT_COMPUTE;
}

static bool is_asleep(const struct thread *thread)
{
    return thread->activity == ACT_OTHER && thread->idleness == IDLE_ALONE;
}

static bool mostly_sleeps(const struct overlap *overlap)
{
    return overlap->asleep > overlap->busy;
}

/* Whether the owner is going on with something of its own. For the sake of another process it may
 * have left that to one of its threads, as PyTorch does with the backward pass. */
static bool goes_on(const struct thread *owner, const struct thread *thread)
{
    bool is_other_process = owner->pid != thread->pid;
    if (is_asleep(owner))
        return !is_other_process || owner->refreshes_since_read < MOST_SILENT_REFRESHES;
    return is_active(owner) || (is_other_process && owner->activity == ACT_OTHER &&
                                owner->idleness == IDLE_PARKED && owner->owned.computes);
}

/* While the owner waits for storage itself, the instant is that wait's alone. Otherwise equal
 * workers, of which the owner is one, would seem to wait less than they do. */
static void sample_owned(struct thread *owner, struct thread *thread, double seconds)
{
    struct overlap *overlap = &owner->overlap;
    owner->owned.idled += thread->was_slack;
    owner->owned.released += thread->was_slack && thread->has_run;
    overlap->strays += thread->was_slack && thread->has_run && !owner->has_run;
    bool is_left_alone = goes_on(owner, thread);
    thread->was_slack =
        is_left_alone && !is_active(thread) && !is_asleep(thread) && !thread->owned.active;
    thread->is_overlapped = is_left_alone && (waits_for_storage(thread) ||
                                              (waits_for_storage(owner) && is_active(thread)));
    owner->owned.slack += thread->was_slack;
    if (!waits_for_storage(thread))
        return;
    if (is_left_alone)
        *(is_asleep(owner) ? &overlap->asleep : &overlap->busy) += seconds;
    else if (!is_asleep(owner))
        owner->owned.waiting++;
}

static void sample_owner(struct thread *owner, size_t active, double seconds)
{
    struct overlap *overlap = &owner->overlap;
    overlap->waited += owner->owned.waiting * seconds;
    overlap->waits += owner->owned.waiting && (!owner->was_awaiting || owner->has_run);
    owner->was_awaiting = owner->owned.waiting;
    if (overlap->asleep + overlap->busy <= 0)
        return;
    bool is_alone = active == (size_t)is_active(owner) && !owner->owned.asleep;
    bool has_woken = is_asleep(owner) && owner->has_run;
    overlap->wakes += has_woken;
    overlap->chances += owner->has_run && owner->owned.idled;
    overlap->releases += owner->has_run && owner->owned.released;
    overlap->repeats += owner->has_run && owner->owned.released && overlap->has_released;
    if (owner->has_run)
        overlap->has_released = owner->owned.released;
    overlap->lone_wakes = is_alone ? overlap->lone_wakes + has_woken : 0;
    if (mostly_sleeps(overlap))
        overlap->slack += is_asleep(owner) * owner->owned.slack * seconds;
    else if (is_active(owner))
        overlap->slack += (owner->owned.slack ? owner->owned.slack : is_alone) * seconds;
}

void overlap_sample(const struct thread_set *set, double seconds)
{
    size_t active = 0;
    for (size_t i = 0; i < set->count; i++) {
        set->threads[i]->owned = (struct owned_threads){0};
        set->threads[i]->is_overlapped = false;
    }
    for (size_t i = 0; i < set->count; i++) {
        const struct thread *thread = set->threads[i];
        struct thread *owner = owner_of(set, thread);
        active += is_active(thread);
        if (!owner)
            continue;
        owner->owned.active += is_active(thread);
        owner->owned.asleep += thread->has_waited && is_asleep(thread);
        owner->owned.computes |= owner->pid == thread->pid && thread->activity == ACT_COMPUTE;
    }
    for (size_t i = 0; i < set->count; i++) {
        struct thread *owner = set->threads[i]->has_waited ? owner_of(set, set->threads[i]) : NULL;
        if (owner)
            sample_owned(owner, set->threads[i], seconds);
    }
    for (size_t i = 0; i < set->count; i++)
        sample_owner(set->threads[i], active, seconds);
}

static bool blocks(const struct overlap *overlap)
{
    return overlap->waited >= (overlap->asleep + overlap->busy) * least_waited &&
           (!mostly_sleeps(overlap) ||
            (overlap->waits >= LEAST_EVENTS && overlap->waits >= overlap->wakes / 2));
}

/* An owner that polls seldom hands out work at two wakes in a row. Sparse samples miss most of
 * those too, so the releases are also held against the wakes at which it was seen to have the
 * chance. */
static bool sets_pace(const struct overlap *overlap)
{
    double all = overlap->asleep + overlap->busy;
    if (overlap->strays > overlap->releases / 4 + 1)
        return false;
    if (!mostly_sleeps(overlap))
        return overlap->releases >= LEAST_EVENTS || overlap->slack >= all * least_slack;
    if (overlap->lone_wakes > LEAST_EVENTS && overlap->lone_wakes >= overlap->wakes / 5)
        return true;
    bool repeats =
        overlap->repeats > overlap->releases / 2 && overlap->repeats > overlap->wakes / 8;
    bool takes_chances = (double)overlap->releases >= (double)overlap->chances * nearly_each &&
                         overlap->slack >= all * least_sleepers_slack;
    return overlap->releases >= LEAST_EVENTS && (repeats || takes_chances);
}

void overlap_judge(const struct thread *owner, struct overlap_verdict *verdict)
{
    double all = owner->overlap.asleep + owner->overlap.busy;
    verdict->all += all;
    verdict->harmless += blocks(&owner->overlap) || sets_pace(&owner->overlap) ? all : 0;
}
