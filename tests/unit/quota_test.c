#include "cache/quota.h"

#include "sandbox.h"

#include <sys/wait.h>

enum { COPIES = 5000, RUNS = 12, CAPACITY = 1 << 12, PATIENCE = 120 };

static const struct cache_limits limits = {.size = QUOTA_HALF_OF_ROOM};

static void open_full_cache(struct cache *cache)
{
    assert_int_equal(cache_open(in_sandbox("cache"), CAPACITY, cache), 0);
    for (uint64_t i = 0; i < COPIES; i++) {
        char name[KEY_TEXT + 1];
        key_format((struct key){i, i}, name);
        assert_int_equal(mknodat(cache->copies, name, S_IFREG | COPY_MODE_WHOLE, 0), 0);
    }
}

/* As a run does whose helper has not started. */
static bool counts_each_copy_once(struct cache *cache)
{
    struct quota *quota = quota_new(cache, limits);
    uint64_t used = quota_used(quota);
    quota_free(quota);
    return used >= (uint64_t)COPIES * COPY_OVERHEAD && used < UINT64_C(2) * COPIES * COPY_OVERHEAD;
}

static void runs_that_start_together_all_get_the_count(void **state)
{
    (void)state;
    struct cache cache;
    int gate[2];
    open_full_cache(&cache);
    assert_int_equal(pipe(gate), 0);
    for (int run = 0; run < RUNS; run++) {
        if (fork() != 0)
            continue;
        alarm(PATIENCE);
        close(gate[1]);
        _exit(cache_open(in_sandbox("cache"), CAPACITY, &cache) != 0 ||
              read(gate[0], &(char){0}, 1) != 0 || !counts_each_copy_once(&cache));
    }
    close(gate[0]);
    close(gate[1]);
    for (int run = 0, status = -1; run < RUNS; run++) {
        assert_true(wait(&status) > 0);
        assert_int_equal(status, 0);
    }
    cache_close(&cache);
}

static void a_count_that_stalls_is_not_waited_for(void **state)
{
    (void)state;
    struct cache cache;
    open_full_cache(&cache);
    cache.shm->counting = shm_now(cache.shm);
    assert_true(counts_each_copy_once(&cache));
    cache_close(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(runs_that_start_together_all_get_the_count),
        sandboxed_test(a_count_that_stalls_is_not_waited_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
