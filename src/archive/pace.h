/* How hard uploads press the server: within a rate, and less as its answers slow down. */
#pragma once

#include "fetch/throttle.h"

#include <pthread.h>

struct pace {
    pthread_mutex_t lock;
    pthread_cond_t room;
    struct throttle throttle;
    uint64_t in_flight;
    uint64_t rate;  /* bytes a second, or 0 */
    double paid_to; /* by clock_now */
};

/* One request's turn. */
struct turn {
    uint64_t weight, began;
};

void pace_init(struct pace *pace, uint64_t rate);

/* The most bytes that one request should carry. */
uint32_t pace_piece(const struct pace *pace);

/* Books `bytes` against the rate, and returns when they may be sent, by clock_now. */
double pace_book(struct pace *pace, uint64_t bytes);

/* Waits until the server has room for a request. */
struct turn pace_enter(struct pace *pace, uint64_t bytes);
void pace_leave(struct pace *pace, struct turn turn);

/* Between these two, the calling thread's requests follow one another without queueing anew. */
void pace_hold_place(void);
void pace_yield_place(struct pace *pace);
