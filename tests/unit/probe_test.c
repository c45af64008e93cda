/* What `hither probe` concludes: from a simulated server, and from the samples of tests/cli/probe.
 */
#include "probe/advice.h"
#include "probe/readers.h"
#include "reports.h"

#include <math.h>
#include <unistd.h>

/* Each slot answers 100 requests a second, and a try is off by up to `noise` of its rate. */
struct server {
    unsigned slots;
    double noise;
    uint64_t seed;
    unsigned most_readers; /* that were tried */
    usec_t duration;       /* of all tries */
};

static double try_server(void *context, unsigned readers, usec_t duration)
{
    struct server *server = context;
    double error = (double)(probe_random(&server->seed) % 2001) / 1000 - 1;
    server->most_readers = readers > server->most_readers ? readers : server->most_readers;
    server->duration += duration;
    return 100 * fmin(readers, server->slots) * (1 + error * server->noise);
}

static struct scaling scale(struct server *server)
{
    return scaling_find(100, MOST_RANDOM_READERS, SECOND, try_server, server);
}

static void it_finds_where_more_readers_stop_helping(void **state)
{
    (void)state;
    for (unsigned slots = 1; slots <= MOST_RANDOM_READERS; slots *= 2) {
        for (uint64_t seed = 0; seed < 100; seed++) {
            struct server server = {slots, 0.06, .seed = seed};
            struct scaling found = scale(&server);
            assert_int_equal(found.readers, slots);
            assert_in_range(found.rate, 93 * slots, 107 * slots);
            assert_in_range(server.most_readers, slots, 4 * slots);
            assert_true(server.duration < SECOND + SECOND / 10);
        }
    }
}

static void a_server_that_is_never_full_gets_the_most_readers(void **state)
{
    (void)state;
    assert_int_equal(scale(&(struct server){.slots = 10000}).readers, MOST_RANDOM_READERS);
}

static void tries_that_fail_give_no_figure(void **state)
{
    (void)state;
    assert_int_equal(scale(&(struct server){.slots = 4, .noise = NAN}).readers, 0);
}

/* Reads a sample's first path, and returns all the advice on it. */
static const char *advice_on(const char *sample, struct path_result *path)
{
    static char text[4096];
    struct node_result node;
    struct string_list advice = {0};
    json_t *json = json_load_file(sample, 0, NULL);
    assert_non_null(json);
    path_result_parse(json_array_get(json_object_get(json, "paths"), 0), path);
    node_result_parse(json_object_get(json, "node"), &node);
    json_decref(json);
    explain_probe(path, 1, &node, &advice);
    *text = '\0';
    for (size_t i = 0; i < advice.count; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s\n", advice.items[i]);
    string_list_clear(&advice);
    return text;
}

static void slow_storage_is_no_place_for_a_cache_and_rewards_readers(void **state)
{
    static struct path_result path;
    (void)state;
    const char *advice = advice_on(FIXTURES "/samples/probe/slow-storage.json", &path);
    assert_contains(advice, "no place for a cache");
    assert_contains(advice, "a loader that reads at random gets");
    assert_int_equal(measured_kind(&path), STORAGE_NETWORK);
    assert_null(disagreement(&path));
    assert_true(path.figures[FIG_STREAM_READERS] > 1);
}

static void a_server_with_four_slots_feeds_four_jobs(void **state)
{
    static struct path_result path;
    (void)state;
    assert_contains(advice_on(FIXTURES "/samples/probe/four-slots.json", &path),
                    "can feed about 4 such jobs");
    assert_in_range(path.figures[FIG_RANDOM_READERS], 4, 16);
    assert_in_range(path.figures[FIG_STREAM_READERS], 4, 16);
    assert_true(path.figures[FIG_RANDOM_PEAK] <= 400);
    assert_true(path.figures[FIG_STREAM_PEAK] <= 210e6);
}

static void the_advised_cache_lies_in_the_path_however_that_is_written(void **state)
{
    static const char *const cases[][2] = {
        {".", "/dev"}, {"./", "/dev"}, {"..", ""}, {"/", ""},
        {"/x", "/x"},  {"/x/", "/x"},  {"x", "x"},
    };
    static struct path_result path;
    struct node_result node;
    (void)state;
    figures_clear(node.figures);
    assert_int_equal(chdir("/dev"), 0);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char expected[64];
        struct string_list advice = {0};
        path_result_start(&path, cases[i][0]);
        path.chain.kind = STORAGE_LOCAL;
        path.writable = true;
        path.figures[FIG_FREE] = 1e12;
        explain_probe(&path, 1, &node, &advice);
        snprintf(expected, sizeof expected, "--cache %s/hither-%u", cases[i][1],
                 (unsigned)geteuid());
        assert_contains(advice.items[0], expected);
        string_list_clear(&advice);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_finds_where_more_readers_stop_helping),
        cmocka_unit_test(a_server_that_is_never_full_gets_the_most_readers),
        cmocka_unit_test(tries_that_fail_give_no_figure),
        cmocka_unit_test(slow_storage_is_no_place_for_a_cache_and_rewards_readers),
        cmocka_unit_test(a_server_with_four_slots_feeds_four_jobs),
        cmocka_unit_test(the_advised_cache_lies_in_the_path_however_that_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
