/* For unit tests: a made-up run and its report, and what every printed report must satisfy. */
#pragma once

#include "sandbox.h"
#include "util/text.h"
#include "view/report.h"

#include <ctype.h>
#include <jansson.h>

#define SET(array, text) snprintf(array, sizeof(array), "%s", text)

typedef void printer(const struct report *report, FILE *out);

static inline void add_dir(struct record *record, const char *path, double opens, double reads)
{
    struct dir *dir = &record->dirs[record->dir_count++];
    *dir = (struct dir){.location = {.mount = "/lab", .type = "nfs4", .remote = true}};
    SET(dir->location.path, path);
    dir->seconds[ACT_OPEN] = opens;
    dir->seconds[ACT_READ_RANDOM] = reads;
}

static inline void add_slow_calls(struct calls *calls, uint64_t count, uint64_t microseconds)
{
    calls->slow_count += count;
    calls->slow_seconds += (double)(count * microseconds) / 1e6;
    calls->buckets[latency_bucket(microseconds)] += count;
}

/* 40 s, of which 20 went to opens and 10 to reads. */
static inline void sample_record(struct record *record)
{
    memset(record, 0, sizeof *record);
    SET(record->command, "python train.py --data /lab/images");
    SET(record->host, "node17");
    SET(record->kernel, "5.14.0");
    record->started = 1700000000;
    record->elapsed = 40;
    record->finished = record->metered = true;
    record->seconds[ACT_COMPUTE] = 10;
    record->seconds[ACT_OPEN] = 20;
    record->seconds[ACT_READ_RANDOM] = 10;
    record->cpu = (struct record_cpu){.model = "Some CPU", .allowed = 4, .quota = 2};
    record->memory.limit = 8000000000;
    record->calls[ACT_OPEN].count = 10500;
    add_slow_calls(&record->calls[ACT_OPEN], 10000, 2000);
    record->calls[ACT_READ_SMALL].count = 9000;
    add_slow_calls(&record->calls[ACT_READ_RANDOM], 2000, 5000);
    add_dir(record, "/lab/labels", 2, 0);
    add_dir(record, "/lab/images", 18, 10);
    record->libraries[record->library_count++] =
        (struct library){"/usr/lib/libblas.so.3", .size = 4096};
    record->settings[record->setting_count++] = (struct named_value){"OMP_NUM_THREADS", "4"};
    record->moment_length = 10;
    record->moment_count = 4;
    record->moments[0].seconds[PART_OPENS] = record->moments[1].seconds[PART_OPENS] = 10;
    record->moments[2].seconds[PART_READS] = record->moments[3].seconds[PART_COMPUTING] = 10;
    record->moments[3].cpu_seconds = 20;
}

static inline struct finding *add_finding(struct report *report, const char *cause, double seconds)
{
    struct finding *finding = &report->findings[report->finding_count++];
    *finding = (struct finding){
        .cause = cause,
        .seconds = seconds,
        .summary = "waiting for storage",
        .evidence = "The job made 10,000 calls that took 2 ms each, one after another, which is "
                    "the storage's round trip.",
        .advice = "Let hither fetch the files ahead of the job.",
        .command = "hither run -- python train.py",
        .location = {.path = "/lab/images", .mount = "/lab", .type = "nfs4"},
    };
    return finding;
}

static inline void sample_report(struct report *report, const struct record *record)
{
    memset(report, 0, sizeof *report);
    report->record = record;
    report->predicted = 12;
    SET(report->verdict, "The job took 40 s, and spent 75% of that waiting for storage, most of "
                         "it to open files in /lab/images.");
    add_finding(report, "slow-opens", 20);
    add_finding(report, "random-reads", 10);
}

/* Good until the next call. */
static inline const char *printed(printer *print, const struct report *report)
{
    static char *text;
    size_t size = 0;
    free(text);
    FILE *out = open_memstream(&text, &size);
    print(report, out);
    assert_int_equal(fclose(out), 0);
    assert_int_equal(strlen(text), size);
    return text;
}

static inline json_t *printed_json(const struct report *report)
{
    json_t *json = json_loads(printed(report_print_json, report), JSON_REJECT_DUPLICATES, NULL);
    assert_true(json_is_object(json));
    return json;
}

static inline size_t occurrences(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static inline void assert_lacks(const char *text, const char *part)
{
    if (strstr(text, part))
        fail_msg("\"%s\" is in \"%s\"", part, text);
}

/* It is UTF-8, and its only control character is the newline. */
static inline void assert_harmless(const char *text)
{
    while (*text) {
        struct glyph glyph = glyph_at(text);
        if (*text != '\n' && glyph.length != glyph.taken)
            fail_msg("a raw %s", glyph.text);
        text += glyph.taken;
    }
}

/* Nothing is printed as "nan" or "inf", and no size or place in a drawing is negative. */
static inline void assert_numbers_are_sound(const char *text)
{
    static const char *const words[] = {"nan", "inf"};
    for (size_t i = 0; i < 2; i++)
        for (const char *at = text; (at = strstr(at, words[i])); at++)
            if (!islower((unsigned char)at[3]) && (at == text || !islower((unsigned char)at[-1])))
                fail_msg("not a number: %.40s", at);
    assert_lacks(text, "=\"-");
    assert_lacks(text, "width:-");
}

static inline void assert_prints_soundly(const struct report *report)
{
    static printer *const printers[] = {report_print, report_print_html};
    for (size_t i = 0; i < 2; i++) {
        const char *text = printed(printers[i], report);
        assert_in_range(strlen(text), 1, 2 * 1000 * 1000);
        assert_harmless(text);
        assert_numbers_are_sound(text);
        assert_true(printers[i] == report_print || !strstr(text, "<script"));
    }
    json_t *json = printed_json(report);
    assert_true(json_is_array(json_object_get(json, "findings")));
    assert_true(json_is_number(json_object_get(json, "elapsed_seconds")));
    json_decref(json);
}
