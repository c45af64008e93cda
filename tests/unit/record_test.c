/* FUZZ_ROUNDS makes the fuzzer run longer, and FUZZ_SEED makes it try other records. */
#include "why/record_file.h"

#include "reports.h"

#include <errno.h>
#include <math.h>

#define HEAD "{\"format\":\"hither-record\",\"version\":1"
#define COUNT(array) (sizeof(array) / sizeof *(array))

static struct record record, loaded;
static unsigned long fuzz_rounds = 3000, fuzz_seed = 1;

/* The text of `record`, good until the next call. It is also left in the file "record". */
static const char *saved(void)
{
    static char text[RECORD_MAX_SIZE];
    assert_int_equal(record_save(&record, "record"), 0);
    FILE *file = fopen("record", "re");
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return text;
}

/* From a block of just that size, so that a sanitizer sees any read past its end. */
static int parse_bytes(const char *text, size_t size)
{
    char *copy = malloc(size ? size : 1);
    memcpy(copy, text, size);
    int error = record_parse(copy, size, &loaded);
    free(copy);
    return error;
}

static int parse(const char *text)
{
    return parse_bytes(text, strlen(text));
}

/* Each has all 13 digits that are saved, and differs from the last. */
static double next_amount(void)
{
    static double whole = 1234567;
    return ++whole + 0.015625;
}

static uint64_t next_count(void)
{
    static uint64_t count = INT64_MAX;
    return count--;
}

static void fill_amounts(double *amounts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        amounts[i] = next_amount();
}

#define FILL(array, byte) memset(array, byte, sizeof(array) - 1)

static void fill_location(struct location *location, int byte)
{
    FILL(location->path, byte);
    FILL(location->mount, byte);
    FILL(location->type, byte);
    location->remote = location->keeps_listings = true;
}

static void fill_patterns(int byte)
{
    for (; record.busy_count < RECORD_BUSY_FILES; record.busy_count++) {
        struct busy_file *file = &record.busy[record.busy_count];
        FILL(file->path, byte);
        fill_location(&file->location, byte);
        file->is_dir = true;
        file->size = file->opens = file->read_bytes = next_count();
        file->waiting = file->computing = next_amount();
    }
    for (; record.search_count < RECORD_SEARCHES; record.search_count++) {
        struct search *search = &record.searches[record.search_count];
        FILL(search->name, byte);
        fill_location(&search->location, byte);
        search->length = search->visited = next_count();
        search->seconds = next_amount();
    }
    for (; record.nfs_count < RECORD_NFS_MOUNTS; record.nfs_count++) {
        struct nfs_mount *nfs = &record.nfs[record.nfs_count];
        FILL(nfs->mount, byte);
        nfs->all = (struct nfs_times){1, 2, 3, 4};
        nfs->small = (struct nfs_times){5, 6, 7, 8};
        nfs->resending = nfs->best_round_trip = next_amount();
    }
    for (enum file_use use = 0; use < USE_COUNT; use++)
        record.groups[use] = (struct file_group){1, 2, 3, next_count(), 5, 6};
    struct record_outlook *outlook = &record.outlook;
    outlook->is_known = outlook->looks_ahead = outlook->writes_back = outlook->has_frozen = true;
    outlook->storage.is_limit = true;
    outlook->cache_room = next_count();
    outlook->storage.round_trip = outlook->storage.rate = outlook->storage.requests = next_amount();
}

static void fill_lists(int byte)
{
    record.dir_count = RECORD_DIRS;
    for (struct dir *dir = record.dirs; dir < record.dirs + RECORD_DIRS; dir++) {
        fill_location(&dir->location, byte);
        dir->listings = dir->made_parts = next_count();
        fill_amounts(dir->seconds, ACT_COUNT);
    }
    record.library_count = RECORD_LIBRARIES;
    for (size_t i = 0; i < RECORD_LIBRARIES; i++) {
        FILL(record.libraries[i].path, byte);
        record.libraries[i].size = record.libraries[i].instructions[INSTRUCTION_WIDE] =
            next_count();
        record.libraries[i].seconds = next_amount();
    }
    record.setting_count = RECORD_SETTINGS;
    for (size_t i = 0; i < RECORD_SETTINGS; i++) {
        FILL(record.settings[i].name, byte);
        FILL(record.settings[i].value, byte);
    }
    record.moment_count = RECORD_MOMENTS;
    for (size_t i = 0; i < RECORD_MOMENTS; i++) {
        record.moments[i].cpu_seconds = next_amount();
        fill_amounts(record.moments[i].seconds, PART_COUNT);
    }
}

static void fill_calls(struct calls *calls)
{
    *calls = (struct calls){.count = next_count(),
                            .bytes = 2,
                            .slow_count = 3,
                            .slow_bytes = 4,
                            .slow_seconds = next_amount(),
                            .futile_seconds = 0.5,
                            .missing_count = 5};
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        calls->buckets[i] = next_count();
}

/* Every list is full, and every text is as long as it can be and made of `byte`. */
static void fill_record(int byte)
{
    memset(&record, 0, sizeof record);
    record.mode = MODE_ATTACHED;
    record.started = 1700000000.125;
    record.elapsed = next_amount();
    record.moment_length = next_amount();
    record.exit_status = 137;
    record.finished = record.sped_up = record.stopped = record.blind = record.metered = true;
    record.cpu = (struct record_cpu){.present = 10,
                                     .allowed = 1,
                                     .quota = 2,
                                     .speed = 3,
                                     .user = 4,
                                     .system = 5,
                                     .throttled = 6,
                                     .crowded = 7,
                                     .stolen = 8,
                                     .used = 11,
                                     .runnable = 9,
                                     .has_avx2 = true,
                                     .unprofiled = true};
    record.memory = (struct record_memory){.limit = 1, .evicted = 2, .refaulted = 3};
    record.work = (struct record_work){.processes = 1,
                                       .threads = 2,
                                       .read_bytes = 3,
                                       .written_bytes = 4,
                                       .major_faults = 5,
                                       .wakeups = 10,
                                       .refused_locks = 11,
                                       .unreachable = 12,
                                       .stalled = 13,
                                       .longest_stall = 14,
                                       .files = 6,
                                       .footprint = 7,
                                       .code_faults = 8,
                                       .other_waiters = 9,
                                       .unbroken = 15,
                                       .opens_after_input = 16,
                                       .shares_memory = true,
                                       .database_locks = 17,
                                       .skipped = 18,
                                       .reading = 19,
                                       .doubtful = 20,
                                       .made_dirs = 21};
    FILL(record.command, byte);
    FILL(record.host, byte);
    FILL(record.kernel, byte);
    FILL(record.job_id, byte);
    FILL(record.cpu.model, byte);
    fill_amounts(record.seconds, ACT_COUNT);
    fill_amounts(record.thread_seconds, ACT_COUNT);
    for (size_t i = 0; i < ACT_CALLS; i++)
        fill_calls(&record.calls[i]);
    fill_amounts(record.overlapped, ACT_COUNT);
    fill_amounts(record.stalls, ACT_COUNT);
    fill_patterns(byte);
    fill_lists(byte);
}

static void the_fullest_record_is_under_6_mb_and_comes_back_whole(void **state)
{
    (void)state;
    /* A control character takes the most room in JSON. */
    static const int bytes[] = {'a', '"', '\\', 0x01, 0xff};
    for (size_t i = 0; i < COUNT(bytes); i++) {
        fill_record(bytes[i]);
        assert_in_range(strlen(saved()), 1, 6 * 1000 * 1000);
        assert_int_equal(record_load("record", &loaded), 0);
        assert_memory_equal(&loaded, &record, sizeof record);
    }
}

static void whatever_is_saved_can_be_loaded(void **state)
{
    (void)state;
    sample_record(&record);
    record.elapsed = NAN;
    record.seconds[ACT_OPEN] = INFINITY;
    record.cpu.user = -1;
    record.memory.limit = UINT64_MAX;
    record.exit_status = 256;
    memset(record.host, 'x', sizeof record.host);
    assert_int_equal(parse(saved()), 0);
    assert_true(loaded.elapsed == 0 && loaded.cpu.user == 0 && isfinite(loaded.seconds[ACT_OPEN]));
    assert_int_equal(loaded.exit_status, -1);
    assert_int_equal(strlen(loaded.host), sizeof loaded.host - 1);
}

static void every_prefix_is_cut_off(void **state)
{
    (void)state;
    sample_record(&record);
    SET(record.command, "echo '}]}\"\\' caf\xc3\xa9 \x01}");
    SET(record.host, "\xff}");
    const char *text = saved();
    size_t whole = strlen(text) - strlen("\n");
    for (size_t size = 1; size < whole; size++)
        assert_int_equal(parse_bytes(text, size), RECORD_CUT_OFF);
    assert_int_equal(parse_bytes(text, whole), 0);
}

static void other_files_are_foreign(void **state)
{
    (void)state;
    static const char *const texts[] = {"",
                                        "\177ELF",
                                        "{}",
                                        "[1,2",
                                        "{\"format\":\"other\",\"version\":1}",
                                        "[\"hither-record\"]",
                                        "{\"about\":\"hither-record\"}",
                                        "a log that names \"hither-record\"",
                                        "[ 50%] a log that names \"hither-record\" ["};
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_int_equal(parse(texts[i]), RECORD_FOREIGN);
}

static void only_a_regular_file_is_opened(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("fifo", 0600), 0);
    assert_int_equal(record_load("fifo", &loaded), RECORD_FOREIGN);
    assert_int_equal(record_load(".", &loaded), RECORD_FOREIGN);
    assert_int_equal(record_load("missing", &loaded), -ENOENT);
}

static void a_newer_version_is_refused_but_a_new_key_is_not(void **state)
{
    (void)state;
    assert_int_equal(parse("{\"format\":\"hither-record\",\"version\":2,\"host\":[]}"),
                     RECORD_TOO_NEW);
    assert_contains(record_error_text(RECORD_TOO_NEW), "newer hither");
    assert_int_equal(parse(HEAD ",\"gpus\":[1],\"elapsed\":3}"), 0);
    assert_true(loaded.elapsed == 3);
    assert_int_equal(loaded.exit_status, -1);
}

/* `before`, then `piece` many times, then `after`. */
static int parse_repeated(const char *before, const char *piece, size_t times, const char *after)
{
    char *text = malloc(strlen(before) + times * strlen(piece) + strlen(after) + 1);
    char *end = stpcpy(text, before);
    for (size_t i = 0; i < times; i++)
        end = stpcpy(end, piece);
    stpcpy(end, after);
    int error = parse(text);
    free(text);
    return error;
}

static void absurd_sizes_are_refused(void **state)
{
    (void)state;
    write_file("huge", HEAD "}");
    assert_int_equal(truncate("huge", RECORD_MAX_SIZE + 1), 0);
    assert_int_equal(record_load("huge", &loaded), RECORD_TOO_LARGE);
    assert_int_equal(parse_repeated(HEAD, " ", RECORD_MAX_SIZE, "}"), RECORD_TOO_LARGE);
    assert_int_equal(parse_repeated(HEAD ",\"x\":[", "{},", 1000000, "0]}"), RECORD_TOO_LARGE);
    assert_int_equal(parse_repeated(HEAD ",\"x\":", "[", 1000000, ""), RECORD_TOO_LARGE);
}

static void what_does_not_fit_its_array_is_damage(void **state)
{
    (void)state;
    assert_int_equal(parse_repeated(HEAD ",\"moments\":[", "{},", RECORD_MOMENTS, "{}]}"),
                     RECORD_DAMAGED);
    assert_int_equal(parse_repeated(HEAD ",\"host\":\"", "x", RECORD_NAME, "\"}"), RECORD_DAMAGED);
    assert_int_equal(parse_repeated(HEAD ",\"host\":{\"hex\":\"", "ff", RECORD_NAME, "\"}}"),
                     RECORD_DAMAGED);
}

static void wrong_types_and_values_are_damage(void **state)
{
    (void)state;
    static const char *const members[] = {"\"elapsed\":\"3\"",
                                          "\"elapsed\":-1",
                                          "\"elapsed\":1e300",
                                          "\"elapsed\":1e999",
                                          "\"elapsed\":null",
                                          "\"finished\":1",
                                          "\"mode\":\"other\"",
                                          "\"mode\":0",
                                          "\"exit_status\":256",
                                          "\"exit_status\":0.5",
                                          "\"host\":7",
                                          "\"host\":\"\\u0000\"",
                                          "\"host\":{\"hex\":\"f\"}",
                                          "\"host\":{\"hex\":\"zz\"}",
                                          "\"host\":{\"hex\":\"610062\"}",
                                          "\"seconds\":[]",
                                          "\"seconds\":{\"open\":true}",
                                          "\"cpu\":1",
                                          "\"cpu\":{\"allowed\":-1}",
                                          "\"cpu\":{\"allowed\":1.5}",
                                          "\"folders\":{}",
                                          "\"folders\":[1]",
                                          "\"version\":0",
                                          "\"elapsed\":1,\"elapsed\":2",
                                          "\"elapsed\":1}{"};
    for (size_t i = 0; i < COUNT(members); i++)
        if (parse_repeated(HEAD ",", members[i], 1, "}") != RECORD_DAMAGED)
            fail_msg("%s is not refused as damaged", members[i]);
}

static size_t random_below(size_t bound)
{
    return (size_t)lrand48() % bound;
}

struct mutant {
    char text[16 * 1024];
    size_t size;
};

static void replace_span(struct mutant *mutant, size_t at, size_t removed, const char *added,
                         size_t count)
{
    removed = removed < mutant->size - at ? removed : mutant->size - at;
    if (mutant->size - removed + count >= sizeof mutant->text)
        return;
    memmove(mutant->text + at + count, mutant->text + at + removed, mutant->size - at - removed);
    memcpy(mutant->text + at, added, count);
    mutant->size = mutant->size - removed + count;
    mutant->text[mutant->size] = '\0';
}

/* Changes a number or a text to another, which often leaves a record that the printers get. */
static void mutate_value(struct mutant *mutant, size_t at)
{
    static const char *const numbers[] = {
        "0",     "1",    "3",      "255",   "86400",    "1000000000000", "9223372036854775807",
        "-0.0",  "1e-9", "1e-320", "0.001", "0.999999", "1e12",          "-1",
        "1e308", "null"};
    static const char *const texts[] = {"\"\"",
                                        "\" \"",
                                        "\"<script>\"",
                                        "\"%s%n\"",
                                        "\"\\u001b[2J\\n\"",
                                        "\"\\u202e\"",
                                        "{\"hex\":\"ffc3\"}",
                                        "[]",
                                        "{}"};
    at += strcspn(mutant->text + at, ":[");
    if (at++ >= mutant->size || strchr("[{tf", mutant->text[at]))
        return;
    const char *value = mutant->text[at] == '"' ? texts[random_below(COUNT(texts))]
                                                : numbers[random_below(COUNT(numbers))];
    replace_span(mutant, at, strcspn(mutant->text + at, ",]}"), value, strlen(value));
}

static void mutate_bytes(struct mutant *mutant, size_t at)
{
    char piece[200];
    size_t from = random_below(mutant->size), count = random_below(sizeof piece);
    count = count < mutant->size - from ? count : mutant->size - from;
    memcpy(piece, mutant->text + from, count);
    switch (random_below(3)) {
    case 0:
        mutant->text[at] = (char)random_below(256);
        break;
    case 1:
        replace_span(mutant, at, count, "", 0);
        break;
    default:
        replace_span(mutant, at, 0, piece, count);
    }
}

static void check_accepted(unsigned long round)
{
    static struct report report;
    assert_true(loaded.dir_count <= RECORD_DIRS && loaded.moment_count <= RECORD_MOMENTS);
    assert_true(isfinite(loaded.elapsed) && loaded.elapsed >= 0);
    sample_report(&report, round % 3 == 2 ? &record : &loaded);
    report.baseline = round % 3 == 0 ? NULL : round % 3 == 1 ? &record : &loaded;
    SET(report.findings[0].location.path, loaded.dirs[0].location.path);
    snprintf(report.findings[0].command, REPORT_TEXT, "%.1000s", loaded.command);
    report.findings[0].seconds = report.predicted = loaded.seconds[ACT_OPEN];
    assert_prints_soundly(&report);
    if (round % 3 == 0)
        report_on_run(&loaded, &report);
    else
        report_on_pair(round % 3 == 1 ? &record : &loaded, round % 3 == 1 ? &loaded : &record,
                       &report);
    assert_prints_soundly(&report);
}

static void a_mutated_record_is_refused_or_prints_soundly(void **state)
{
    (void)state;
    sample_record(&record);
    const char *text = saved();
    unsigned long accepted = 0;
    srand48((long)fuzz_seed);
    for (unsigned long round = 0; round < fuzz_rounds; round++) {
        struct mutant mutant = {.size = 0};
        replace_span(&mutant, 0, 0, text, strlen(text));
        for (size_t left = 1 + random_below(8); left > 0 && mutant.size; left--)
            (random_below(6) ? mutate_value : mutate_bytes)(&mutant, random_below(mutant.size));
        int error = parse_bytes(mutant.text, mutant.size);
        if (error)
            assert_in_range(-error, -RECORD_FOREIGN, -RECORD_TOO_NEW);
        else
            check_accepted(accepted++);
    }
    print_message("%lu of %lu were accepted\n", accepted, fuzz_rounds);
    assert_in_range(accepted, fuzz_rounds / 10, fuzz_rounds - fuzz_rounds / 10);
}

static unsigned long number_from(const char *variable, unsigned long otherwise)
{
    const char *text = getenv(variable);
    return text ? strtoul(text, NULL, 10) : otherwise;
}

int main(void)
{
    /* The sandbox empties the environment. */
    fuzz_rounds = number_from("FUZZ_ROUNDS", fuzz_rounds);
    fuzz_seed = number_from("FUZZ_SEED", fuzz_seed);
    const struct CMUnitTest tests[] = {
        sandboxed_test(the_fullest_record_is_under_6_mb_and_comes_back_whole),
        sandboxed_test(whatever_is_saved_can_be_loaded),
        sandboxed_test(every_prefix_is_cut_off),
        sandboxed_test(other_files_are_foreign),
        sandboxed_test(only_a_regular_file_is_opened),
        sandboxed_test(a_newer_version_is_refused_but_a_new_key_is_not),
        sandboxed_test(absurd_sizes_are_refused),
        sandboxed_test(what_does_not_fit_its_array_is_damage),
        sandboxed_test(wrong_types_and_values_are_damage),
        sandboxed_test(a_mutated_record_is_refused_or_prints_soundly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
