#include "fetch/throttle.h"

#include "shm/blocks.h"

enum {
    MIN_LIMIT = 2 * BLOCK_SIZE,
    FIRST_LIMIT = 2 * MIB,
    REQUESTS_WANTED = 16,             /* requests grow only once there are this many */
    HARMLESS_WAIT = 20 * MILLISECOND, /* queueing that is tolerated, on top of ROUND_TRIPS */
    ROUND_TRIPS = 4,
};

void throttle_init(struct throttle *throttle, uint64_t max)
{
    *throttle = (struct throttle){
        .limit = min_u64(FIRST_LIMIT, max), .max = max, .fastest = UINT64_MAX, .grew = true};
}

bool throttle_admits(struct throttle *throttle, uint64_t in_flight)
{
    throttle->was_full |= in_flight >= throttle->limit;
    return in_flight < throttle->limit;
}

uint32_t throttle_request_size(const struct throttle *throttle)
{
    uint64_t blocks = throttle->limit / REQUESTS_WANTED / BLOCK_SIZE;
    return (uint32_t)min_u64(max_u64(blocks, 1) * BLOCK_SIZE, MAX_REQUEST);
}

static void adjust(struct throttle *throttle, uint64_t rate, usec_t latency)
{
    uint64_t limit = throttle->limit;
    usec_t harmless = HARMLESS_WAIT + ROUND_TRIPS * throttle->fastest;
    bool paid_off = throttle->grew && throttle->last_rate && rate > throttle->last_rate / 10 * 11;
    bool hurt = !throttle->grew && rate < throttle->last_rate / 10 * 9;
    throttle->grew = latency < harmless || paid_off || hurt;
    if (throttle->grew)
        limit = latency < harmless / 2 ? 2 * limit : limit + limit / 4;
    else
        limit = latency > 4 * harmless ? limit / 2 : limit - limit / 5;
    throttle->limit = max_u64(MIN_LIMIT, min_u64(limit, throttle->max));
    throttle->last_rate = rate;
}

/* A round in which the limit held nothing back says nothing about the limit. */
void throttle_done(struct throttle *throttle, uint64_t bytes, usec_t began, usec_t ended)
{
    throttle->fastest = min_u64(throttle->fastest, ended - began);
    if (!throttle->round_began)
        throttle->round_began = began;
    throttle->round_bytes += bytes;
    throttle->round_time += ended - began;
    throttle->round_requests++;
    if (throttle->round_bytes < throttle->limit)
        return;
    if (throttle->was_full)
        adjust(throttle, throttle->round_bytes * SECOND / (ended - throttle->round_began + 1),
               throttle->round_time / throttle->round_requests);
    throttle->round_began = throttle->was_full ? ended : 0;
    throttle->round_bytes = throttle->round_time = throttle->round_requests = 0;
    throttle->was_full = false;
}
