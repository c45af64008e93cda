/* The throttle, against a model link on a make-believe clock. */
#include "fetch/throttle.h"
#include "shm/files.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { SLOTS = 512 };

struct link {
    uint64_t round_trip;  /* microseconds */
    uint64_t stream, all; /* bytes a microsecond */
};

struct request {
    uint64_t began, ends, size;
};

struct result {
    uint64_t rate, latency; /* over the last half of the run */
};

static struct result saturate(struct link link, uint64_t duration)
{
    struct throttle throttle;
    struct request requests[SLOTS] = {{0}};
    uint64_t count = 0, in_flight = 0, now = 1, free_at = 0;
    uint64_t bytes = 0, waited = 0, done = 0;
    throttle_init(&throttle, 64 * MIB);
    while (now < duration) {
        while (count < SLOTS && throttle_admits(&throttle, in_flight)) {
            uint64_t size = throttle_request_size(&throttle);
            free_at = max_u64(free_at, now) + size / link.all;
            requests[count++] = (struct request){
                now, max_u64(free_at, now + size / link.stream) + link.round_trip, size};
            in_flight += size;
        }
        struct request *first = requests;
        for (struct request *request = requests; request < requests + count; request++)
            first = request->ends < first->ends ? request : first;
        now = first->ends;
        in_flight -= first->size;
        throttle_done(&throttle, first->size, first->began, now);
        if (now > duration / 2) {
            bytes += first->size;
            waited += now - first->began;
            done++;
        }
        *first = requests[--count];
    }
    return (struct result){bytes * 100 / (duration / 2) / link.all, waited / max_u64(done, 1)};
}

static void it_fills_a_fast_link_of_slow_streams(void **state)
{
    (void)state;
    assert_in_range(saturate((struct link){2 * MILLISECOND, 100, 1000}, SECOND).rate, 90, 101);
}

static void it_fills_a_long_link(void **state)
{
    (void)state;
    assert_in_range(saturate((struct link){20 * MILLISECOND, 100, 1000}, 4 * SECOND).rate, 90, 101);
}

static void it_keeps_the_queue_of_a_thin_link_short(void **state)
{
    (void)state;
    struct result result = saturate((struct link){2 * MILLISECOND, 10, 10}, 20 * SECOND);
    assert_in_range(result.rate, 90, 101);
    assert_in_range(result.latency, 1, 120 * MILLISECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_fills_a_fast_link_of_slow_streams),
        cmocka_unit_test(it_fills_a_long_link),
        cmocka_unit_test(it_keeps_the_queue_of_a_thin_link_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
