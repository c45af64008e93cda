#include "prefetch/lookahead.h"

#include "prefetch/patterns.h"

#include <stdlib.h>

enum {
    OPEN_ACCESSES = 256,
    RECENT = 32,
    SAMPLE_QUEUE = 16,
    SAMPLES_WANTED = 64, /* heads; a whole file counts as WHOLE_SAMPLE */
    WHOLE_SAMPLE = 16,
    MOST_SKIPS = 256, /* of one forecast's hints in one call */

    /* What a predictor may fetch before it has been right. Siblings have a budget of their own. */
    SCOUT_CREDIT = 4 * HINT_PRICE,
    SHAPE_CREDIT = 32 * HINT_PRICE,
};

enum { STRIDES, SHAPES, PASSES, FIRST_SCOUT, FORECASTS = FIRST_SCOUT + SCOUT_CHANNELS };

/* An access that the job has begun. */
struct open_access {
    struct access access;
    struct event_facts facts;
};

/* Only the pages that are in use take memory. */
struct lookahead {
    struct index_view index;
    uint64_t window;
    struct open_access open[OPEN_ACCESSES]; /* by name; a further one ends the one in its cell */
    struct access recent[RECENT];           /* a ring of the job's last reads and opens */
    uint32_t recent_count;
    struct access samples[SAMPLE_QUEUE]; /* a stack of files to sample */
    uint32_t sample_count;
    int samples_wanted;

    struct strides strides;
    struct shapes shapes;
    struct passes *passes;
    struct account accounts[FIRST_SCOUT + 1];
    size_t count; /* no later forecast has ever had a predictor */
    size_t turn;  /* the forecast that is asked first for a task */
    struct forecast forecasts[FORECASTS];
};

static bool predict_nothing(void *state, struct access *out)
{
    (void)state, (void)out;
    return false;
}

static struct forecast *add(struct lookahead *ahead, size_t number, struct predictor predictor)
{
    for (; ahead->count <= number; ahead->count++) {
        ahead->forecasts[ahead->count].predictor.predict = predict_nothing;
        ahead->forecasts[ahead->count].account =
            &ahead->accounts[min_u64(ahead->count, FIRST_SCOUT)];
    }
    ahead->forecasts[number].predictor = predictor;
    return &ahead->forecasts[number];
}

struct lookahead *lookahead_new(struct index_view index, uint64_t window, uint64_t log_size)
{
    struct lookahead *ahead = calloc(1, sizeof *ahead);
    if (!ahead || !(ahead->passes = passes_new(log_size))) {
        free(ahead);
        return NULL;
    }
    ahead->index = index;
    ahead->window = window;
    ahead->accounts[SHAPES].credit = SHAPE_CREDIT;
    ahead->accounts[FIRST_SCOUT].credit = SCOUT_CREDIT;
    (void)add(ahead, STRIDES, strides_predictor(&ahead->strides));
    (void)add(ahead, SHAPES, shapes_predictor(&ahead->shapes));
    (void)add(ahead, PASSES, passes_predictor(ahead->passes));
    return ahead;
}

void lookahead_free(struct lookahead *ahead)
{
    if (ahead)
        free(ahead->passes);
    free(ahead);
}

struct forecast *lookahead_add_scout(struct lookahead *ahead, size_t channel,
                                     struct predictor predictor)
{
    return add(ahead, FIRST_SCOUT + channel, predictor);
}

void lookahead_want_samples(struct lookahead *ahead)
{
    ahead->samples_wanted = SAMPLES_WANTED;
}

ssize_t lookahead_save(const struct lookahead *ahead, size_t most, char **text)
{
    return passes_save(ahead->passes, ahead->index, most, text);
}

void lookahead_load(struct lookahead *ahead, const char *text, size_t size)
{
    passes_load(ahead->passes, ahead->index, text, size);
}

bool lookahead_offer(struct lookahead *ahead, handle_t name)
{
    return ahead->accounts[SHAPES].credit + ahead->forecasts[SHAPES].bytes >= HINT_PRICE &&
           shapes_offer(&ahead->shapes, name);
}

bool lookahead_shape_jumps(const struct lookahead *ahead)
{
    return ahead->shapes.last.parts[0].length > 0;
}

void lookahead_tick(struct lookahead *ahead)
{
    for (size_t i = 0; i < ahead->count; i++)
        forecast_tick(&ahead->forecasts[i]);
}

static void queue_sample(struct lookahead *ahead, handle_t name, uint64_t size, bool is_whole)
{
    if (ahead->samples_wanted <= 0 || ahead->sample_count == SAMPLE_QUEUE)
        return;
    is_whole = is_whole && size <= MODEL_MAX;
    ahead->samples_wanted -= is_whole ? WHOLE_SAMPLE : 1;
    ahead->samples[ahead->sample_count++] =
        (struct access){.name = name, .opens = true, .is_whole = is_whole, .head = HEAD_MAX};
}

static void finish(struct lookahead *ahead, struct open_access *open)
{
    struct access *access = &open->access;
    if (!access->name)
        return;
    bool has_read = access->head || access->length;
    access->is_whole =
        access->opens && has_read && !access->length && access->head >= open->facts.size;
    for (size_t i = 0; i < ahead->count; i++)
        forecast_observe(&ahead->forecasts[i], access, has_read && !open->facts.may_be_cached);
    *open = (struct open_access){0};
}

/* Other forecasts than `except` count, which may be NULL. */
static bool is_covered(const struct lookahead *ahead, const struct forecast *except, handle_t name,
                       uint64_t offset, uint64_t length)
{
    for (const struct forecast *forecast = ahead->forecasts;
         forecast < ahead->forecasts + ahead->count; forecast++)
        if (forecast != except && forecast_covers(forecast, name, offset, length))
            return true;
    return false;
}

static void note_recent(struct lookahead *ahead, struct access access)
{
    ahead->recent[ahead->recent_count++ % RECENT] = access;
}

static bool note_read(struct lookahead *ahead, struct open_access *open, const struct event *read,
                      struct event_facts facts)
{
    uint64_t length = min_u64(read->length, facts.size - min_u64(facts.size, read->offset));
    if (!length)
        return false;
    /* A reader in a row reports only some of its reads. */
    uint64_t end =
        open->access.length ? open->access.offset + open->access.length : open->access.head;
    if (open->access.name == read->name && read->offset > end && read->offset - end <= read->streak)
        (void)access_add(&open->access, end, read->offset - end);
    if (open->access.name != read->name || !access_add(&open->access, read->offset, length)) {
        finish(ahead, open);
        *open = (struct open_access){{.name = read->name}, facts};
        (void)access_add(&open->access, read->offset, length);
    }
    if (!read->streak && read->offset)
        note_recent(ahead, (struct access){read->offset, (uint32_t)length, .name = read->name});
    return is_covered(ahead, NULL, read->name, read->offset, length);
}

bool lookahead_event(struct lookahead *ahead, const struct event *event, struct event_facts facts)
{
    struct open_access *open = &ahead->open[hash_mix(0, event->name) % OPEN_ACCESSES];
    if (event->kind == EVENT_READ)
        return note_read(ahead, open, event, facts);
    if (event->kind == EVENT_OPEN) {
        finish(ahead, open);
        *open = (struct open_access){{.name = event->name, .opens = true}, facts};
        note_recent(ahead, open->access);
        if (!(event->flags & EVENT_MISS))
            finish(ahead, open);
    } else if (event->kind == EVENT_CLOSE && open->access.name == event->name) {
        if (event->offset)
            queue_sample(ahead, event->name, facts.size,
                         event->offset >= facts.size - facts.size / 4);
        finish(ahead, open);
    } else if (event->kind == EVENT_STALE && event->flags & EVENT_AFTER_INPUT) {
        for (size_t i = 0; i < ahead->count; i++)
            renewal_interrupt(&ahead->forecasts[i].renewal);
    }
    return false;
}

/* A new line of predictions starts where the job was a moment ago. */
static bool is_late(const struct lookahead *ahead, const struct access *hint)
{
    for (const struct access *done = ahead->recent; done < ahead->recent + RECENT; done++)
        if (done->name == hint->name &&
            (hint->length ? access_overlaps(done, hint->offset, hint->length) : done->opens))
            return true;
    return false;
}

static bool next_hint(struct lookahead *ahead, struct forecast *forecast, hint_filter *is_needed,
                      void *context, struct task *task)
{
    const struct access *hint;
    for (int skips = 0; skips < MOST_SKIPS && (hint = forecast_peek(forecast)); skips++) {
        if (is_needed(context, hint) && !is_late(ahead, hint) &&
            !is_covered(ahead, forecast, hint->name, hint->offset, hint->length)) {
            *task = (struct task){
                .kind = TASK_HINT, .name = hint->name, .is_guess = true, .access = *hint};
            forecast_issue(forecast);
            return true;
        }
        forecast_skip(forecast);
    }
    return false;
}

static bool next_renewal(struct lookahead *ahead, struct forecast *forecast, struct task *task)
{
    for (struct forecast_hint *hint; (hint = forecast_next_renewal(forecast));) {
        if (ahead->index.info_of(ahead->index.context, hint->access.name).needs_renewal) {
            hint->is_renewed = true;
            *task = (struct task){.kind = TASK_RENEW, .name = hint->access.name, .is_guess = true};
            return true;
        }
    }
    return false;
}

bool lookahead_next(struct lookahead *ahead, hint_filter *is_needed, void *context,
                    struct task *task)
{
    if (ahead->sample_count) {
        struct access sample = ahead->samples[--ahead->sample_count];
        *task = (struct task){
            .kind = TASK_SAMPLE, .name = sample.name, .is_guess = true, .access = sample};
        return true;
    }
    uint64_t bytes = 0;
    for (size_t i = 0; i < ahead->count; i++)
        bytes += ahead->forecasts[i].bytes;
    for (size_t i = 0; i < ahead->count; i++) {
        struct forecast *forecast = &ahead->forecasts[ahead->turn++ % ahead->count];
        if ((bytes < ahead->window && next_hint(ahead, forecast, is_needed, context, task)) ||
            next_renewal(ahead, forecast, task))
            return true;
    }
    return false;
}
