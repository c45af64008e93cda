/* How many bytes to keep in flight. That rises while throughput does, and falls when only latency
 * does, since whatever waits in the server's queue delays the job's reads and everyone else's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct throttle {
    uint64_t limit, max;
    uint64_t fastest; /* the shortest time that any request took */
    uint64_t round_began, round_bytes, round_time, round_requests;
    uint64_t last_rate;
    bool grew, was_full;
};

void throttle_init(struct throttle *throttle, uint64_t max);

/* Whether another request may start beside `in_flight` bytes. */
bool throttle_admits(struct throttle *throttle, uint64_t in_flight);

/* How long a request should be: a multiple of BLOCK_SIZE, at most MAX_REQUEST. */
uint32_t throttle_request_size(const struct throttle *throttle);

/* Takes in a request that ran from `began` to `ended`. */
void throttle_done(struct throttle *throttle, uint64_t bytes, uint64_t began, uint64_t ended);

enum { MAX_REQUEST = 1 << 20 };
