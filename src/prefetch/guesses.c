#include "prefetch/guesses.h"

#include "shm/blocks.h"
#include "shm/saved_listing.h"

/* The guesses that may be being checked. A quarter as many may wait for their bytes. */
enum { GUESSES_AHEAD = 48 };

enum guesser { BY_NONE, BY_LIBRARY, BY_HISTORY, BY_WALK, BY_FAR_WALK, BY_SIBLINGS };

void guesses_free(struct guesses *guesses)
{
    siblings_free(guesses->siblings);
    libraries_free(&guesses->libraries);
    walk_free(&guesses->walk);
    history_replay_start(&guesses->replay, NULL, 0, false);
}

static struct file_info info_of(const struct guesses *guesses, handle_t name)
{
    return guesses->index.info_of(guesses->index.context, name);
}

/* What the history foretells is no reason for other guesses, which last time were not used. */
static bool is_foretold(const struct guesses *guesses, const struct tracked_file *file)
{
    return file->marks.in_history && !*guesses->is_full;
}

/* The loader goes by names that it is given, so a library says nothing of the files beside it. */
void guesses_observe(struct guesses *guesses, const struct tracked_file *file, enum dir_event what)
{
    if (!(is_foretold(guesses, file) || file->is_needed_library) || what == SAW_HIT)
        siblings_observe(guesses->siblings, what, file->name, file->size);
}

/* Shows the renewals where the job is. A first pass follows the guesses, if they are good, and a
 * later one follows the first. */
static void note_position(struct guesses *guesses, const struct tracked_file *file)
{
    uint32_t used = file->places[LIST_OF_USES];
    uint32_t guessed = file->places[LIST_OF_GUESSES];
    guesses->opened_lately = guesses->opened_lately << 1 | file->marks.opened;
    if (used)
        renewal_reached(&guesses->renewals[LIST_OF_USES], used);
    if (guessed && (!used || used == tracker_count(guesses->tracker, LIST_OF_USES)))
        renewal_reached(&guesses->renewals[LIST_OF_GUESSES], guessed);
}

/* Whether the history's guess found nothing to fetch, as when the job had yet to write the file. */
static bool came_too_early(const struct guesses *guesses, const struct tracked_file *file)
{
    enum file_state state = info_of(guesses, file->name).state;
    return file->marks.guessed_from_history && !file->checking &&
           (state == STATE_UNCHECKED || state == STATE_UNCACHEABLE);
}

static void note_first_use(struct guesses *guesses, struct tracked_file *file, bool is_dir)
{
    char path[SHORT_PATH_MAX];
    tracker_append(guesses->tracker, LIST_OF_USES, file);
    if (guesses->index.path_of(guesses->index.context, file->name, path) < 0)
        return;
    file->marks.in_history = history_replay_saw_use(&guesses->replay, path, file->size) &&
                             !came_too_early(guesses, file);
    walk_saw_use(&guesses->walk, path, is_dir ? USE_OF_DIR : USE_OF_FILE);
    if (!is_dir)
        guesses_observe(guesses, file, SAW_USE);
    if (file->marks.guessed_far_in_walk)
        walk_hit(&guesses->walk);
    if (file->marks.guessed_as_sibling)
        guesses_observe(guesses, file, SAW_HIT);
}

void guesses_saw_lookup(struct guesses *guesses, struct tracked_file *file, bool is_dir)
{
    if (!is_used(file))
        note_first_use(guesses, file, is_dir);
    if (!is_dir) /* the job may look at each directory on the way to each file */
        note_position(guesses, file);
}

void guesses_saw_load(struct guesses *guesses, struct tracked_file *file, bool is_miss)
{
    file->may_have_needs |=
        (is_miss || file->places[LIST_OF_GUESSES]) && !is_foretold(guesses, file);
    guesses_saw_fetch(guesses, file);
}

void guesses_saw_fetch(struct guesses *guesses, struct tracked_file *file)
{
    if (file->may_have_needs && !file->has_told_needs &&
        info_of(guesses, file->name).state == STATE_WHOLE) {
        file->has_told_needs = true;
        libraries_add(&guesses->libraries, file->name);
    }
}

void guesses_saw_stale(struct guesses *guesses, const struct event *event)
{
    for (size_t list = 0; event->flags & EVENT_AFTER_INPUT && list < NAME_LISTS; list++)
        renewal_interrupt(&guesses->renewals[list]);
    char path[SHORT_PATH_MAX];
    struct tracked_file *file = tracker_get(guesses->tracker, event->name);
    struct file_info info = info_of(guesses, event->name);
    if (info.is_dir)
        return;
    for (size_t list = 0;
         info.needs_renewal && !(event->flags & EVENT_AFTER_INPUT) && list < NAME_LISTS; list++)
        renewal_ran_out(&guesses->renewals[list], file->places[list]);
    note_position(guesses, file);
    guesses->is_revisiting = is_used(file);
    if (!(event->flags & EVENT_AFTER_INPUT) &&
        guesses->index.path_of(guesses->index.context, event->name, path) == 0)
        walk_saw_stale(&guesses->walk, path);
}

void guesses_saw_dir(struct guesses *guesses, struct tracked_file *dir, const struct event *event)
{
    dir->marks.looked_again |= is_used(dir) && !(event->flags & EVENT_MISS);
    if (!is_used(dir))
        note_first_use(guesses, dir, true);
    note_position(guesses, dir);
    dirs_event(guesses->dirs, dir, event);
    if (dir->marks.walked) {
        walk_reached(&guesses->walk, dir->name);
    } else if (dir->marks.listed && *guesses->predicts && !is_foretold(guesses, dir)) {
        dirs_want_entries(guesses->dirs, dir->name, false);
        dir->marks.walked = true;
    }
}

/* Queues the bytes of a guess whose file has been checked. The page cache is not worth filling for
 * a job that picks pieces out of its files. */
static void fetch_guess(struct guesses *guesses, struct tracked_file *file)
{
    struct file_info info = info_of(guesses, file->name);
    if (info.state != STATE_INCOMPLETE || info.is_dir || file->guess_extent == EXTENT_ATTRS ||
        file->guess_extent == EXTENT_PEEK || info.size <= SMALL_FILE || file->fetching_whole ||
        file->is_resident)
        return;
    file->size = info.size;
    file->fetching_whole = file->guess_extent == EXTENT_WHOLE && info.size <= file->guess_max_size;
    uint64_t end = file->fetching_whole ? info.size : BLOCK_SIZE;
    if (file->marks.guessed_from_history)
        history_replay_spend(&guesses->replay, end);
    bool warms = file->guess_is_soon && !lookahead_shape_jumps(guesses->lookahead);
    spans_add(&guesses->ranges,
              (struct span){file->name, warms ? WARM_IF_FULL : WARM_NEVER, 0, end});
}

/* Without this, the file that the job is at would wait behind the guesses of those that follow. */
static void guess_at_open(struct guesses *guesses, struct tracked_file *file, enum file_state state)
{
    if (!*guesses->predicts || *guesses->is_full || file->size <= SMALL_FILE ||
        state == STATE_WHOLE || file->guess_extent == EXTENT_WHOLE ||
        !siblings_guess_whole(guesses->siblings, file->name, file->size))
        return;
    file->marks.guessed_as_sibling = true;
    file->guess_extent = EXTENT_WHOLE;
    file->guess_max_size = file->size;
    if (!file->checking)
        fetch_guess(guesses, file);
}

void guesses_saw_first_open(struct guesses *guesses, struct tracked_file *file,
                            enum file_state state)
{
    char path[SHORT_PATH_MAX];
    guess_at_open(guesses, file, state);
    guesses_observe(guesses, file, SAW_OPEN);
    if (guesses->index.path_of(guesses->index.context, file->name, path) == 0)
        walk_saw_use(&guesses->walk, path, USE_BY_OPEN);
}

static enum guesser ask_guessers(struct guesses *guesses, struct guess *guess,
                                 enum walk_guess *in_walk)
{
    if (libraries_guess(&guesses->libraries, guess))
        return BY_LIBRARY;
    if (history_replay_guess(&guesses->replay, guess))
        return BY_HISTORY;
    *in_walk = *guesses->is_full ? WALK_NONE : walk_guess(&guesses->walk, guesses->index, guess);
    if (*in_walk)
        return *in_walk == WALK_FAR ? BY_FAR_WALK : BY_WALK;
    if (!siblings_guess(guesses->siblings, *guesses->is_full, guess))
        return BY_NONE;
    if (walk_only_looks_at(&guesses->walk, guess->path))
        guess->extent = EXTENT_ATTRS;
    return BY_SIBLINGS;
}

static bool guess_listing(struct guesses *guesses, struct tracked_file *dir, struct file_info info,
                          struct task *task)
{
    if (dir->checking || info.state == STATE_WHOLE)
        return false;
    dir->checking = true;
    guesses->checking++;
    *task = (struct task){
        .kind = TASK_DIR, .name = dir->name, .is_guess = true, .length = SAVED_LISTING_MAX};
    return true;
}

/* A job that looks again at its sources need not be about to open anything again. */
static bool is_of_other_kind(const struct guesses *guesses, handle_t name)
{
    return !guesses->opened_lately && tracker_was_opened(guesses->tracker, name);
}

static void note_guess(struct guesses *guesses, struct tracked_file *file,
                       const struct guess *guess, enum guesser guesser)
{
    if (is_used(file) && guesser == BY_FAR_WALK)
        walk_hit(&guesses->walk);
    else if (is_used(file) && guesser == BY_SIBLINGS)
        guesses_observe(guesses, file, SAW_HIT);
    else if (!is_used(file) && !file->places[LIST_OF_GUESSES])
        tracker_append(guesses->tracker, LIST_OF_GUESSES, file);
    file->marks.guessed_as_sibling |= guesser == BY_SIBLINGS;
    file->marks.guessed_from_history |= guesser == BY_HISTORY;
    file->marks.guessed_far_in_walk |= guesser == BY_FAR_WALK;
    if (guesser != BY_HISTORY && guess->extent == EXTENT_LISTING && !file->marks.walked) {
        file->marks.walked = true;
        dirs_want_entries(guesses->dirs, file->name, true);
    }
    file->guess_extent = (uint8_t)guess->extent;
    file->guess_max_size = guess->max_size;
    file->guess_is_soon = guess->soon;
    file->may_have_needs |= guesser == BY_LIBRARY;
}

/* Returns whether the guess needs a check first, which is then the task. */
static bool take_guess(struct guesses *guesses, const struct guess *guess, enum guesser guesser,
                       struct task *task)
{
    handle_t name = guesses->index.name_for(guesses->index.context, guess->path);
    if (!name)
        return false;
    struct tracked_file *file = tracker_get(guesses->tracker, name);
    struct file_info info = info_of(guesses, name);
    if (guesser == BY_LIBRARY && (is_used(file) || file->may_have_needs))
        return false;
    if (guesser == BY_WALK && info.needs_renewal) {
        if (is_used(file) != guesses->is_revisiting || is_of_other_kind(guesses, name))
            return false;
        guesses->walk.uses += is_used(file); /* no first use will pay for it */
        *task = (struct task){.kind = TASK_RENEW, .name = name, .is_guess = true};
        return true;
    }
    note_guess(guesses, file, guess, guesser);
    if (guess->extent == EXTENT_LISTING)
        return guess_listing(guesses, file, info, task);
    bool attrs_only = guess->extent == EXTENT_ATTRS;
    bool is_for_original = *guesses->is_full ? !attrs_only
                                             : guess->extent == EXTENT_PEEK ||
                                                   (guess->extent == EXTENT_HEAD &&
                                                    lookahead_shape_jumps(guesses->lookahead));
    if (guess->soon && is_for_original && lookahead_offer(guesses->lookahead, name)) {
        file->guess_extent = EXTENT_ATTRS; /* its hints fetch the bytes */
        return false;
    }
    bool needs_open = info.state == STATE_ATTRS_ONLY ||
                      (info.state == STATE_INCOMPLETE && info.size <= SMALL_FILE);
    if (file->checking)
        return false;
    if (info.state != STATE_UNCHECKED && (attrs_only || !needs_open)) {
        fetch_guess(guesses, file);
        return false;
    }
    file->checking = true;
    guesses->checking++;
    *task = (struct task){.kind = TASK_CHECK,
                          .name = name,
                          .is_guess = true,
                          .attrs_only = attrs_only,
                          .peeks = guess->extent == EXTENT_PEEK,
                          .spares_resident = guess->extent == EXTENT_WHOLE &&
                                             guesser != BY_LIBRARY && !*guesses->is_full,
                          .page_cache = guess->soon ? WARM_IF_FULL : WARM_NEVER};
    return true;
}

static bool next_renewal(struct guesses *guesses, enum name_list list, struct task *task)
{
    uint32_t count = tracker_count(guesses->tracker, list);
    for (uint32_t place; (place = renewal_take(&guesses->renewals[list], count));) {
        handle_t name = tracker_name_at(guesses->tracker, list, place);
        if (name && !is_of_other_kind(guesses, name) && info_of(guesses, name).needs_renewal) {
            *task = (struct task){.kind = TASK_RENEW, .name = name, .is_guess = true};
            return true;
        }
    }
    return false;
}

bool guesses_next(struct guesses *guesses, uint32_t max_length, struct task *task)
{
    if (next_renewal(guesses, LIST_OF_USES, task) || next_renewal(guesses, LIST_OF_GUESSES, task) ||
        libraries_next_task(&guesses->libraries, task) ||
        siblings_next_listing(guesses->siblings, task))
        return true;
    struct guess guess;
    while (guesses->checking < GUESSES_AHEAD && guesses->ranges.count < GUESSES_AHEAD / 4) {
        enum walk_guess in_walk = WALK_NONE;
        enum guesser guesser = ask_guessers(guesses, &guess, &in_walk);
        if (!guesser)
            break;
        if (take_guess(guesses, &guess, guesser, task))
            return true;
        walk_refund(&guesses->walk, in_walk);
    }
    if (!spans_take(&guesses->ranges, max_length, task))
        return false;
    task->is_guess = true;
    return true;
}

void guesses_checked(struct guesses *guesses, struct tracked_file *file, const struct task *task,
                     bool may_fetch)
{
    guesses->checking -= task->is_guess && task->kind != TASK_ENTRIES;
    if (may_fetch && (file->marks.guessed_as_sibling || file->marks.guessed_from_history ||
                      file->may_have_needs))
        fetch_guess(guesses, file);
}
