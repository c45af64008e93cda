/* The thread pool. */
#include "util/pool.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>

#include <cmocka.h>

enum { THREADS = 8, PIECES = 1000 };

static void count_call(void *calls, size_t index)
{
    ((_Atomic int *)calls)[index]++;
}

static void a_run_does_each_index_once(void **state)
{
    (void)state;
    static _Atomic int calls[PIECES + 1];
    pool_run(0, THREADS, count_call, calls);
    pool_run(PIECES, 1, count_call, calls);
    pool_run(PIECES, 2 * POOL_MAX_THREADS, count_call, calls);
    for (size_t i = 0; i <= PIECES; i++)
        assert_int_equal(calls[i], i < PIECES ? 2 : 0);
}

struct meeting {
    struct pool pool;
    pthread_barrier_t barrier;
    int begun, ended;
};

/* No piece ends until THREADS of them, and the test's own thread, are under way. */
static bool meet(void *context)
{
    struct meeting *meeting = context;
    if (meeting->begun == THREADS)
        return false;
    int number = ++meeting->begun;
    pool_unlock(&meeting->pool);
    pthread_barrier_wait(&meeting->barrier);
    pool_relock(&meeting->pool);
    meeting->ended += number;
    return true;
}

static void one_wakeup_starts_all_threads_and_a_stop_waits_for_them(void **state)
{
    (void)state;
    struct meeting meeting = {0};
    pthread_barrier_init(&meeting.barrier, NULL, THREADS + 1);
    pool_init(&meeting.pool, THREADS, meet, &meeting);
    assert_int_equal(meeting.pool.started, 0);
    pthread_mutex_lock(&meeting.pool.lock);
    pool_wake(&meeting.pool);
    pthread_mutex_unlock(&meeting.pool.lock);
    pthread_barrier_wait(&meeting.barrier);
    pool_stop(&meeting.pool);
    assert_int_equal(meeting.ended, THREADS * (THREADS + 1) / 2);
    pthread_barrier_destroy(&meeting.barrier);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_does_each_index_once),
        cmocka_unit_test(one_wakeup_starts_all_threads_and_a_stop_waits_for_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
