#include "prefetch/policy.h"

#include "prefetch/metadata.h"
#include "prefetch/renewal.h"
#include "prefetch/siblings.h"
#include "prefetch/streams.h"
#include "shm/files.h"
#include "util/array.h"

#include <stdlib.h>
#include <string.h>

enum {
    SCATTERED = 3, /* misses in different places, before a file is taken to be read at random */
    GUESSES_AHEAD = 48, /* that are being checked, or wait for their bytes */
    RECALL_FILES = 128, /* of last time's, to try before any has proved right */
    RECALL_BYTES = 256 * MIB,
    RECALL_FILES_PER_HIT = 4,
};

/* What the policy remembers about a name. */
struct item {
    uint64_t size, bytes_read;
    uint64_t max_size;   /* of a guess that is being checked */
    uint32_t last_block; /* of the last miss beyond the head */
    uint32_t dir;
    uint32_t order;       /* its place among those used */
    uint32_t guess_order; /* and among those guessed */
    uint16_t opens, misses, opens_at_miss;
    uint16_t place; /* on the trail */
    uint8_t extent; /* of a guess that is being checked */
    bool used : 1, looked_again : 1, checking : 1, guessed : 1, recalled : 1, soon : 1;
    bool wanted_whole : 1, fetching_whole : 1, warming_whole : 1, fetched_head : 1, deep : 1;
};

struct recall {
    char *text;
    size_t size, at;
    int64_t files, bytes; /* the budget */
};

struct sequence {
    uint32_t *names;
    size_t count, capacity;
    struct renewal renewal;
};

struct policy {
    struct world world;
    struct policy_limits limits;
    struct item *items;
    size_t item_capacity;
    struct sequence used, guessed; /* in the order of first use, and of first guess */
    struct spans checks;           /* a span of one byte stands for the check of its name */
    struct spans awaited, wholes, guesses;
    struct streams streams;
    struct siblings *siblings;
    struct recall recall;
    struct metadata_prefetch metadata_prefetch;
    uint64_t spilled; /* bytes that went to the page cache for want of room */
    uint32_t guesses_checking;
    bool full;
};

struct policy *policy_new(struct world world, struct policy_limits limits)
{
    struct policy *policy = calloc(1, sizeof *policy);
    if (!policy)
        return NULL;
    policy->world = world;
    policy->limits = limits;
    policy->siblings = siblings_new();
    if (policy->siblings)
        return policy;
    free(policy);
    return NULL;
}

void policy_free(struct policy *policy)
{
    spans_free(&policy->checks);
    spans_free(&policy->awaited);
    spans_free(&policy->wholes);
    spans_free(&policy->guesses);
    siblings_free(policy->siblings);
    free(policy->recall.text);
    free(policy->items);
    free(policy->used.names);
    free(policy->guessed.names);
    free(policy);
}

static struct item *item_of(struct policy *policy, uint32_t name)
{
    return name && ARRAY_RESERVE(policy->items, policy->item_capacity, (size_t)name + 1)
               ? &policy->items[name]
               : NULL;
}

static struct facts facts_of(const struct policy *policy, uint32_t name)
{
    return policy->world.facts_of(policy->world.context, name);
}

static void saw(struct policy *policy, uint32_t name, enum sighting what)
{
    struct item *item = &policy->items[name];
    const char *path = policy->world.path_of(policy->world.context, name);
    if (!item->dir)
        item->dir = siblings_dir(policy->siblings, path);
    siblings_saw(policy->siblings, item->dir, what, path, item->size);
}

static void check(struct policy *policy, uint32_t name)
{
    struct item *item = &policy->items[name];
    size_t queued = policy->checks.count;
    if (!item->checking)
        spans_add(&policy->checks, (struct span){.name = name, .end = 1});
    item->checking |= policy->checks.count > queued;
    item->fetching_whole = item->fetched_head = false;
}

/* Returns the name's place, or 0 if there is no memory. */
static uint32_t sequence_add(struct sequence *sequence, uint32_t name)
{
    if (!ARRAY_RESERVE(sequence->names, sequence->capacity, sequence->count + 1))
        return 0;
    sequence->names[sequence->count++] = name;
    return (uint32_t)sequence->count;
}

/* A first pass follows the guesses, if they are good, and a later one follows the first. */
static void follow(struct policy *policy, const struct item *item, bool has_heard)
{
    if (has_heard) {
        renewal_heard(&policy->used.renewal);
        renewal_heard(&policy->guessed.renewal);
    }
    if (item->order)
        renewal_reached(&policy->used.renewal, item->order);
    if (item->guess_order && (!item->order || item->order == policy->used.count))
        renewal_reached(&policy->guessed.renewal, item->guess_order);
}

static void first_use(struct policy *policy, uint32_t name)
{
    struct item *item = &policy->items[name];
    if (item->used || !(item->order = sequence_add(&policy->used, name)))
        return;
    item->used = true;
    saw(policy, name, SAW_USE);
    if (item->guessed)
        saw(policy, name, SAW_HIT);
    if (item->recalled) {
        policy->recall.files += RECALL_FILES_PER_HIT;
        policy->recall.bytes += 2 * (int64_t)max_u64(item->size, MIB);
    }
}

static void note_wanted_whole(struct policy *policy, uint32_t name)
{
    if (!policy->items[name].wanted_whole) {
        policy->items[name].wanted_whole = true;
        saw(policy, name, SAW_WHOLE);
    }
}

/* Fetches all of a file, from where the job is. With `warm`, into the page cache too. */
static void fetch_whole(struct policy *policy, struct spans *queue, uint32_t name, uint64_t from,
                        bool warm)
{
    struct item *item = &policy->items[name];
    enum standing standing = facts_of(policy, name).standing;
    warm = warm && !item->warming_whole && item->size <= policy->limits.warm;
    note_wanted_whole(policy, name);
    if (!warm && (standing == STANDING_WHOLE || standing == STANDING_UNCACHED ||
                  (queue == &policy->wholes && (item->fetching_whole || policy->full))))
        return;
    item->fetching_whole = true;
    item->warming_whole |= warm;
    from -= from % BLOCK_SIZE;
    spans_add(queue, (struct span){name, warm ? WARM_ALWAYS : WARM_NEVER, from, item->size});
    spans_add(queue,
              (struct span){name, warm ? WARM_ALWAYS : WARM_NEVER, 0, min_u64(from, item->size)});
}

static void on_open(struct policy *policy, const struct event *event, enum standing standing)
{
    struct item *item = &policy->items[event->name];
    if (item->opens < UINT16_MAX && !item->opens++)
        saw(policy, event->name, SAW_OPEN);
    bool lacks_small = standing == STANDING_WANTING && item->size <= SMALL_FILE && !policy->full;
    if (event->flags & EVENT_MISS && (standing == STANDING_SEEN || lacks_small))
        check(policy, event->name);
}

/* With no room in the cache, the page cache is the next best, for as much as it may keep. */
static bool may_spill(struct policy *policy, const struct item *item)
{
    if (!policy->full || item->warming_whole || (uint64_t)item->misses * MISS_WORTH < item->size ||
        item->size > policy->limits.warm || policy->spilled + item->size > 2 * policy->limits.warm)
        return false;
    policy->spilled += item->size;
    return true;
}

/* A miss that continues nothing. Each is a little more reason to fetch the rest of the file. */
static void on_jump(struct policy *policy, const struct event *read)
{
    struct item *item = &policy->items[read->name];
    uint32_t block = (uint32_t)(read->offset / BLOCK_SIZE);
    if (block == 0) {
        if (item->opens > 1 && !item->fetched_head && !policy->full) {
            item->fetched_head = true;
            spans_add(&policy->wholes, (struct span){.name = read->name, .end = 1});
        }
        return;
    }
    if (block == item->last_block)
        return;
    saw(policy, read->name, SAW_MISS);
    bool revisit = item->misses && item->opens != item->opens_at_miss;
    if (revisit)
        saw(policy, read->name, SAW_REVISIT);
    item->last_block = block;
    item->opens_at_miss = item->opens;
    item->misses = (uint16_t)min_u64(item->misses + 1U, UINT16_MAX);
    if ((item->misses >= SCATTERED || revisit) &&
        (uint64_t)item->misses * MISS_WORTH >= min_u64(item->size, policy->limits.cache))
        fetch_whole(policy, &policy->wholes, read->name, read->offset,
                    (read->flags & EVENT_UNSEEN && !revisit) || may_spill(policy, item));
}

static void note_depth(struct policy *policy, uint32_t name, uint64_t end)
{
    if (end > PEEK_SIZE && !policy->items[name].deep) {
        policy->items[name].deep = true;
        saw(policy, name, SAW_DEPTH);
    }
}

static void on_read(struct policy *policy, const struct event *read)
{
    struct item *item = &policy->items[read->name];
    bool unseen = read->flags & EVENT_UNSEEN;
    uint64_t end = min_u64(read->offset + read->length, item->size);
    bool covered = streams_read(&policy->streams, read, item->size, policy->limits.window);
    bool streaming = read->streak >= LONG_STREAK;
    note_depth(policy, read->name, end);
    if (streaming && read->streak >= item->size / 4)
        note_wanted_whole(policy, read->name);
    if (!(read->flags & EVENT_MISS))
        return;
    if ((read->length >= LARGE_READ || streaming) && !((unseen || policy->full) && covered))
        spans_add(&policy->awaited, (struct span){read->name, unseen ? WARM_ALWAYS : WARM_IF_FULL,
                                                  read->offset, end});
    if (streaming && read->offset <= SMALL_FILE && !item->fetched_head) {
        item->fetched_head = true; /* what it read before it was seen to stream */
        spans_add(&policy->wholes, (struct span){.name = read->name, .end = read->offset});
    }
    if (!read->streak)
        on_jump(policy, read);
}

static void on_close(struct policy *policy, const struct event *event)
{
    struct item *item = &policy->items[event->name];
    item->bytes_read += event->offset;
    note_depth(policy, event->name, event->offset);
    if (item->bytes_read >= item->size / 2)
        fetch_whole(policy, &policy->wholes, event->name, 0, false);
    else if (item->bytes_read >= item->size / 4)
        note_wanted_whole(policy, event->name);
    streams_pause(&policy->streams, event->name, WARM_ALWAYS);
}

static void on_query(struct policy *policy, uint32_t name, enum standing standing)
{
    struct item *item = &policy->items[name];
    /* A transaction costs several round trips, and only a whole copy saves them. */
    item->misses = (uint16_t)min_u64(item->misses + (uint64_t)SCATTERED, UINT16_MAX);
    if (standing != STANDING_WHOLE && item->size <= policy->limits.cache &&
        (uint64_t)item->misses * MISS_WORTH >= item->size)
        fetch_whole(policy, &policy->wholes, name, 0, false);
}

/* Returns whether it is new to the trail. */
static bool tread(struct policy *policy, struct metadata_prefetch_step step)
{
    struct item *item = item_of(policy, step.name);
    return item && !item->place &&
           (item->place = metadata_prefetch_add(&policy->metadata_prefetch, step));
}

bool policy_saw_code(struct policy *policy, uint32_t name)
{
    return tread(policy, (struct metadata_prefetch_step){name, .is_code = true});
}

const struct metadata_prefetch *policy_metadata_prefetch(const struct policy *policy)
{
    return &policy->metadata_prefetch;
}

static void on_file(struct policy *policy, const struct event *event)
{
    struct item *item = &policy->items[event->name];
    struct facts facts = facts_of(policy, event->name);
    bool looks = event->kind == EVENT_OPEN || event->kind == EVENT_STAT;
    if (facts.standing == STANDING_IGNORED)
        return;
    if (facts.size || (looks && event->offset))
        item->size = facts.size ? facts.size : event->offset;
    /* One stat of a file is no reason to make another. */
    if (facts.standing == STANDING_UNCHECKED && event->kind != EVENT_CLOSE &&
        (event->kind != EVENT_STAT || item->used))
        check(policy, event->name);
    item->looked_again |= event->kind == EVENT_STAT && item->used;
    if (looks) {
        first_use(policy, event->name);
        follow(policy, item, false);
    }

    if (event->kind == EVENT_OPEN)
        on_open(policy, event, facts.standing);
    else if (event->kind == EVENT_READ)
        on_read(policy, event);
    else if (event->kind == EVENT_CLOSE)
        on_close(policy, event);
    else if (event->kind == EVENT_QUERY)
        on_query(policy, event->name, facts.standing);
    else if (event->kind == EVENT_MAP && event->flags & EVENT_UNSEEN)
        fetch_whole(policy, &policy->wholes, event->name, 0, true);
    else if (event->kind == EVENT_MAP)
        fetch_whole(policy, &policy->awaited, event->name, 0, false);
}

void policy_event(struct policy *policy, const struct event *event)
{
    const struct item *item = item_of(policy, event->name);
    if (!item)
        return;
    if (event->kind == EVENT_STALE) {
        follow(policy, item, event->flags & EVENT_AFTER_INPUT);
    } else if (event->kind == EVENT_LOOK) {
        if (!tread(policy, (struct metadata_prefetch_step){.name = event->name}) && item->place)
            lookahead_waited(&policy->metadata_prefetch.lookahead, item->place);
    } else {
        on_file(policy, event);
    }
}

/* Queues the bytes of a guess whose file has been checked. */
static void fetch_guess(struct policy *policy, uint32_t name)
{
    struct item *item = &policy->items[name];
    struct facts facts = facts_of(policy, name);
    if (facts.standing != STANDING_WANTING || item->extent == EXTENT_ATTRS ||
        item->extent == EXTENT_PEEK || facts.size <= SMALL_FILE || item->fetching_whole)
        return;
    item->size = facts.size;
    item->fetching_whole = item->extent == EXTENT_WHOLE && facts.size <= item->max_size;
    uint64_t end = item->fetching_whole ? facts.size : BLOCK_SIZE;
    if (item->recalled)
        policy->recall.bytes -= (int64_t)end;
    spans_add(&policy->guesses,
              (struct span){name, item->soon ? WARM_IF_FULL : WARM_NEVER, 0, end});
}

static bool next_recalled(struct policy *policy, struct guess *guess)
{
    struct recall *recall = &policy->recall;
    if (recall->at >= recall->size || recall->files <= 0 || recall->bytes <= 0)
        return false;
    const char *entry = recall->text + recall->at;
    size_t length = strlen(entry);
    recall->at += length + 1;
    recall->files--;
    *guess = (struct guess){.extent = (enum extent)(entry[0] - '0'), .max_size = UINT64_MAX};
    memcpy(guess->path, entry + 1, length);
    return true;
}

/* Returns whether the guess needs a check first, which is then the task. */
static bool take_guess(struct policy *policy, const struct guess *guess, bool recalled,
                       struct task *task)
{
    uint32_t name = policy->world.name_for(policy->world.context, guess->path);
    struct item *item = item_of(policy, name);
    if (!item)
        return false;
    struct facts facts = facts_of(policy, name);
    if (item->used && recalled) /* right, though too late */
        policy->recall.files += RECALL_FILES_PER_HIT;
    else if (item->used)
        saw(policy, name, SAW_HIT);
    if (!item->used && !item->guess_order)
        item->guess_order = sequence_add(&policy->guessed, name);
    item->guessed |= !recalled;
    item->recalled |= recalled;
    item->extent = (uint8_t)guess->extent;
    item->max_size = guess->max_size;
    item->soon = guess->soon;
    bool attrs_only = guess->extent == EXTENT_ATTRS;
    bool lacks = facts.standing == STANDING_SEEN ||
                 (facts.standing == STANDING_WANTING && facts.size <= SMALL_FILE);
    if (item->checking)
        return false;
    if (facts.standing != STANDING_UNCHECKED && (attrs_only || !lacks)) {
        fetch_guess(policy, name);
        return false;
    }
    item->checking = true;
    policy->guesses_checking++;
    *task = (struct task){.kind = TASK_CHECK,
                          .name = name,
                          .guess = true,
                          .attrs_only = attrs_only,
                          .peeks = guess->extent == EXTENT_PEEK,
                          .warmth = guess->soon ? WARM_IF_FULL : WARM_NEVER};
    return true;
}

static bool next_renewal(struct policy *policy, struct sequence *sequence, struct task *task)
{
    for (uint32_t place; (place = renewal_take(&sequence->renewal, (uint32_t)sequence->count));) {
        uint32_t name = sequence->names[place - 1];
        if (facts_of(policy, name).is_running_out) {
            *task = (struct task){.kind = TASK_RENEW, .name = name, .guess = true};
            return true;
        }
    }
    return false;
}

static bool next_guess(struct policy *policy, uint32_t max_length, struct task *task)
{
    if (next_renewal(policy, &policy->used, task) || next_renewal(policy, &policy->guessed, task))
        return true;
    if (metadata_prefetch_take(&policy->metadata_prefetch, task) ||
        siblings_next_listing(policy->siblings, task))
        return true;
    struct guess guess;
    while (policy->guesses_checking < GUESSES_AHEAD && policy->guesses.count < GUESSES_AHEAD / 4) {
        bool recalled = next_recalled(policy, &guess);
        if (!recalled && !siblings_guess(policy->siblings, policy->full, &guess))
            break;
        if (take_guess(policy, &guess, recalled, task))
            return true;
    }
    if (!spans_take(&policy->guesses, max_length, task))
        return false;
    task->guess = true;
    return true;
}

bool policy_next(struct policy *policy, enum urgency urgency, uint32_t max_length,
                 struct task *task)
{
    if (spans_take(&policy->checks, BLOCK_SIZE, task)) {
        *task = (struct task){
            .kind = TASK_CHECK, .name = task->name, .attrs_only = !policy->items[task->name].opens};
        return true;
    }
    if (spans_take(&policy->awaited, max_length, task))
        return true;
    if (urgency == ONLY_AWAITED)
        return false;
    if (streams_take(&policy->streams, max_length, task) ||
        spans_take(&policy->wholes, max_length, task))
        return true;
    return urgency == ANYTHING && next_guess(policy, max_length, task);
}

void policy_done(struct policy *policy, const struct task *task, enum task_result result)
{
    struct item *item = &policy->items[task->name];
    policy->full |= result == TASK_NO_ROOM;
    if (task->kind == TASK_TOUCH) {
        policy->metadata_prefetch.steps[item->place - 1].is_gone = result == TASK_FUTILE;
    } else if (task->kind == TASK_CHECK) {
        item->checking = false;
        policy->guesses_checking -= task->guess;
        if (task->attrs_only && item->opens) /* it was opened meanwhile */
            check(policy, task->name);
        else if (result == TASK_DONE && (item->guessed || item->recalled))
            fetch_guess(policy, task->name);
    } else if (result != TASK_DONE) {
        enum warmth up_to = result == TASK_FUTILE ? task->warmth : WARM_NEVER;
        spans_drop(&policy->awaited, task->name, up_to);
        spans_drop(&policy->wholes, task->name, up_to);
        spans_drop(&policy->guesses, task->name, up_to);
        streams_pause(&policy->streams, task->name, up_to);
        item->fetching_whole &= result == TASK_FUTILE;
    }
}

void policy_listed(struct policy *policy, const struct task *task, struct listing listing)
{
    siblings_listed(policy->siblings, task->name, listing);
}

void policy_try_storing(struct policy *policy)
{
    policy->full = false;
}

void policy_recall(struct policy *policy, char *text, size_t size)
{
    free(policy->recall.text);
    policy->recall = (struct recall){text, size, 0, RECALL_FILES, RECALL_BYTES};
    for (size_t *at = &policy->recall.at; *at < size && text[*at] >= '0' + EXTENT_LOOK;
         *at += strlen(text + *at) + 1) {
        bool is_code = text[*at] == '0' + EXTENT_CODE;
        uint32_t name = policy->world.name_for(policy->world.context, text + *at + 1);
        (void)tread(policy,
                    (struct metadata_prefetch_step){name, .is_code = is_code, .is_cold = is_code});
    }
    lookahead_waited(&policy->metadata_prefetch.lookahead, 0);
}

size_t policy_use_count(const struct policy *policy)
{
    return policy->used.count;
}

struct use policy_use(const struct policy *policy, size_t index)
{
    uint32_t name = policy->used.names[index];
    const struct item *item = &policy->items[name];
    struct use use = {name, EXTENT_ATTRS, item->opens > 0, item->opens > 1 || item->looked_again,
                      0};
    if (!item->opens)
        return use;
    bool whole = item->wanted_whole || item->size <= SMALL_FILE ||
                 facts_of(policy, name).standing == STANDING_WHOLE;
    use.extent = whole ? EXTENT_WHOLE : item->deep || use.reused ? EXTENT_HEAD : EXTENT_PEEK;
    use.bytes = whole ? item->size : min_u64(item->size, item->bytes_read + BLOCK_SIZE);
    return use;
}
