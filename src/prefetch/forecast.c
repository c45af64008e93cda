#include "prefetch/forecast.h"

enum {
    NEAR = 16,       /* hints; threads and workers reach them a little out of order */
    LEAST_LEAD = 32, /* how far ahead of a job that has been still hints are made, and acted on */
    MOST_LEAD = FORECAST_LENGTH - 2 * NEAR,
    MOST_CREDIT = 4096 * HINT_PRICE,
    PRICE_STEP = 128 * KIB,
};

static struct forecast_hint *hint_at(struct forecast *forecast, uint32_t place)
{
    return &forecast->hints[place % FORECAST_LENGTH];
}

static uint32_t weight_of(const struct access *access)
{
    return (uint32_t)(1 + access_bytes(access) / PRICE_STEP);
}

static void earn(struct forecast *forecast, uint32_t credit)
{
    forecast->account->credit = (uint32_t)min_u64(MOST_CREDIT, forecast->account->credit + credit);
}

/* Gives up the hints before `place`. */
static void settle(struct forecast *forecast, uint32_t place, bool refunds)
{
    for (; forecast->first != place; forecast->first++) {
        const struct forecast_hint *hint = hint_at(forecast, forecast->first);
        if (hint->is_issued && !hint->is_used) {
            forecast->bytes -= access_bytes(&hint->access);
            earn(forecast, refunds ? HINT_PRICE * weight_of(&hint->access) : 0);
        }
    }
}

void forecast_clear(struct forecast *forecast, bool refunds)
{
    settle(forecast, forecast->end, refunds);
    forecast->position = forecast->next = forecast->end;
}

/* Has the predictor make hints until `count` lie ahead of the job. */
static void fill(struct forecast *forecast, uint32_t count)
{
    for (struct access access; forecast->end - forecast->position < count &&
                               forecast->predictor.predict(forecast->predictor.state, &access);)
        *hint_at(forecast, forecast->end++) = (struct forecast_hint){.access = access};
}

/* A range is matched wherever it lies. A name alone says less, since a job may open each of its
 * files again and again, so it counts only near the job's position. */
static bool is_match(const struct access *hint, const struct access *access, bool is_near)
{
    if (hint->name != access->name)
        return false;
    if (!hint->opens && hint->offset < access->head) /* a scout has started in mid-access */
        return is_near;
    if (hint->length && access->length)
        return access_overlaps(hint, access->offset, access->length);
    if (hint->length)
        return is_near && hint->opens && !access->head;
    return is_near && (access->opens || hint->is_whole);
}

static void note_match(struct forecast *forecast, uint32_t place)
{
    struct forecast_hint *hint = hint_at(forecast, place);
    hint->is_used = true;
    forecast->matches++;
    forecast->pace[0]++;
    forecast->gains += hint->is_issued || hint->is_renewed;
    earn(forecast, (hint->is_issued ? HINT_PRICE + 1 : 1) * weight_of(&hint->access));
    if (hint->is_issued)
        forecast->bytes -= access_bytes(&hint->access);
    renewal_reached(&forecast->renewal, place + 1);

    if (place - forecast->first < forecast->position - forecast->first)
        return;
    forecast->position = place + 1;
    if (forecast->next - forecast->first < forecast->position - forecast->first)
        forecast->next = forecast->position;
    if (forecast->position - forecast->first > NEAR)
        settle(forecast, forecast->position - NEAR, false);
}

void forecast_observe(struct forecast *forecast, const struct access *access, bool is_remembered)
{
    bool was_predicted = false;
    fill(forecast, LEAST_LEAD);
    uint32_t near = forecast->position - forecast->first + NEAR;
    for (uint32_t place = forecast->first; place != forecast->end; place++) {
        const struct forecast_hint *hint = hint_at(forecast, place);
        if (is_match(&hint->access, access, place - forecast->first < near)) {
            was_predicted = true;
            if (!hint->is_used) {
                note_match(forecast, place);
                break;
            }
        }
    }
    const struct predictor *predictor = &forecast->predictor;
    if (is_remembered && predictor->observe &&
        predictor->observe(predictor->state, access, was_predicted))
        forecast_clear(forecast, false);
}

const struct access *forecast_peek(struct forecast *forecast)
{
    uint32_t lead =
        (uint32_t)min_u64(MOST_LEAD, LEAST_LEAD + forecast->pace[0] + forecast->pace[1]);
    uint32_t ahead = forecast->next - forecast->position;
    if (ahead >= lead || forecast->account->credit < HINT_PRICE)
        return NULL;
    fill(forecast, ahead + 1);
    const struct access *access = &hint_at(forecast, forecast->next)->access;
    return forecast->next != forecast->end &&
                   forecast->account->credit >= HINT_PRICE * weight_of(access)
               ? access
               : NULL;
}

void forecast_issue(struct forecast *forecast)
{
    struct forecast_hint *hint = hint_at(forecast, forecast->next++);
    hint->is_issued = true;
    forecast->account->credit -= HINT_PRICE * weight_of(&hint->access);
    forecast->bytes += access_bytes(&hint->access);
}

/* The job tells nobody of a read that the cache serves, so such a hint would never be matched, and
 * would only take up a part of the lead. */
void forecast_skip(struct forecast *forecast)
{
    if (!hint_at(forecast, forecast->next)->access.opens && forecast->next + 1 == forecast->end)
        forecast->end--;
    else
        forecast->next++;
}

struct forecast_hint *forecast_next_renewal(struct forecast *forecast)
{
    for (uint32_t place; (place = renewal_take(&forecast->renewal, forecast->next));) {
        struct forecast_hint *hint = hint_at(forecast, place - 1);
        if (place - 1 - forecast->position < forecast->next - forecast->position &&
            hint->access.opens)
            return hint;
    }
    return NULL;
}

bool forecast_covers(const struct forecast *forecast, handle_t name, uint64_t offset,
                     uint64_t length)
{
    for (uint32_t place = forecast->first; place != forecast->next; place++) {
        const struct forecast_hint *hint = &forecast->hints[place % FORECAST_LENGTH];
        const struct access *access = &hint->access;
        if (access->name != name || !hint->is_issued)
            continue;
        uint64_t head = access->is_whole ? ACCESS_MAX : min_u64(access->head, ACCESS_MAX);
        if (length ? offset < head || (access_overlaps(access, offset, length) &&
                                       offset < access->offset + ACCESS_MAX)
                   : access->opens && !hint->is_used)
            return true;
    }
    return false;
}

bool forecast_is_spent(struct forecast *forecast)
{
    fill(forecast, 1);
    return forecast->position == forecast->end;
}

void forecast_tick(struct forecast *forecast)
{
    forecast->pace[1] = forecast->pace[0];
    forecast->pace[0] = 0;
}
