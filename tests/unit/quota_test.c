#include "cache/frozen_store.h"
#include "cache/quota.h"
#include "cache/verify.h"

#include "sandbox.h"

#include <glob.h>
#include <sys/wait.h>

enum { COPIES = 5000, RUNS = 12, CAPACITY = 1 << 12, TIMEOUT_SECONDS = 120 };

static const struct cache_limits limits = {.size = QUOTA_HALF_OF_ROOM};

static void open_full_cache(struct cache *cache)
{
    assert_int_equal(cache_open(in_sandbox("cache"), CAPACITY, cache), 0);
    struct quota *quota = quota_new(cache, limits);
    for (uint64_t i = 0; i < COPIES; i++)
        assert_int_equal(close(quota_add(quota, (struct key){i, i}, -1, NULL)), 0);
    quota_free(quota);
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
        alarm(TIMEOUT_SECONDS);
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
    cache.shm->quota.counting = shm_now(cache.shm);
    assert_true(counts_each_copy_once(&cache));
    cache_close(&cache);
}

static size_t count_matches(const char *pattern)
{
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static void subdirectories_come_and_go_with_their_copies(void **state)
{
    (void)state;
    struct cache cache;
    uint64_t files = 0, bytes = 0;
    open_full_cache(&cache);
    assert_int_equal(count_matches("cache/*/copies-*/*"), KEY_DIRS);
    assert_in_range(count_matches("cache/*/copies-*/07/*"), COPIES / KEY_DIRS,
                    COPIES / KEY_DIRS + 1);
    struct quota *quota = quota_new(&cache, limits);
    assert_int_equal(cache_clear_all(&cache, quota, &files, &bytes), 0);
    assert_int_equal(files, COPIES);
    assert_int_equal(count_matches("cache/*/copies-*/*"), 0);
    quota_free(quota);
    cache_close(&cache);
}

static void a_count_that_has_drifted_low_is_corrected(void **state)
{
    (void)state;
    struct cache cache;
    open_full_cache(&cache);
    struct quota *quota = quota_new(&cache, limits);
    uint64_t used = quota_used(quota);
    quota_free(quota);

    quota = quota_new(&cache, (struct cache_limits){.size = used / 4});
    quota_release(quota, used / 2);
    quota_enforce(quota);
    assert_in_range(count_matches("cache/*/copies-*/*/*"), 1, COPIES / 4);
    quota_free(quota);
    cache_close(&cache);
}

static void the_tables_of_frozen_directories_do_not_pile_up(void **state)
{
    (void)state;
    struct cache cache;
    struct frozen_record record = {0};
    assert_int_equal(cache_open(in_sandbox("cache"), CAPACITY, &cache), 0);
    assert_true(frozen_record_seal(&record, "/data/file", NULL));
    for (uint64_t hash = 1; hash <= 300; hash++) {
        const struct frozen_dir dir = {.hash = hash};
        frozen_stamp_write(cache.shm, &dir, hash);
        assert_int_equal(frozen_store_add(cache.shm, &dir, &record), 0);
    }
    assert_int_equal(count_matches("cache/*/copies-*/*" FROZEN_TABLE), 256);
    assert_int_equal(count_matches("cache/*/copies-*/*" FROZEN_STAMP), 256);
    assert_int_equal(frozen_stamp_read(cache.shm, &(struct frozen_dir){.hash = 300}), 300);
    cache_close(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(runs_that_start_together_all_get_the_count),
        sandboxed_test(a_count_that_stalls_is_not_waited_for),
        sandboxed_test(subdirectories_come_and_go_with_their_copies),
        sandboxed_test(a_count_that_has_drifted_low_is_corrected),
        sandboxed_test(the_tables_of_frozen_directories_do_not_pile_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
