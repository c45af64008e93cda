/* What the library decides for an open, a read, a lookup and a map, with no preload and no helper.
 * A temporary directory stands for the storage, and the tests put copies in the cache by hand. */
#include "cache/cache.h"
#include "client/changes.h"
#include "client/copies.h"
#include "client/lookup.h"
#include "client/mapping.h"
#include "client/observations.h"
#include "client/open.h"
#include "client/read.h"
#include "shm/external.h"
#include "shm/marks.h"
#include "shm/runs.h"

#include <errno.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

enum { SIZE = 8 };

/* The copy has other bytes than its original, which shows where a read came from. */
static const char original_bytes[SIZE] = "storage", cached_bytes[SIZE] = "cached!";

static char top[64], path[128];
static struct cache cache;

static void write_file(const char *name, const char *bytes)
{
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(write(fd, bytes, SIZE), SIZE);
    close(fd);
}

static struct attrs attrs_at(const char *name)
{
    struct attrs attrs;
    assert_int_equal(attrs_get(AT_FDCWD, name, 0, &attrs), 0);
    return attrs;
}

static int start_run(void **state)
{
    (void)state;
    snprintf(top, sizeof top, "/var/tmp/hither-client.XXXXXX");
    assert_non_null(mkdtemp(top));
    snprintf(path, sizeof path, "%s/cache", top);
    assert_int_equal(cache_open(path, 1 << 12, &cache), 0);
    snprintf(path, sizeof path, "%s/data", top);
    write_file(path, original_bytes);

    struct run *run = cache.run;
    run->started = 1;
    run->config.recheck = run->config.young_until = FOREVER;
    run->helper.alive_at = FOREVER;
    run->hints.serving = true;
    run_set_device(run, attrs_at(top).id.dev, DEVICE_REMOTE, 0);
    stats_note_remote_dir(&run->stats, top, strlen(top));
    session = (struct session){.state = SESSION_ON,
                               .shm = cache.shm,
                               .run = run,
                               .run_id = cache.run_id,
                               .uid = geteuid()};
    session_forked();
    return 0;
}

static int remove_entry(const char *name, const struct stat *st, int kind, struct FTW *where)
{
    (void)st, (void)kind, (void)where;
    return remove(name);
}

static int end_run(void **state)
{
    (void)state;
    for (int fd = 0; fd < fd_table_end; fd++) {
        if (slot_of(fd)) {
            fd_forget(fd);
            close(fd);
        }
    }
    session.state = SESSION_OFF;
    cache_close(&cache);
    return nftw(top, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static struct file room;

/* Does what the helper would: binds the path to a checked file, with a whole copy or none. */
static void bind_path(enum copy_state state)
{
    char copy[SHORT_PATH_MAX];
    struct attrs attrs = attrs_at(path);
    usec_t checked = shm_begin_check(cache.shm);
    struct file *file = file_add(cache.shm, cache.run, &attrs, (struct key){1, 2}, path, 0, &room);
    if (state == COPY_WHOLE) {
        copy_path(file, copy);
        char *slash = strrchr(copy, '/');
        *slash = '\0';
        assert_true(mkdir(copy, 0700) == 0 || errno == EEXIST);
        *slash = '/';
        write_file(copy, cached_bytes);
        struct timespec times[2] = {{attrs.mtime.sec, 0}, {attrs.mtime.sec, 0}};
        assert_int_equal(utimensat(AT_FDCWD, copy, times, 0), 0);
        file_set_copy(file, attrs_at(copy).id);
    }
    file_set_state(file, state);
    assert_true(file_confirm(file, &attrs, checked));
    name_bind(cache.shm, name_add(cache.shm, cache.run, path),
              (struct binding){checked, file->id, NAME_READABLE});
}

static void set_mark(enum mark mark)
{
    mark_set(cache.shm, cache.run_id, &(struct attrs){.id = attrs_at(path).id}, mark);
}

static enum reason reason_of(struct verdict verdict)
{
    assert_true(!verdict.file != !verdict.reason);
    return verdict.reason;
}

static enum reason open_reason(int flags)
{
    struct opening opening;
    return reason_of(decide_open(&opening, AT_FDCWD, path, flags));
}

/* Opens the original, as a wrapper does after a refusal. */
static int open_real(int flags)
{
    struct opening opening;
    assert_null(decide_open(&opening, AT_FDCWD, path, flags).file);
    int fd = open(path, flags | O_CLOEXEC);
    opening_end(&opening, fd);
    return fd;
}

static uint64_t times_charged(enum reason reason)
{
    return cache.run->stats.reasons[reason].calls;
}

static void assert_reads(int fd, const char *expected)
{
    char bytes[SIZE];
    struct iovec part = {bytes, SIZE};
    assert_int_equal(read_prepare(fd, &part, 1, 0), SIZE);
    assert_int_equal(read_parts(fd, &part, 1, 0, SIZE), SIZE);
    assert_memory_equal(bytes, expected, SIZE);
}

#define TEST(name) static void name(__attribute__((unused)) void **state)

TEST(an_open_is_served_only_from_a_whole_copy)
{
    assert_int_equal(open_reason(O_RDONLY), REASON_FIRST_LOOKUP);
    bind_path(COPY_ABSENT);
    assert_int_equal(open_reason(O_RDONLY), REASON_FIRST_READ);
    bind_path(COPY_WHOLE);

    struct opening opening;
    struct verdict verdict = decide_open(&opening, AT_FDCWD, path, O_RDONLY);
    assert_int_equal(reason_of(verdict), REASON_NONE);
    int fd = copy_open(verdict.file, O_RDONLY);
    assert_int_equal(opening_take_copy(&opening, verdict.file, fd), 0);
    assert_reads(fd, cached_bytes);
}

TEST(an_open_says_why_the_cache_lacks_the_file)
{
    struct run *run = cache.run;
    bind_path(COPY_ABSENT);
    run->helper.alive_at = 0;
    assert_int_equal(open_reason(O_RDONLY), REASON_NO_HELPER);
    run->outcome.cache_full = true;
    assert_int_equal(open_reason(O_RDONLY), REASON_CACHE_FULL);
    run->outcome.cache_slow = true;
    assert_int_equal(open_reason(O_RDONLY), REASON_CACHE_SLOW);
    run->outcome.cache_error = -EIO;
    assert_int_equal(open_reason(O_RDONLY), REASON_CACHE_FAILED);
    run->stats.cache_size = SIZE - 1;
    run->stats.is_published = true;
    assert_int_equal(open_reason(O_RDONLY), REASON_TOO_LARGE);
}

TEST(an_open_of_a_cached_file_is_refused_for_how_it_asks)
{
    bind_path(COPY_WHOLE);
    assert_int_equal(open_reason(O_RDONLY | O_NOATIME), REASON_FLAGS);
    assert_int_equal(open_reason(O_RDWR), REASON_FLAGS);
    session.is_bypassed = true;
    assert_int_equal(open_reason(O_RDONLY), REASON_BYPASSED);
    set_mark(MARK_LOCKED);
    assert_int_equal(open_reason(O_RDONLY), REASON_LOCKED);
    session.state = SESSION_UNSERVED;
    assert_int_equal(open_reason(O_RDONLY), REASON_OTHER_RIGHTS);
}

TEST(a_long_or_skipped_path_is_refused)
{
    struct opening opening;
    char long_path[SHORT_PATH_MAX + 1] = "/";
    memset(long_path + 1, 'x', SHORT_PATH_MAX - 1);
    assert_int_equal(decide_open(&opening, AT_FDCWD, long_path, O_RDONLY).reason, REASON_LONG_PATH);
    name_bind(cache.shm, name_add(cache.shm, cache.run, path),
              (struct binding){.checked = now(), .flags = NAME_IGNORED});
    assert_int_equal(open_reason(O_RDONLY), REASON_SKIPPED);
}

TEST(a_check_that_has_run_out_finds_a_change)
{
    bind_path(COPY_WHOLE);
    cache.run->config.recheck = 0;
    assert_int_equal(open_reason(O_RDONLY), REASON_NONE);
    assert_int_equal(times_charged(REASON_CHECK_DUE), 1);
    assert_int_equal(truncate(path, SIZE - 1), 0);
    assert_int_equal(open_reason(O_RDONLY), REASON_CHANGED);
}

TEST(input_from_outside_forces_a_check)
{
    bind_path(COPY_WHOLE);
    cache.run->config.is_close_to_open = true;
    run_note_external_input(cache.shm, cache.run);
    assert_int_equal(open_reason(O_RDONLY), REASON_NONE);
    assert_int_equal(times_charged(REASON_OUTSIDE_INPUT), 1);
}

TEST(a_change_of_the_debug_log_is_no_input)
{
    struct attrs attrs = attrs_at(path);
    cache.run->stats.log_file = attrs.id;
    observe_checked(&attrs);
    assert_int_equal(run_last_external_input(cache.shm, cache.run), 0);
    cache.run->stats.log_file = (struct inode_id){0};
    observe_checked(&attrs);
    assert_int_not_equal(run_last_external_input(cache.shm, cache.run), 0);
}

TEST(reads_of_an_original_turn_to_the_cache_once_it_has_the_file)
{
    int fd = open_real(O_RDONLY);
    assert_int_equal(reason_of(decide_read(slot_of(fd), fd, &room)), REASON_EARLY_READ);
    assert_reads(fd, original_bytes);
    bind_path(COPY_WHOLE);
    assert_int_equal(reason_of(decide_read(slot_of(fd), fd, &room)), REASON_NONE);
    assert_reads(fd, cached_bytes);

    struct totals totals;
    stats_total(&cache.run->stats, &totals);
    assert_int_equal(totals.remote_bytes, SIZE);
    assert_int_equal(totals.cached_bytes, SIZE);
}

TEST(reads_go_to_the_original_once_it_is_written_or_a_live_database)
{
    int fd = open_real(O_RDONLY);
    bind_path(COPY_WHOLE);
    (void)open_real(O_RDWR);
    assert_int_equal(times_charged(REASON_WRITTEN), 1);
    assert_int_equal(reason_of(decide_read(slot_of(fd), fd, &room)), REASON_WRITTEN);
    assert_reads(fd, original_bytes);
    set_mark(MARK_DATABASE);
    assert_int_equal(reason_of(decide_read(slot_of(fd), fd, &room)), REASON_LIVE_DATABASE);
}

TEST(a_file_that_is_not_at_rest_is_not_served)
{
    cache.run->config.young_until = 0;
    struct timespec times[2] = {{time(NULL) + 3600, 0}, {time(NULL) + 3600, 0}};
    assert_int_equal(utimensat(AT_FDCWD, path, times, 0), 0);
    int fd = open_real(O_RDONLY);
    assert_int_equal(times_charged(REASON_CHANGED_LATELY), 1);
    assert_int_equal(reason_of(decide_read(slot_of(fd), fd, &room)), REASON_CHANGED_LATELY);
}

TEST(a_lookup_needs_no_copy)
{
    struct lookup lookup = {.dirfd = AT_FDCWD, .path = path, .answerable = true};
    assert_int_equal(reason_of(decide_lookup(&lookup, NEED_ATTRS)), REASON_FIRST_LOOKUP);
    bind_path(COPY_ABSENT);
    lookup.answerable = false;
    assert_int_equal(reason_of(decide_lookup(&lookup, NEED_ATTRS)), REASON_FLAGS);
    lookup.answerable = true;
    assert_int_equal(reason_of(decide_lookup(&lookup, NEED_ATTRS)), REASON_NONE);
    assert_int_equal(lookup.answer->size, SIZE);
}

TEST(directories_and_missing_names_go_to_the_storage)
{
    struct lookup dir = {.dirfd = AT_FDCWD, .path = top, .answerable = true};
    struct attrs attrs = attrs_at(top);
    assert_int_equal(lookup_begin_stat(&dir), 0);
    assert_null(dir.answer);
    lookup_end(&dir, &attrs);
    assert_int_equal(times_charged(REASON_DIRECTORY), 1);

    const char *missing[] = {path, "/no/such/local/name"};
    for (size_t i = 0; i < 2; i++) {
        struct lookup lookup = {.dirfd = AT_FDCWD, .path = missing[i], .answerable = true};
        assert_int_equal(lookup_begin_stat(&lookup), 0);
        lookup_end_without_attrs(&lookup, -ENOENT);
        assert_int_equal(times_charged(REASON_MISSING), 1);
    }
}

TEST(a_map_is_of_a_whole_copy_or_of_the_original)
{
    struct map_call reading = {.length = SIZE, .protection = PROT_READ, .flags = MAP_PRIVATE};
    struct map_call storing = reading;
    storing.protection |= PROT_WRITE;
    int fd = open_real(O_RDONLY);
    bind_path(COPY_ABSENT);
    cache.run->hints.map_waited = FOREVER;
    assert_int_equal(reason_of(decide_map(slot_of(fd), fd, &reading, &room)), REASON_SLOW_MAP);
    bind_path(COPY_WHOLE);
    assert_int_equal(reason_of(decide_map(slot_of(fd), fd, &reading, &room)), REASON_NONE);
    assert_int_equal(reason_of(decide_map(slot_of(fd), fd, &storing, &room)), REASON_NONE);

    set_mark(MARK_FLOCKED);
    assert_int_equal(reason_of(decide_map(slot_of(fd), fd, &reading, &room)), REASON_LOCKED);
    storing.flags = MAP_SHARED;
    fd = open_real(O_RDWR);
    assert_int_equal(reason_of(decide_map(slot_of(fd), fd, &storing, &room)), REASON_WRITABLE_MAP);
}

TEST(the_costliest_file_is_the_one_whose_waits_add_up_most)
{
    struct stats *stats = &cache.run->stats;
    for (uint64_t key = 2; key < 2000; key++) {
        if (stats_charge(stats, REASON_LOCKED, key, 50))
            stats_name_file(stats, REASON_LOCKED, key, "/once");
        if (stats_charge(stats, REASON_LOCKED, 1, 10))
            stats_name_file(stats, REASON_LOCKED, 1, "/often");
    }
    (void)stats_charge(stats, REASON_FIRST_READ, 1, 100);
    struct totals totals;
    stats_total(stats, &totals);
    assert_int_equal(totals.reason_count, 2);
    assert_int_equal(totals.reasons[0].waited, 1998 * 60);
    assert_string_equal(totals.reasons[0].path, "/often");
}

/* The table in the manual has a row for each reason, in the list's order and words. */
TEST(the_manual_lists_the_reasons)
{
    char line[1024], expected[1024];
    enum reason reason = REASON_NONE;
    bool is_in_table = false;
    FILE *page = fopen(FIXTURES "/../../docs/status.md", "re");
    assert_non_null(page);
    while (fgets(line, sizeof line, page)) {
        if (line[0] == '#')
            is_in_table = strcmp(line, "## The reasons\n") == 0;
        if (!is_in_table || strncmp(line, "| `", 3) != 0)
            continue;
        const struct reason_text *text = reason_text(++reason);
        snprintf(expected, sizeof expected, "| `%s` | %s | %s |\n", text->name, text->phrase,
                 text->help ? text->help : "-");
        assert_string_equal(line, expected);
    }
    (void)fclose(page);
    assert_int_equal(reason, REASON_COUNT - 1);
}

#define IN_RUN(test) cmocka_unit_test_setup_teardown(test, start_run, end_run)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_RUN(an_open_is_served_only_from_a_whole_copy),
        IN_RUN(an_open_says_why_the_cache_lacks_the_file),
        IN_RUN(an_open_of_a_cached_file_is_refused_for_how_it_asks),
        IN_RUN(a_long_or_skipped_path_is_refused),
        IN_RUN(a_check_that_has_run_out_finds_a_change),
        IN_RUN(input_from_outside_forces_a_check),
        IN_RUN(a_change_of_the_debug_log_is_no_input),
        IN_RUN(reads_of_an_original_turn_to_the_cache_once_it_has_the_file),
        IN_RUN(reads_go_to_the_original_once_it_is_written_or_a_live_database),
        IN_RUN(a_file_that_is_not_at_rest_is_not_served),
        IN_RUN(a_lookup_needs_no_copy),
        IN_RUN(directories_and_missing_names_go_to_the_storage),
        IN_RUN(a_map_is_of_a_whole_copy_or_of_the_original),
        IN_RUN(the_costliest_file_is_the_one_whose_waits_add_up_most),
        cmocka_unit_test(the_manual_lists_the_reasons),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
