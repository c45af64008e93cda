#include "prefetch/policy.h"

#include "prefetch/guesses.h"
#include "prefetch/streams.h"
#include "prefetch/trial.h"
#include "shm/blocks.h"

#include <stdlib.h>

enum {
    SCATTERED = 3, /* misses in different places, before a file is taken to be read at random */
    MOST_SCATTERED = 64, /* what that grows to, while files turn out to be only glanced at */
    GLANCE_SHARE = 32,   /* a file of which less than one part in this many is read */
    ALL_KNOWN = 16,      /* such misses, after which the job is taken to have shown all its files */
    MOST_SURPRISES = 128, /* see is_unpredictable */
    LEAST_WAITS = 8,      /* see on_wait */
    MOST_REWARMS = 12,
    POLLED_SHARE = 1000,   /* a file with more than one in this many opens may be polled */
    TRIAL_SIZE = 64 * MIB, /* no client gets up to speed in a smaller file */
    TRIAL_STEP = 16 * MIB, /* a reader that moves further at once has jumped */
};

struct policy {
    struct index_view index;
    struct policy_limits limits;
    struct tracker *tracker;
    bool is_full;             /* the cache has had no room lately */
    uint64_t scattered_bytes; /* the sizes of the files that have been missed beyond their head */
    uint64_t misses_of_known; /* in a row, in files that had been missed before */
    uint64_t mapped_bytes;    /* the sizes of the originals that have been mapped */
    handle_t last_mapped;     /* of those */
    bool maps_again;          /* the job has come back to one of them */
    bool reads_unseen;        /* the last miss was of a reader that no partial copy can serve */
    uint64_t surprises;       /* misses in a row that were not foreseen */
    uint64_t opens;
    uint32_t scattered; /* from SCATTERED to MOST_SCATTERED */
    struct read_counts reads;
    struct lookahead *lookahead;

    struct streams streams;
    struct trial trial;
    struct dir_queue dirs;
    struct guesses guesses;

    struct spans checks; /* a span of one byte stands for the check of its name */
    struct spans awaited, wholes;
};

struct policy *policy_new(struct index_view index, struct policy_limits limits)
{
    struct policy *policy = calloc(1, sizeof *policy);
    if (!policy)
        return NULL;
    policy->index = index;
    policy->limits = limits;
    policy->scattered = SCATTERED;
    policy->tracker = tracker_new(index);
    policy->lookahead = lookahead_new(index, limits.ahead, limits.log);
    struct guesses *guesses = &policy->guesses;
    guesses->index = index;
    guesses->tracker = policy->tracker;
    guesses->lookahead = policy->lookahead;
    guesses->dirs = &policy->dirs;
    guesses->is_full = &policy->is_full;
    guesses->predicts = &policy->limits.predicts;
    guesses->siblings = siblings_new(index);
    if (policy->tracker && guesses->siblings && policy->lookahead)
        return policy;
    policy_free(policy);
    return NULL;
}

void policy_free(struct policy *policy)
{
    guesses_free(&policy->guesses);
    lookahead_free(policy->lookahead);
    free(policy->tracker);
    free(policy);
}

const struct tracker *policy_tracker(const struct policy *policy)
{
    return policy->tracker;
}

struct lookahead *policy_lookahead(struct policy *policy)
{
    return policy->lookahead;
}

struct read_counts policy_reads(const struct policy *policy)
{
    return policy->reads;
}

static struct file_info info_of(const struct policy *policy, handle_t name)
{
    return policy->index.info_of(policy->index.context, name);
}

static void queue_check(struct policy *policy, struct tracked_file *file)
{
    size_t queued = policy->checks.count;
    if (!file->checking)
        spans_add(&policy->checks, (struct span){.name = file->name, .end = 1});
    file->checking |= policy->checks.count > queued;
    /* What was read of an earlier version is no reason to fetch the next. */
    if (file->fetching_whole && !file->warming_whole)
        file->bytes_read = file->misses = 0;
    file->fetching_whole = file->fetched_head = false;
}

static void note_wanted_whole(struct policy *policy, struct tracked_file *file)
{
    if (!file->marks.wanted_whole) {
        file->marks.wanted_whole = true;
        guesses_observe(&policy->guesses, file, SAW_WHOLE);
    }
}

static void note_depth(struct policy *policy, struct tracked_file *file, uint64_t end)
{
    if (end > PEEK_SIZE && !file->marks.read_deep) {
        file->marks.read_deep = true;
        guesses_observe(&policy->guesses, file, SAW_DEPTH);
    }
}

/* Fetches all of a file, from where the job is. With `warm`, into the page cache too. */
static void fetch_whole(struct policy *policy, struct spans *queue, struct tracked_file *file,
                        uint64_t from, bool warm)
{
    enum file_state state = info_of(policy, file->name).state;
    warm = warm && !file->warming_whole && file->size <= policy->limits.warm;
    if (!file->is_on_approval)
        note_wanted_whole(policy, file);
    if (!warm && (state == STATE_WHOLE || state == STATE_UNCACHEABLE ||
                  (queue == &policy->wholes && (file->fetching_whole || policy->is_full))))
        return;
    file->fetching_whole = true;
    file->warming_whole |= warm;
    from -= from % BLOCK_SIZE;
    enum page_cache_use page_cache = warm ? WARM_ALWAYS : WARM_NEVER;
    spans_add(queue, (struct span){file->name, page_cache, from, file->size});
    spans_add(queue, (struct span){file->name, page_cache, 0, min_u64(from, file->size)});
}

static void on_open(struct policy *policy, struct tracked_file *file, const struct event *event,
                    struct file_info info)
{
    file->opens = (uint16_t)min_u64(file->opens + 1U, UINT16_MAX);
    policy->opens++;
    file->marks.opened = true;
    file->marks.reopened = file->opens > 1;
    if (file->opens == 1)
        guesses_saw_first_open(&policy->guesses, file, info.state);
    bool lacks_small = info.state == STATE_INCOMPLETE && file->size <= SMALL_FILE;
    bool is_unopened = info.state == STATE_ATTRS_ONLY;
    if (event->flags & EVENT_MISS &&
        (policy->is_full ? is_unopened && info.has_copy : is_unopened || lacks_small))
        queue_check(policy, file);
}

/* Whether hints have had their chance. They fetch far less than whole files do. */
static bool is_unpredictable(const struct policy *policy)
{
    return !policy->limits.predicts || policy->surprises >= MOST_SURPRISES;
}

/* With no room in the cache, the page cache is the next best, if it may keep all such files. */
static bool may_spill(const struct policy *policy, const struct tracked_file *file)
{
    return (uint64_t)file->misses * MISS_WORTH >= file->size &&
           policy->misses_of_known >= ALL_KNOWN &&
           policy->scattered_bytes <= 2 * policy->limits.warm;
}

/* A miss that continues no earlier read. Each is a little more reason to fetch the whole file. */
static void on_jump(struct policy *policy, struct tracked_file *file, const struct event *read)
{
    uint32_t block = (uint32_t)(read->offset / BLOCK_SIZE);
    if (block == 0) { /* a header, which is worth having once the file is opened again */
        if (file->opens > 1 && !file->fetched_head && !policy->is_full) {
            file->fetched_head = true;
            spans_add(&policy->wholes, (struct span){.name = file->name, .end = 1});
        }
        return;
    }
    if (block == file->last_block)
        return;
    guesses_observe(&policy->guesses, file, SAW_MISS);
    bool revisit = file->misses && file->opens != file->opens_at_miss;
    if (revisit)
        guesses_observe(&policy->guesses, file, SAW_REVISIT);
    policy->misses_of_known = file->misses ? policy->misses_of_known + 1 : 0;
    if (!file->misses)
        policy->scattered_bytes += file->size;
    file->last_block = block;
    file->misses_in_open = revisit ? 1 : (uint8_t)min_u64(file->misses_in_open + 1U, UINT8_MAX);
    file->opens_at_miss = file->opens;
    file->misses = (uint16_t)min_u64(file->misses + 1U, UINT16_MAX);
    /* Only the page cache helps a reader that stays on the original. */
    bool stays = read->flags & EVENT_UNSEEN && file->misses_in_open >= SCATTERED;
    bool warms = policy->is_full ? is_unpredictable(policy) && may_spill(policy, file) : stays;
    if ((file->misses < policy->scattered && !revisit) ||
        (uint64_t)file->misses * MISS_WORTH < min_u64(file->size, policy->limits.cache))
        return;
    file->is_on_approval = file->opens == 1 && file->misses < MOST_SCATTERED;
    fetch_whole(policy, &policy->wholes, file, read->offset, warms);
}

/* With a full cache, a read that was fetched ahead needs nothing more, and the kernel reads ahead
 * far enough in a small file. */
static void on_read(struct policy *policy, struct tracked_file *file, struct event event,
                    bool was_foreseen, enum file_state state)
{
    const struct event *read = &event;
    if (state == STATE_UNCACHEABLE)
        event.flags |= EVENT_UNSEEN;
    bool unseen = read->flags & EVENT_UNSEEN;
    if (read->flags & EVENT_MISS && read->length) {
        policy->reads_unseen = unseen;
        policy->surprises = was_foreseen ? 0 : policy->surprises + !read->streak;
        policy->reads.all += read->streak < LONG_STREAK;
        policy->reads.foreseen += was_foreseen && read->streak < LONG_STREAK;
    }
    if (policy->is_full && (was_foreseen || file->size <= SMALL_FILE)) {
        if (!read->streak)
            on_jump(policy, file, read);
        return;
    }
    uint64_t end = min_u64(read->offset + read->length, file->size);
    bool covered = streams_read(&policy->streams, read, file->size, policy->limits.window);
    bool streaming = read->streak >= LONG_STREAK;
    note_depth(policy, file, end);
    if (streaming && read->streak >= file->size / 4)
        note_wanted_whole(policy, file);
    if (!(read->flags & EVENT_MISS))
        return;
    if ((read->length >= LARGE_READ || streaming) && !((unseen || policy->is_full) && covered))
        spans_add(&policy->awaited, (struct span){file->name, unseen ? WARM_ALWAYS : WARM_IF_FULL,
                                                  read->offset, end});
    if (streaming && read->offset <= SMALL_FILE && !file->fetched_head) {
        file->fetched_head = true; /* what it read before it was seen to stream */
        spans_add(&policy->wholes, (struct span){.name = file->name, .end = read->offset});
    }
    if (!read->streak)
        on_jump(policy, file, read);
}

/* Shows the trial a read, and returns whether that is left to the client. A file that the job comes
 * back to is worth a copy in any case. */
static bool leaves_alone(struct policy *policy, struct tracked_file *file, const struct event *read,
                         struct file_info info)
{
    if (!info.is_read_ahead || info.size < TRIAL_SIZE || read->streak < LONG_STREAK)
        return false;
    uint64_t last = file->trial_position;
    file->trial_position = read->offset;
    file->is_reread |= read->offset + TRIAL_STEP < last || file->marks.guessed_from_history;
    if (file->is_reread && !policy->is_full)
        return file->is_left_alone = false;
    if (read->offset > last && read->offset - last <= max_u64(TRIAL_STEP, read->length))
        trial_note_progress(&policy->trial, read->offset - last);
    if (policy->trial.helps)
        return false;
    file->marks.wanted_whole = true;
    streams_pause(&policy->streams, file->name, WARM_ALWAYS);
    return file->is_left_alone = true;
}

/* A few scattered reads may be all that the job wants, as of the headers in an HDF5 file. If so,
 * the next file must be missed more often before it is fetched whole. */
static void judge_whole_fetch(struct policy *policy, struct tracked_file *file)
{
    file->is_on_approval = false;
    if (file->bytes_read >= file->size / GLANCE_SHARE) {
        policy->scattered = SCATTERED;
        note_wanted_whole(policy, file);
    } else {
        policy->scattered = (uint32_t)min_u64(MOST_SCATTERED, 2U * file->misses);
        spans_drop(&policy->wholes, file->name, WARM_ALWAYS);
        file->fetching_whole = file->warming_whole = false;
    }
}

static void on_close(struct policy *policy, struct tracked_file *file, uint64_t bytes_read)
{
    file->bytes_read += bytes_read;
    note_depth(policy, file, bytes_read);
    streams_pause(&policy->streams, file->name, WARM_ALWAYS);
    if (file->is_on_approval)
        judge_whole_fetch(policy, file);
    if (file->is_left_alone && !policy->trial.helps)
        return;
    if (file->bytes_read >= file->size / 2 && !(file->has_draft && file->opens == 1))
        fetch_whole(policy, &policy->wholes, file, 0, false);
    else if (file->bytes_read >= file->size / 4)
        note_wanted_whole(policy, file);
}

/* A copy of a file that the client holds in memory spares only its opens. The next run may not find
 * it there, so the history is to know how much was read. */
static void on_resident_close(struct policy *policy, struct tracked_file *file, uint64_t bytes_read)
{
    file->marks.wanted_whole |= bytes_read >= file->size / 4;
    if ((uint64_t)file->opens * MISS_WORTH > file->size + MISS_WORTH)
        fetch_whole(policy, &policy->wholes, file, 0, false);
}

/* The client has dropped pages that were warmed, as it does when the file changes. That may happen
 * again and again, so each further attempt takes twice as many waits as the last. */
static void on_wait(struct policy *policy, struct tracked_file *file)
{
    if (!file->warming_whole || policy->wholes.count)
        return;
    file->waits = (uint16_t)min_u64(file->waits + 1U, UINT16_MAX);
    if (file->waits < max_u64(LEAST_WAITS, file->size / MISS_WORTH) << file->rewarms)
        return;
    file->waits = 0;
    file->rewarms = (uint8_t)min_u64(file->rewarms + 1U, MOST_REWARMS);
    file->warming_whole = false;
    fetch_whole(policy, &policy->wholes, file, 0, true);
}

/* A database transaction costs several round trips, which a whole copy saves. Each one begins with
 * the head. */
static void on_query(struct policy *policy, struct tracked_file *file, enum file_state state)
{
    if (state == STATE_INCOMPLETE && file->misses && !file->fetched_head) {
        file->fetched_head = true;
        spans_add(&policy->wholes, (struct span){.name = file->name, .end = 1});
    }
    file->misses = (uint16_t)min_u64(file->misses + (uint64_t)SCATTERED, UINT16_MAX);
    if (state != STATE_WHOLE && file->size <= policy->limits.cache &&
        (uint64_t)file->misses * MISS_WORTH >= file->size)
        fetch_whole(policy, &policy->wholes, file, 0, false);
}

/* Nobody sees which pages of a map are touched. A job that keeps coming back to its files is taken
 * to touch a few each time, so they are worth warming only if the page cache can keep them all. */
static void on_map_of_original(struct policy *policy, struct tracked_file *file, uint64_t extent)
{
    if (extent && extent < file->size) { /* a program, most of which is debugging information */
        if (!file->was_mapped)
            spans_add(&policy->wholes, (struct span){file->name, WARM_ALWAYS, 0, extent});
        file->was_mapped = true;
        return;
    }
    policy->maps_again |= file->was_mapped && file->name != policy->last_mapped;
    policy->mapped_bytes += file->was_mapped ? 0 : file->size;
    policy->last_mapped = file->name;
    file->was_mapped = true;
    fetch_whole(policy, &policy->wholes, file, 0,
                !policy->maps_again || policy->mapped_bytes <= 2 * policy->limits.warm);
}

/* Returns whether the event is to be passed over. A job that does more with the file than to read
 * it, or closes it with no draft, has it fetched after all. */
static bool awaits_draft(struct policy *policy, struct tracked_file *file,
                         const struct event *event, enum file_state state)
{
    if (file->awaits_draft && (event->kind == EVENT_READ || event->kind == EVENT_STREAM))
        return true;
    if (file->awaits_draft && event->kind != EVENT_STAT) {
        file->awaits_draft = false;
        if (state != STATE_WHOLE)
            queue_check(policy, file);
    } else if (event->flags & EVENT_WILL_DRAFT && !file->opens && !file->checking) {
        file->awaits_draft = true;
    }
    return false;
}

/* Returns whether the event was one of those. */
static bool takes_draft_or_dir(struct policy *policy, struct tracked_file *file,
                               const struct event *event, enum file_state state)
{
    if (event->kind != EVENT_LIST && event->kind != EVENT_DRAFT && event->kind != EVENT_MISSING)
        return false;
    if (event->kind != EVENT_DRAFT || event->flags & EVENT_OF_DIR) {
        guesses_saw_dir(&policy->guesses, file, event);
        return true;
    }
    if (state != STATE_WHOLE)
        dirs_add_draft(&policy->dirs, event);
    file->awaits_draft = false;
    file->has_draft = true;
    return true;
}

/* One stat of a file is no reason to make another. */
static bool calls_for_check(const struct tracked_file *file, const struct event *event)
{
    if (event->kind == EVENT_STAT)
        return event->flags & EVENT_TO_FREEZE || (is_used(file) && event->flags & EVENT_MISS);
    return event->kind != EVENT_CLOSE && !(file->has_draft && event->kind == EVENT_READ);
}

static void on_lookup(struct policy *policy, struct tracked_file *file, const struct event *event,
                      struct file_info info)
{
    file->marks.looked_again |= event->kind == EVENT_STAT && is_used(file);
    file->is_needed_library |= event->flags & EVENT_BY_LOADER && !is_used(file);
    guesses_saw_lookup(&policy->guesses, file, info.is_dir || event->flags & EVENT_OF_DIR);
    if (event->flags & EVENT_BY_LOADER)
        guesses_saw_load(&policy->guesses, file, event->flags & EVENT_MISS);
}

static void on_use(struct policy *policy, struct tracked_file *file, const struct event *event,
                   struct file_info info, bool was_foreseen)
{
    if (event->kind == EVENT_OPEN)
        on_open(policy, file, event, info);
    else if (event->kind == EVENT_READ)
        on_read(policy, file, *event, was_foreseen, info.state);
    else if (event->kind == EVENT_CLOSE && event->flags & EVENT_RESIDENT)
        on_resident_close(policy, file, event->offset);
    else if (event->kind == EVENT_CLOSE)
        on_close(policy, file, event->offset);
    else if (event->kind == EVENT_QUERY)
        on_query(policy, file, info.state);
    else if (event->kind == EVENT_WAITED)
        on_wait(policy, file);
    else if (event->kind == EVENT_MAP && event->flags & EVENT_UNSEEN)
        on_map_of_original(policy, file, event->offset);
    else if (event->kind == EVENT_MAP)
        fetch_whole(policy, &policy->awaited, file, 0, false);
}

static bool on_file(struct policy *policy, const struct event *event)
{
    struct file_info info = info_of(policy, event->name);
    if (info.state == STATE_IGNORED || (info.is_dir && event->kind == EVENT_CLOSE))
        return true;
    struct tracked_file *file = tracker_get(policy->tracker, event->name);
    if (takes_draft_or_dir(policy, file, event, info.state))
        return true;
    bool is_lookup = event->kind == EVENT_OPEN || event->kind == EVENT_STAT;
    if (info.size || (is_lookup && event->offset))
        file->size = info.size ? info.size : event->offset;
    if (awaits_draft(policy, file, event, info.state))
        return true;
    if (info.state == STATE_UNCHECKED && calls_for_check(file, event))
        queue_check(policy, file);
    if (is_lookup)
        on_lookup(policy, file, event, info);
    if (event->kind == EVENT_READ && leaves_alone(policy, file, event, info))
        return false;

    struct event_facts facts = {file->size, file->size <= SMALL_FILE && !policy->is_full};
    bool was_foreseen = policy->limits.predicts && lookahead_event(policy->lookahead, event, facts);
    on_use(policy, file, event, info, was_foreseen);
    return true;
}

bool policy_event(struct policy *policy, const struct event *event)
{
    if (!event->name)
        return true;
    if (event->kind != EVENT_STALE)
        return on_file(policy, event);
    (void)lookahead_event(policy->lookahead, event, (struct event_facts){0});
    guesses_saw_stale(&policy->guesses, event);
    return true;
}

void policy_tick(struct policy *policy, usec_t now)
{
    trial_tick(&policy->trial, now);
    policy->guesses.walk.now = now;
}

/* A check fetches a small file too, so it does all that a hint at such a file asks for. */
static bool is_like_check(const struct access *hint)
{
    return hint->opens && hint->is_whole && hint->head <= SMALL_FILE;
}

static bool needs_task(void *context, const struct access *hint)
{
    struct policy *policy = context;
    if (!policy->is_full && is_like_check(hint) && policy_will_check(policy, hint->name))
        return false;
    struct file_info info = info_of(policy, hint->name);
    if (info.state != STATE_INCOMPLETE && info.state != STATE_ATTRS_ONLY)
        return info.state == STATE_UNCHECKED;
    return hint->opens ||
           (hint->offset < info.size &&
            (policy->reads_unseen || !policy->index.has_range(policy->index.context, hint->name,
                                                              hint->offset, hint->length)));
}

static bool next_hint(struct policy *policy, struct task *task)
{
    if (!policy->limits.predicts || !lookahead_next(policy->lookahead, needs_task, policy, task))
        return false;
    task->may_store = task->kind == TASK_HINT && !policy->is_full &&
                      (task->access.is_whole || !policy->reads_unseen);
    struct tracked_file *file = tracker_get(policy->tracker, task->name);
    task->may_be_polled = (uint64_t)file->opens * POLLED_SHARE > policy->opens;
    file->checking |= task->may_store && is_like_check(&task->access);
    return true;
}

/* One request gets only a part of the link's speed. So the last few MiB that the job waits for are
 * shared out among several. */
static uint32_t awaited_length(struct policy *policy, uint32_t max_length)
{
    enum { LEAST_BLOCKS = 2, SHARES = 8 };
    uint64_t blocks = blocks_in(spans_first_left(&policy->awaited)) / SHARES;
    return (uint32_t)min_u64(max_length, max_u64(blocks, LEAST_BLOCKS) * BLOCK_SIZE);
}

bool policy_next(struct policy *policy, enum urgency least, uint32_t max_length, struct task *task)
{
    if (spans_take(&policy->checks, BLOCK_SIZE, task)) {
        const struct tracked_file *file = tracker_get(policy->tracker, task->name);
        *task = (struct task){.kind = TASK_CHECK,
                              .name = task->name,
                              .attrs_only = !file->marks.opened,
                              .awaits_draft = file->awaits_draft,
                              .lacks_room = policy->is_full};
        return true;
    }
    if (dirs_next(&policy->dirs, policy->tracker, task) ||
        spans_take(&policy->awaited, awaited_length(policy, max_length), task))
        return true;
    if (least == URGENCY_AWAITED)
        return false;
    if (next_hint(policy, task))
        return true;
    if (least == URGENCY_FORESEEN)
        return false;
    if (streams_take(&policy->streams, max_length, task) ||
        spans_take(&policy->wholes, max_length, task))
        return true;
    return least == URGENCY_GUESS && policy->limits.predicts &&
           (guesses_next(&policy->guesses, max_length, task) || next_hint(policy, task));
}

static void on_checked(struct policy *policy, const struct task *task, enum task_result result)
{
    struct tracked_file *file = tracker_get(policy->tracker, task->name);
    file->checking = false;
    file->is_resident |= result == TASK_RESIDENT;
    bool lacks_draft =
        task->awaits_draft && !file->awaits_draft && !file->has_draft && result != TASK_DONE;
    /* Either may have come about meanwhile. */
    bool needs_another = (task->attrs_only && file->marks.opened) || lacks_draft;
    if (needs_another)
        queue_check(policy, file);
    guesses_checked(&policy->guesses, file, task, !needs_another && result == TASK_DONE);
}

/* Drops what else is queued for the file and would fail in the same way. */
static void on_range_failed(struct policy *policy, const struct task *task, enum task_result result)
{
    enum page_cache_use up_to = result == TASK_FUTILE ? task->page_cache : WARM_NEVER;
    spans_drop(&policy->awaited, task->name, up_to);
    spans_drop(&policy->wholes, task->name, up_to);
    spans_drop(&policy->guesses.ranges, task->name, up_to);
    streams_pause(&policy->streams, task->name, up_to);
    if (result == TASK_NO_ROOM)
        tracker_get(policy->tracker, task->name)->fetching_whole = false;
}

void policy_done(struct policy *policy, const struct task *task, enum task_result result)
{
    policy->is_full |= result == TASK_NO_ROOM;
    if (task->kind == TASK_LIST)
        siblings_listed(policy->guesses.siblings, task);
    else if (task->kind == TASK_CHECK || task->kind == TASK_DIR || task->kind == TASK_DRAFT ||
             task->kind == TASK_ENTRIES)
        on_checked(policy, task, result);
    else if (task->may_store && is_like_check(&task->access))
        tracker_get(policy->tracker, task->name)->checking = false;
    else if (task->kind == TASK_RANGE && result != TASK_DONE)
        on_range_failed(policy, task, result);
    if (task->kind == TASK_CHECK || task->kind == TASK_RANGE)
        guesses_saw_fetch(&policy->guesses, tracker_get(policy->tracker, task->name));
}

void policy_take_entries(struct policy *policy, const struct task *task, struct dir_entries entries)
{
    walk_add(&policy->guesses.walk, policy->index, task->name, entries,
             task->is_guess && !tracker_get(policy->tracker, task->name)->marks.listed);
}

void policy_take_needs(struct policy *policy, struct path_list needs)
{
    libraries_add_needs(&policy->guesses.libraries, needs);
}

bool policy_will_check(struct policy *policy, handle_t name)
{
    return tracker_get(policy->tracker, name)->checking;
}

bool policy_is_full(const struct policy *policy)
{
    return policy->is_full;
}

void policy_try_storing(struct policy *policy)
{
    policy->is_full = false;
}

void policy_stop_predicting(struct policy *policy)
{
    policy->limits.predicts = false;
}

void policy_replay(struct policy *policy, char *text, size_t size, bool is_borrowed)
{
    history_replay_start(&policy->guesses.replay, text, size, is_borrowed);
}

ssize_t policy_history(struct policy *policy, char **text)
{
    policy_replay(policy, NULL, 0, false);
    return history_compose(policy->index, policy->tracker, text);
}
