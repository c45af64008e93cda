/* How many bytes to keep in flight. The limit rises while throughput does, and falls when only
 * latency does, since whatever waits in the server's queue delays the job's reads and everyone
 * else's. The caller serializes all calls. */
#pragma once

#include "sys/clock.h"

#include <stdbool.h>

enum { MAX_REQUEST = 1 << 20 };

struct throttle {
    uint64_t limit, max; /* bytes */
    usec_t fastest;      /* the shortest time that any request took */

    /* The limit is adjusted after each round, which is as many bytes as the limit. */
    usec_t round_began, round_time; /* the second is the sum of its requests' durations */
    uint64_t round_bytes, round_requests;
    bool was_full; /* the limit has held a request back in this round */

    uint64_t last_rate; /* bytes a second in the last round */
    bool grew;          /* the limit was raised after it */
};

/* Starts with a small limit, which may grow to `max`. */
void throttle_init(struct throttle *throttle, uint64_t max);

/* Whether another request may start beside `in_flight` bytes. */
bool throttle_admits(struct throttle *throttle, uint64_t in_flight);

/* How long a request should be: a multiple of BLOCK_SIZE, at most MAX_REQUEST. */
uint32_t throttle_request_size(const struct throttle *throttle);

/* Records a request that ran from `began` to `ended`. */
void throttle_done(struct throttle *throttle, uint64_t bytes, usec_t began, usec_t ended);
