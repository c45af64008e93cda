#include "view/report.h"

#include "reports.h"
#include "view/terminal.h"

#include <sys/ioctl.h>

#define HOSTILE "<script>\"'&\033[2J\n\xff"

static struct record record, baseline;
static struct report report;

static int start_afresh(void **state)
{
    (void)state;
    sample_record(&record);
    sample_record(&baseline);
    SET(baseline.host, "node03");
    baseline.elapsed = 20;
    baseline.seconds[ACT_OPEN] = 0;
    sample_report(&report, &record);
    return clearenv();
}

static struct task tasks[REPORT_STRAGGLERS + 1];

static void add_runs(size_t stragglers)
{
    report.baseline = &baseline;
    report.run_count = 100;
    report.fastest = 15;
    report.median = 20;
    report.slowest = 40;
    SET(report.interference, "The jobs slow each other down.");
    report.tasks = tasks;
    while (report.straggler_count < stragglers) {
        tasks[report.task_count++] = (struct task){report.stragglers[report.straggler_count].file,
                                                   "node17", 40, .lags = true};
        report.stragglers[report.straggler_count++] =
            (struct straggler){"runs/7.json", "node17", 40, "slow-storage"};
    }
    tasks[report.task_count++] =
        (struct task){"runs/8.json", "node18", 20, {[ACT_OPEN] = 20}, .cause = "slow-opens"};
}

static void assert_fits_a_screen(const char *text)
{
    assert_in_range(occurrences(text, "\n"), 1, 23);
    for (const char *line = text; *line; line = strchr(line, '\n') + 1)
        assert_in_range(strcspn(line, "\n"), 0, 80);
}

static void assert_in_order(const char *text, const char *const *parts)
{
    for (; *parts; parts++) {
        assert_contains(text, *parts);
        text = strstr(text, *parts);
    }
}

/* How often `mark` is in the bar that follows `name`. */
static size_t cells(const char *text, const char *name, char mark)
{
    size_t count = 0;
    assert_contains(text, name);
    for (const char *at = strchr(strstr(text, name), '['); *at != ']'; at++)
        count += *at == mark;
    return count;
}

static void a_usual_report_is_one_screen(void **state)
{
    (void)state;
    const char *text = printed(report_print, &report);
    assert_fits_a_screen(text);
    assert_in_order(
        text, (const char *[]){"The job took 40 s", "] 40 s\n", "O opens and lookups 20 s (50%)",
                               "share each instant", "1. slow-opens, 20 s", "10,000 calls",
                               "In /lab/images, on /lab (nfs4).", "Let hither fetch",
                               "\n     hither run -- python train.py\n", "2. random-reads",
                               "10,000 calls", "Estimate: about 12 s", NULL});
    assert_lacks(text, "locks");
    assert_int_equal(cells(text, "\n[", 'r'), cells(text, "\n[", '#'));
    assert_int_equal(cells(text, "\n[", ' '), 0);
}

static void later_findings_get_one_line_each(void **state)
{
    (void)state;
    add_finding(&report, "sync", 3);
    add_finding(&report, "lock-wait", 2);
    const char *text = printed(report_print, &report);
    assert_fits_a_screen(text);
    assert_contains(text, "hither run -- python train.py\n");
    assert_contains(text, "\n3. sync, 3.0 s: waiting for storage, in /lab/images\n4. lock-wait");
}

static void a_command_is_never_wrapped_or_cut(void **state)
{
    (void)state;
    char *command = report.findings[0].command;
    for (size_t i = 0; i < REPORT_TEXT - 1; i++)
        command[i] = i % 10 == 5 ? ' ' : 'x';
    assert_contains(printed(report_print, &report), command);
    assert_contains(printed(report_print_html, &report), command);
}

static void two_bars_have_one_scale(void **state)
{
    (void)state;
    report.baseline = &baseline;
    const char *text = printed(report_print, &report);
    assert_fits_a_screen(text);
    assert_int_equal(cells(text, "\nfirst", 'r'), cells(text, "\nsecond", 'r'));
    assert_in_range(cells(text, "\nfirst", ' '), 28, 29);
    assert_int_equal(cells(text, "\nsecond", ' '), 0);
    assert_contains(text, "opens and lookups 0 ms -> 20 s");
    assert_int_equal(occurrences(printed(report_print_html, &report), "c0\" style=\"width:25.00%"),
                     2);
}

static void many_runs_name_their_stragglers(void **state)
{
    (void)state;
    add_runs(REPORT_STRAGGLERS);
    report.note_count = 1;
    SET(report.notes[0], "Two records were cut off.");
    assert_in_order(printed(report_print, &report),
                    (const char *[]){"\nmedian", "\nslowest",
                                     "100 runs: fastest 15 s, median 20 s, slowest 40 s",
                                     "runs/7.json took 40 s on node17: slow-storage", "and 29 more",
                                     "slow each other down", "Note: Two records", NULL});
    assert_int_equal(occurrences(printed(report_print_html, &report), "runs/7.json"),
                     REPORT_STRAGGLERS);
    assert_in_order(printed(report_print_html, &report),
                    (const char *[]){"<th>task<", "runs/7.json", "slow-storage <b>straggler",
                                     "runs/8.json", "node18", "slow-opens", "width:50.00%",
                                     "the slowest 33.", NULL});
}

static void a_log_is_ascii_unless_the_locale_is_utf8(void **state)
{
    (void)state;
    setenv("LANG", "en_GB.UTF-8", 1);
    assert_contains(printed(report_print, &report), "[\u2588\u2588");
    setenv("LC_ALL", "C", 1);
    for (const char *at = printed(report_print, &report); *at; at++)
        assert_true(*at == '\n' || (*at >= ' ' && *at <= '~'));
}

static void only_a_terminal_has_colour_and_a_size(void **state)
{
    (void)state;
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    if (master < 0)
        skip();
    assert_int_equal(unlockpt(master), 0);
    FILE *out = fdopen(open(ptsname(master), O_WRONLY | O_NOCTTY), "w");
    assert_int_equal(ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_row = 50, .ws_col = 60}), 0);
    struct terminal terminal = terminal_of(out);
    assert_true(terminal.colour);
    assert_int_equal(terminal.width, 60);
    assert_int_equal(terminal.height, 50);
    setenv("NO_COLOR", "1", 1);
    assert_false(terminal_of(out).colour);
    fclose(out);
    close(master);
}

static void wrapping_keeps_words_and_quantities_whole(void **state)
{
    (void)state;
    char text[200] = "";
    struct terminal terminal = {
        .out = fmemopen(text, sizeof text, "w"), .width = 12, .colour = true};
    terminal_wrap(&terminal, STYLE_BOLD, 2, "it took 12 ms in /a/long  name/of/it ok");
    fclose(terminal.out);
    assert_string_equal(text, "\033[1m  it took\n  12 ms in\n  /a/long  name/of/it\n  ok\033[0m\n");
    assert_int_equal(terminal.rows, 5);
    assert_int_equal(terminal_columns("\xc3\xa9\xe6\x97\xa5\xff"), 1 + 2 + 4);
}

/* `expected` is JSON with ' for ". */
static void assert_member(const json_t *object, const char *key, const char *expected)
{
    char *text = json_dumps(json_object_get(object, key), JSON_ENCODE_ANY | JSON_COMPACT);
    assert_non_null(text);
    for (char *quote = text; (quote = strchr(quote, '"'));)
        *quote = '\'';
    assert_string_equal(text, expected);
    free(text);
}

static void json_has_plain_numbers_and_nulls(void **state)
{
    (void)state;
    report.findings[1] = (struct finding){.cause = "cpu-quota", .seconds = 1.5, .evidence = "E"};
    report.predicted = 0;
    record.exit_status = -1;
    json_t *json = printed_json(&report);
    assert_member(json, "elapsed_seconds", "40.0");
    assert_member(json_object_get(json, "parts"), "opens", "20.0");
    assert_int_equal(json_object_size(json_object_get(json, "parts")), PART_COUNT);
    const json_t *findings = json_object_get(json, "findings");
    assert_member(json_array_get(findings, 0), "mount", "'/lab'");
    assert_member(json_array_get(findings, 1), "seconds", "1.5");
    assert_member(json_array_get(findings, 1), "command", "null");
    static const char *const nulls[] = {"exit_status", "predicted_seconds", "baseline", "runs",
                                        "interference"};
    for (size_t i = 0; i < sizeof nulls / sizeof *nulls; i++)
        assert_member(json, nulls[i], "null");
    json_decref(json);
}

static void json_describes_many_runs(void **state)
{
    (void)state;
    add_runs(1);
    report.finding_count = 0;
    json_t *json = printed_json(&report);
    assert_member(json, "findings", "[]");
    assert_member(
        json, "runs",
        "{'count':100,'fastest_seconds':15.0,'median_seconds':20.0,'slowest_seconds':40.0}");
    assert_member(json, "stragglers",
                  "[{'file':'runs/7.json','host':'node17','elapsed_seconds':40.0,"
                  "'cause':'slow-storage'}]");
    assert_member(json_object_get(json, "baseline"), "host", "'node03'");
    json_decref(json);
}

static void the_ten_costliest_dirs_are_ranked(void **state)
{
    (void)state;
    record.dir_count = 0;
    for (int i = 0; i < 50; i++)
        add_dir(&record, "/lab/some", i * 7 % 50, 0);
    json_t *json = printed_json(&report);
    const json_t *dirs = json_object_get(json, "folders");
    assert_int_equal(json_array_size(dirs), 10);
    for (size_t i = 0; i < 10; i++)
        assert_int_equal(json_real_value(json_object_get(json_array_get(dirs, i), "seconds")),
                         49 - i);
    json_decref(json);
}

static void json_keeps_all_of_a_text_that_is_not_utf8(void **state)
{
    (void)state;
    memset(record.command, 0xe9, RECORD_COMMAND - 1);
    json_t *json = printed_json(&report);
    assert_int_equal(occurrences(json_string_value(json_object_get(json, "command")), "\\xe9"),
                     RECORD_COMMAND - 1);
    json_decref(json);
}

static void the_page_is_complete_and_loads_nothing(void **state)
{
    (void)state;
    const char *page = printed(report_print_html, &report);
    assert_in_order(page, (const char *[]){"<h1>The job took 40 s",
                                           "<b>slow-opens</b>",
                                           "<b>50%</b>",
                                           "Estimate",
                                           "CPUs in use",
                                           "may use 2<",
                                           "CPUs that it may use",
                                           "Number of calls",
                                           "10,000 slow",
                                           ">500 fast",
                                           "2,000 slow",
                                           ">7,000 fast",
                                           "/lab/images",
                                           "/lab/labels",
                                           "python train.py --data",
                                           "node17",
                                           "2023-11-14 22:13:20 UTC",
                                           "5.14.0",
                                           "Some CPU",
                                           "quota of 2, 8.0 GB",
                                           "</html>",
                                           NULL});
    assert_int_equal(occurrences(page, "<svg"), 4);
    static const char *const outside[] = {"<script", "<link", "src=", "href=", "url(", "@import"};
    for (size_t i = 0; i < sizeof outside / sizeof *outside; i++)
        assert_lacks(page, outside[i]);
}

static void users_text_stays_text(void **state)
{
    (void)state;
    add_runs(1);
    report.note_count = 1;
    struct finding *finding = &report.findings[0];
    struct dir *dir = &record.dirs[0];
    char *const texts[] = {record.command,
                           record.host,
                           record.kernel,
                           record.job_id,
                           record.cpu.model,
                           baseline.host,
                           dir->location.path,
                           dir->location.mount,
                           dir->location.type,
                           report.verdict,
                           report.notes[0],
                           report.interference,
                           finding->evidence,
                           finding->advice,
                           finding->command,
                           finding->location.path,
                           finding->location.mount,
                           finding->location.type,
                           report.stragglers[0].file,
                           tasks[0].host};
    size_t count = sizeof texts / sizeof *texts;
    for (size_t i = 0; i < count; i++)
        memcpy(texts[i], HOSTILE, sizeof HOSTILE);
    assert_prints_soundly(&report);
    /* The host is there twice. */
    assert_int_equal(occurrences(printed(report_print_html, &report),
                                 "&lt;script&gt;&quot;&#39;&amp;\\x1b[2J\\n\\xff"),
                     count + 1);
}

static void an_empty_record_has_no_charts(void **state)
{
    (void)state;
    memset(&record, 0, sizeof record);
    assert_prints_soundly(&report);
    assert_lacks(printed(report_print, &report), "[");
    assert_lacks(printed(report_print_html, &report), "<svg");
}

static void extreme_numbers_stay_within_the_charts(void **state)
{
    (void)state;
    static const double extremes[] = {0, 1e-9, 1, 1e12};
    double *const numbers[] = {&record.elapsed, &record.seconds[ACT_OPEN], &record.moment_length,
                               &record.moments[3].cpu_seconds, &record.cpu.quota};
    report.baseline = &baseline;
    record.moments[3].seconds[PART_COMPUTING] = 0;
    record.calls[ACT_OPEN].slow_count = record.calls[ACT_OPEN].buckets[LATENCY_BUCKETS - 1] =
        INT64_MAX;
    for (unsigned choice = 0; choice < 1024; choice++) {
        for (unsigned i = 0; i < 5; i++)
            *numbers[i] = extremes[choice >> 2 * i & 3];
        assert_prints_soundly(&report);
    }
    assert_contains(printed(report_print_html, &report), ">0 fast");
}

#define fresh_test(test) cmocka_unit_test_setup(test, start_afresh)

int main(void)
{
    const struct CMUnitTest tests[] = {
        fresh_test(a_usual_report_is_one_screen),
        fresh_test(later_findings_get_one_line_each),
        fresh_test(a_command_is_never_wrapped_or_cut),
        fresh_test(two_bars_have_one_scale),
        fresh_test(many_runs_name_their_stragglers),
        fresh_test(a_log_is_ascii_unless_the_locale_is_utf8),
        fresh_test(only_a_terminal_has_colour_and_a_size),
        fresh_test(wrapping_keeps_words_and_quantities_whole),
        fresh_test(json_has_plain_numbers_and_nulls),
        fresh_test(json_describes_many_runs),
        fresh_test(the_ten_costliest_dirs_are_ranked),
        fresh_test(json_keeps_all_of_a_text_that_is_not_utf8),
        fresh_test(the_page_is_complete_and_loads_nothing),
        fresh_test(users_text_stays_text),
        fresh_test(an_empty_record_has_no_charts),
        fresh_test(extreme_numbers_stay_within_the_charts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
