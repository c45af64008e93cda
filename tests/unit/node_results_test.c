/* Comparing nodes, on simulated results. With NODE_RESULTS_OUTPUT=DIR, the table and the page of
 * 2000 nodes are left there to look at. */
#include "cluster/outliers.h"
#include "cluster/retest.h"
#include "probe/measure.h"
#include "reports.h"
#include "view/nodes.h"

#include <math.h>

static struct node_results results, earlier;
static struct error error;
static uint64_t seed;
static const char *output;

/* Healthy nodes differ by a tenth or so. */
static double about(double value)
{
    return value * (0.9 + (double)(probe_random(&seed) % 1000) / 5000);
}

/* Every fourth node is of an older model, which is three times as slow. */
static void simulate(struct node_results *out, size_t count)
{
    node_results_free(out);
    string_list_add(&out->paths, "/shared/<data>");
    out->time = (usec_t)1700000000 * SECOND;
    assert_int_equal(node_results_allocate(out, count), 0);
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = &out->entries[i];
        double *figures = entry->node.figures;
        double speed = i % 4 == 3 ? 20 : 60;
        snprintf(entry->name, sizeof entry->name, "n%04zu", i);
        SET(entry->node.model, i % 4 == 3 ? "Old" : "New");
        entry->repeats = 2;
        figures[FIG_CPUS] = i % 5 ? 64 : 8;
        figures[FIG_ONE_CORE] = about(speed);
        figures[FIG_SLOWEST_CORE] = about(speed * 0.8);
        figures[FIG_ALL_CORES] = about(speed * 0.9) * figures[FIG_CPUS];
        figures[FIG_CLOCK] = about(speed / 20);
        figures[FIG_SLOWEST_CLOCK] = about(speed / 25);
        figures[FIG_MEMORY_RATE] = about(3e9) * figures[FIG_CPUS];
        entry->paths[0].chain.kind = STORAGE_NETWORK;
        figures = entry->paths[0].figures;
        figures[FIG_RANDOM_READ] = about(0.8);
        figures[FIG_OPEN] = about(0.5);
        figures[FIG_LOOKUP] = about(0.3);
        figures[FIG_STREAM] = about(900e6);
    }
}

static void assert_outlier(const struct node_results *against, const char *expected)
{
    assert_int_equal(outliers_find(&results, against), 0);
    char *list = outliers_hostlist(&results);
    assert_string_equal(list, expected);
    free(list);
}

static const char *shown_by(void (*print)(const struct node_results *, FILE *), const char *name)
{
    static char *text;
    size_t size = 0;
    free(text);
    FILE *out = open_memstream(&text, &size);
    print(&results, out);
    assert_int_equal(fclose(out), 0);
    assert_harmless(text);
    assert_numbers_are_sound(text);
    if (output && name) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", output, name);
        write_file(path, "%s", text);
    }
    return text;
}

static void of_2000_nodes_the_sick_are_found_and_fit_two_screens(void **state)
{
    (void)state;
    simulate(&results, 2000);
    assert_outlier(NULL, "");
    results.entries[7].node.figures[FIG_ONE_CORE] /= 100;
    results.entries[1500].node.figures[FIG_SLOWEST_CLOCK] /= 3;
    results.entries[1999].paths[0].status = PATH_HUNG;
    for (size_t i = 400; i < 440; i++)
        results.entries[i].paths[0].figures[FIG_RANDOM_READ] *= 10;
    for (size_t i = 1000; i < 1300; i++) {
        results.entries[i].state = i % 100 ? NODE_BUSY : NODE_DRAINED;
        SET(results.entries[i].reason, i % 100 ? "all its CPUs are allocated" : "new disk");
    }
    assert_outlier(NULL, "n[0007,0400-0439,1500,1999]");
    const char *text = shown_by(node_results_print, "nodes.txt");
    assert_in_range(occurrences(text, "\n"), 20, 48);
    assert_contains(text, "43 of 1,700 nodes are odd; 300 more could not be measured.\n");
    assert_contains(text, "n[1000,1100,1200]: drained (new disk).\n");
    assert_contains(text, "\n--exclude='n[0007,0400-0439,1500,1999]'\n");
    text = shown_by(node_results_print_html, "nodes.html");
    assert_int_equal(occurrences(text, "<i class"), 2000);
    assert_lacks(text, "<data>");
}

static void one_of_two_can_be_an_outlier_but_not_for_a_trifle(void **state)
{
    (void)state;
    simulate(&results, 2);
    results.entries[0].paths[0].figures[FIG_LOOKUP] = 0.002;
    results.entries[1].paths[0].figures[FIG_LOOKUP] = 0.02;
    assert_outlier(NULL, "");
    results.entries[1].paths[0].figures[FIG_STREAM] /= 10;
    assert_outlier(NULL, "n0001");
}

static void a_neighbour_on_the_same_cores_is_no_fault_but_a_slow_clock_is(void **state)
{
    (void)state;
    simulate(&results, 3);
    double *figures = results.entries[1].node.figures;
    figures[FIG_ONE_CORE] /= 2.3;
    figures[FIG_ALL_CORES] /= 2.3;
    figures[FIG_SLOWEST_CORE] /= 2.3;
    assert_outlier(NULL, "");
    figures[FIG_CLOCK] /= 2;
    assert_outlier(NULL, "n0001");
    assert_contains(shown_by(node_results_print, NULL), "n0001: effective clock 1.");
    figures[FIG_CLOCK] *= 2;
    figures[FIG_ONE_CORE] /= 2;
    assert_outlier(NULL, "n0001");
}

static void a_path_that_fails_everywhere_flags_no_node(void **state)
{
    (void)state;
    simulate(&results, 3);
    results.entries[0].paths[0].status = results.entries[1].paths[0].status = PATH_FAILED;
    assert_outlier(NULL, "n[0000-0001]");
    results.entries[2].paths[0].status = PATH_FAILED;
    assert_outlier(NULL, "");
    assert_contains(shown_by(node_results_print, NULL), "failed on every node");
}

static void a_node_with_no_peer_is_held_against_its_own_past(void **state)
{
    (void)state;
    simulate(&results, 4);
    assert_outlier(NULL, "");
    json_t *saved = node_results_json(&results);
    node_results_free(&earlier);
    assert_int_equal(node_results_parse(saved, &earlier, &error), 0);
    json_decref(saved);
    results.entries[3].node.figures[FIG_CLOCK] /= 3;
    for (size_t i = 0; i < 4; i++)
        results.entries[i].paths[0].figures[FIG_RANDOM_READ] *= 10;
    assert_outlier(NULL, "");
    assert_outlier(&earlier, "n0003");
    assert_contains(shown_by(node_results_print, NULL), "Worse on the whole");
}

static void a_fault_that_most_nodes_have_is_found(void **state)
{
    (void)state;
    simulate(&results, 3);
    for (size_t i = 1; i < 3; i++)
        results.entries[i].paths[0].figures[FIG_RANDOM_READ] *= 8;
    assert_outlier(NULL, "n[0001-0002]");
    /* The server itself is no standard for its clients. */
    results.entries[0].paths[0].chain.kind = STORAGE_UNKNOWN;
    assert_outlier(NULL, "");

    simulate(&results, 200);
    results.entries[0].paths[0].figures[FIG_STREAM] *= 4;
    assert_outlier(NULL, "");
    for (size_t i = 20; i < 200; i++)
        results.entries[i].node.figures[FIG_CLOCK] /= 3;
    assert_outlier(NULL, "n[0020-0199]");
}

static void a_fault_that_all_nodes_have_shows_against_their_hardware(void **state)
{
    (void)state;
    simulate(&results, 3);
    for (size_t i = 0; i < 3; i++)
        results.entries[i].node.figures[FIG_RATED_CLOCK] = 3;
    assert_outlier(NULL, "");
    for (size_t i = 0; i < 3; i++)
        results.entries[i].paths[0].figures[FIG_LOOKUP] = 20;
    assert_outlier(NULL, "");
    assert_contains(shown_by(node_results_print, NULL),
                    "but /shared/<data> is slow from all of them.");
    for (size_t i = 0; i < 3; i++)
        results.entries[i].node.figures[FIG_CLOCK] = 0.8;
    assert_outlier(NULL, "n[0000-0002]");
    assert_contains(shown_by(node_results_print, NULL), "All 3 nodes have a fault.");
    assert_contains(shown_by(node_results_print, NULL), "0.80 GHz, where its hardware should give");
}

static void all_nodes_are_held_against_their_own_past(void **state)
{
    (void)state;
    simulate(&earlier, 3);
    simulate(&results, 3);
    for (size_t i = 0; i < 3; i++)
        results.entries[i].node.figures[FIG_MEMORY_RATE] /= 4;
    assert_outlier(NULL, "");
    assert_outlier(&earlier, "n[0000-0002]");
}

static void each_fault_of_a_node_is_named(void **state)
{
    (void)state;
    simulate(&results, 3);
    double *figures = results.entries[1].node.figures;
    for (enum figure figure = FIG_ONE_CORE; figure <= FIG_SLOWEST_CLOCK; figure++)
        figures[figure] /= 50;
    results.entries[1].paths[0].figures[FIG_STREAM] /= 4;
    assert_outlier(NULL, "n0001");
    char text[1000];
    node_results_describe(&results, &results.entries[1], text, sizeof text);
    assert_contains(text, "GFLOPS");
    assert_contains(text, "/shared/<data>: stream");
}

/* Retries three nodes whose first figures for the clock are `first`. Each later measurement of a
 * node gives its `later` one. Returns how many there were. */
static size_t retry(const double first[3], const double later[3])
{
    size_t measured = 0;
    simulate(&results, 3);
    for (size_t i = 0; i < 3; i++) {
        results.entries[i].node.figures[FIG_CLOCK] = first[i];
        results.entries[i].repeats = 0;
    }
    struct retest *retest = retest_new(&results);
    while (outliers_find(&results, NULL) == 0 && retest_plan(retest)) {
        for (size_t i = 0; i < 3; i++) {
            struct node_result old = results.entries[i].node;
            assert_false(retest_asks(retest, i, 0));
            if (!retest_asks(retest, i, SUBJECT_NODE))
                continue;
            results.entries[i].node.figures[FIG_CLOCK] = later[i];
            retest_measured(retest, i, SUBJECT_NODE, old.figures);
            measured++;
        }
        retest_conclude(retest);
    }
    retest_free(retest);
    return measured;
}

static void an_outlier_is_measured_twice_more_beside_a_healthy_node(void **state)
{
    (void)state;
    assert_int_equal(retry((double[]){60, 60, 60}, (double[]){1, 1, 1}), 0);
    assert_int_equal(retry((double[]){60, 60, 30}, (double[]){60, 60, 30}), 4);
    assert_outlier(NULL, "n0002");
    assert_int_equal(results.entries[0].repeats, 0);
    assert_int_equal(results.entries[2].repeats, 2);
}

static void a_slow_spell_for_all_excuses_only_as_much(void **state)
{
    (void)state;
    retry((double[]){60, 60, 30}, (double[]){30, 30, 30});
    assert_outlier(NULL, "");
    retry((double[]){60, 60, 10}, (double[]){30, 30, 5});
    assert_outlier(NULL, "n0002");
}

static void a_spell_that_also_lowered_the_median_is_no_excuse(void **state)
{
    (void)state;
    retry((double[]){92, 49, 25}, (double[]){47, 49, 25});
    assert_outlier(NULL, "n0002");
}

static void a_node_that_others_retests_make_look_slow_gets_its_own(void **state)
{
    (void)state;
    retry((double[]){30, 30, 10}, (double[]){60, 60, 60});
    assert_outlier(NULL, "");
    retry((double[]){30, 30, 10}, (double[]){60, 30, 60});
    assert_outlier(NULL, "n0001");
    assert_int_equal(results.entries[1].repeats, 2);
}

static void an_excuse_must_hold_against_the_final_median(void **state)
{
    (void)state;
    /* The second node has no figure, so the other two are compared. */
    retry((double[]){30, NAN, 10}, (double[]){60, NAN, 30});
    assert_outlier(NULL, "n0002");
}

static void set_latencies(struct entry *entry, size_t path, double milliseconds)
{
    double *figures = entry->paths[path].figures;
    figures[FIG_RANDOM_READ] = milliseconds;
    figures[FIG_OPEN] = 2 * milliseconds;
    figures[FIG_LOOKUP] = 3 * milliseconds;
}

static void a_slow_spell_excuses_more_figures_than_a_node_has_findings(void **state)
{
    (void)state;
    node_results_free(&results);
    for (int path = 0; path < NODE_RESULTS_PATHS; path++)
        string_list_addf(&results.paths, "/shared/%d", path);
    assert_int_equal(node_results_allocate(&results, 2), 0);
    for (size_t path = 0; path < NODE_RESULTS_PATHS; path++) {
        set_latencies(&results.entries[0], path, 1);
        set_latencies(&results.entries[1], path, 10);
        /* So that the worst findings are one of each path. */
        results.entries[1].paths[path].figures[FIG_RANDOM_READ] = 30;
        results.entries[1].paths[path].figures[FIG_OPEN] = 40;
    }
    struct retest *retest = retest_new(&results);
    while (outliers_find(&results, NULL) == 0 && retest_plan(retest)) {
        for (size_t i = 0; i < 2 * (size_t)NODE_RESULTS_PATHS; i++) {
            size_t node = i % 2;
            size_t path = i / 2;
            struct path_result old = results.entries[node].paths[path];
            if (!retest_asks(retest, node, (int)path))
                continue;
            set_latencies(&results.entries[node], path, 50);
            retest_measured(retest, node, (int)path, old.figures);
        }
        retest_conclude(retest);
    }
    retest_free(retest);
    assert_false(entry_is_outlier(&results.entries[1]));
}

static void results_of_format_1_open_whole(void **state)
{
    (void)state;
    node_results_free(&results);
    assert_int_equal(node_results_load(FIXTURES "/nodes/v1.json", &results, &error), 0);
    assert_int_equal(results.count, 3);
    assert_string_equal(results.paths.items[0], "/shared/data");
    assert_outlier(NULL, "n3");
    assert_in_range(results.entries[2].paths[0].figures[FIG_RANDOM_READ], 20, 21);
    assert_int_equal(results.entries[0].paths[0].chain.kind, STORAGE_NETWORK);
}

static void mutated_results_are_refused_or_compare_soundly(void **state)
{
    static const char *const values[] = {"0",    "-1", "1e300", "1e-300",
                                         "null", "[]", "{}",    "\"\\u001b\""};
    size_t accepted = 0;
    (void)state;
    simulate(&results, 4);
    assert_outlier(NULL, "");
    json_t *saved = node_results_json(&results);
    char *text = json_dumps(saved, JSON_COMPACT);
    for (int round = 0; round < 1500; round++) {
        const char *colon = strchr(text + probe_random(&seed) % strlen(text), ':');
        if (!colon)
            continue;
        write_file("saved", "%.*s%s%s", (int)(colon + 1 - text), text,
                   values[probe_random(&seed) % 8], colon + strcspn(colon, ",}"));
        node_results_free(&earlier);
        if (node_results_load("saved", &earlier, &error) < 0)
            continue;
        accepted++;
        assert_int_equal(outliers_find(&results, &earlier), 0);
        (void)shown_by(node_results_print, NULL);
    }
    assert_in_range(accepted, 500, 1500);
    node_results_free(&earlier);
    write_file("saved", "%.200s", text);
    assert_int_equal(node_results_load("saved", &earlier, &error), -EBADMSG);
    assert_contains(error.text, "cut off");
    write_file("saved", "{\"format\":\"hither-nodes\",\"version\":2}");
    assert_int_equal(node_results_load("saved", &earlier, &error), -ENOTSUP);
    assert_contains(error.text, "newer");
    free(text);
    json_decref(saved);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(of_2000_nodes_the_sick_are_found_and_fit_two_screens),
        cmocka_unit_test(one_of_two_can_be_an_outlier_but_not_for_a_trifle),
        cmocka_unit_test(a_neighbour_on_the_same_cores_is_no_fault_but_a_slow_clock_is),
        cmocka_unit_test(a_path_that_fails_everywhere_flags_no_node),
        cmocka_unit_test(a_node_with_no_peer_is_held_against_its_own_past),
        cmocka_unit_test(a_fault_that_most_nodes_have_is_found),
        cmocka_unit_test(a_fault_that_all_nodes_have_shows_against_their_hardware),
        cmocka_unit_test(all_nodes_are_held_against_their_own_past),
        cmocka_unit_test(each_fault_of_a_node_is_named),
        cmocka_unit_test(an_outlier_is_measured_twice_more_beside_a_healthy_node),
        cmocka_unit_test(a_slow_spell_for_all_excuses_only_as_much),
        cmocka_unit_test(a_spell_that_also_lowered_the_median_is_no_excuse),
        cmocka_unit_test(a_node_that_others_retests_make_look_slow_gets_its_own),
        cmocka_unit_test(an_excuse_must_hold_against_the_final_median),
        cmocka_unit_test(a_slow_spell_excuses_more_figures_than_a_node_has_findings),
        cmocka_unit_test(results_of_format_1_open_whole),
        sandboxed_test(mutated_results_are_refused_or_compare_soundly),
    };
    output = getenv("NODE_RESULTS_OUTPUT");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
