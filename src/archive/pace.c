#include "archive/pace.h"

#include "shm/files.h"
#include "util/clock.h"

enum {
    MOST_IN_FLIGHT = 32 * MIB,
    LEAST_WEIGHT = BLOCK_SIZE, /* what a request that is all round trips counts as */
    PIECES_A_SECOND = 8,
};

static _Thread_local bool holds_place;
static _Thread_local uint64_t place; /* what it still has of the bytes in flight */

static uint64_t microseconds(void)
{
    return (uint64_t)(clock_now() * SECOND);
}

void pace_init(struct pace *pace, uint64_t rate)
{
    *pace = (struct pace){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .rate = rate};
    throttle_init(&pace->throttle, MOST_IN_FLIGHT);
}

uint32_t pace_piece(const struct pace *pace)
{
    return pace->rate
               ? (uint32_t)min_u64(MAX_REQUEST, max_u64(pace->rate / PIECES_A_SECOND, 4 * KIB))
               : MAX_REQUEST;
}

double pace_book(struct pace *pace, uint64_t bytes)
{
    if (!pace->rate)
        return 0;
    pthread_mutex_lock(&pace->lock);
    double now = clock_now();
    double from = pace->paid_to > now ? pace->paid_to : now;
    double due = pace->paid_to = from + (double)bytes / (double)pace->rate;
    pthread_mutex_unlock(&pace->lock);
    return due;
}

struct turn pace_enter(struct pace *pace, uint64_t bytes)
{
    uint64_t weight = max_u64(bytes, LEAST_WEIGHT);
    pthread_mutex_lock(&pace->lock);
    pace->in_flight -= place;
    place = 0;
    while (!throttle_admits(&pace->throttle, pace->in_flight))
        pthread_cond_wait(&pace->room, &pace->lock);
    pace->in_flight += weight;
    if (pace->in_flight < pace->throttle.limit)
        pthread_cond_signal(&pace->room);
    pthread_mutex_unlock(&pace->lock);
    return (struct turn){weight, microseconds()};
}

void pace_leave(struct pace *pace, struct turn turn)
{
    pthread_mutex_lock(&pace->lock);
    place = holds_place ? turn.weight : 0;
    pace->in_flight -= turn.weight - place;
    throttle_done(&pace->throttle, turn.weight, turn.began, microseconds());
    if (pace->in_flight < pace->throttle.limit)
        pthread_cond_signal(&pace->room);
    pthread_mutex_unlock(&pace->lock);
}

void pace_hold_place(void)
{
    holds_place = true;
}

void pace_yield_place(struct pace *pace)
{
    pthread_mutex_lock(&pace->lock);
    pace->in_flight -= place;
    place = 0;
    holds_place = false;
    pthread_cond_signal(&pace->room);
    pthread_mutex_unlock(&pace->lock);
}
