/* The shared index's tables, above all when they are full or their users die. */
#include "shm/blocks.h"
#include "shm/events.h"
#include "shm/external.h"
#include "shm/marks.h"
#include "shm/moves.h"
#include "shm/names.h"
#include "shm/processes.h"
#include "shm/runs.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { CAPACITY = 1 << 12, TOKEN = 77, RUN_ID = 0x100 };

static int segment;

static int make_shm(void **state)
{
    struct shm *shm = NULL;
    segment = shm_create(CAPACITY, TOKEN, &shm);
    if (segment < 0)
        return -1;
    shm->slots_used = 1;
    shm->runs[0].id = RUN_ID;
    shm->runs[0].started = 1;
    *state = shm;
    return 0;
}

static int drop_shm(void **state)
{
    shm_detach(*state);
    return 0;
}

static void only_the_right_token_attaches(void **state)
{
    const struct shm *shm = *state;
    assert_null(shm_attach(segment, TOKEN + 1, UINT64_MAX));
    assert_null(shm_attach(segment, TOKEN, shm->size - 1));
    struct shm *again = shm_attach(segment, TOKEN, UINT64_MAX);
    assert_non_null(again);
    shm_detach(again);
}

static const char *numbered(uint32_t number)
{
    static char path[64];
    snprintf(path, sizeof path, "/data/set/%u", number);
    return path;
}

static bool add_file(struct shm *shm, uint32_t number, uint64_t size, struct file *out)
{
    struct attrs attrs = {.id = {1, number}, .size = size};
    struct key key = {size, hash_mix(0, number)};
    return file_add(shm, shm->runs, &attrs, key, numbered(number), 0, out);
}

static void a_full_index_forgets_what_is_unused_and_keeps_what_is_used(void **state)
{
    struct shm *shm = *state;
    char path[SHORT_PATH_MAX];
    struct file used, unused, file;
    assert_true(add_file(shm, 0, 1, &used) && add_file(shm, 1, 1, &unused));
    for (uint32_t i = 2; i < 10 * CAPACITY; i++) {
        assert_true(add_file(shm, i, 1, &file));
        if (i % (CAPACITY / 2) == 0) {
            assert_non_null(file_load(shm, used.id, &file));
            assert_int_equal(name_find(shm, shm->runs, numbered(0)), used.path);
        }
    }
    assert_false(file_is_dead(&used));
    assert_true(file_path(&used, path));
    assert_string_equal(path, numbered(0));

    assert_int_equal(file_flags(&unused), FILE_DEAD | FILE_EVICTED);
    assert_null(file_load(shm, unused.id, &file));
    assert_int_equal(name_find(shm, shm->runs, numbered(1)), 0);
    assert_false(name_path(shm, NULL, unused.path, path));
}

static void the_index_holds_as_many_files_as_its_capacity(void **state)
{
    struct shm *shm = *state;
    struct file file;
    for (uint32_t i = 0; i < CAPACITY; i++)
        assert_true(add_file(shm, i, 1, &file));
    for (uint32_t i = 0; i < CAPACITY; i++) {
        assert_true(files_know_inode(shm, (struct inode_id){1, i}));
        assert_int_not_equal(name_find(shm, shm->runs, numbered(i)), 0);
    }
}

/* All of it, but for the slots of further runs, is touched once the index is full. */
static void the_tables_for_a_million_files_take_under_245_megabytes(void **state)
{
    (void)state;
    assert_true(SHM_MAX_FILES >= 1000000);
    assert_in_range(shm_size(SHM_MAX_FILES) - sizeof(struct shm), 0, 245000000);
}

static void names_of_any_length_come_back_whole_and_only_in_their_view(void **state)
{
    struct shm *shm = *state;
    char path[SHORT_PATH_MAX + 1] = "", stored[SHORT_PATH_MAX];
    for (size_t length = 1; length < SHORT_PATH_MAX; length++) {
        path[length - 1] = (char)(length % 100 == 1 ? '/' : 'a' + length % 26);
        handle_t name = name_add(shm, shm->runs, path);
        assert_true(name_path(shm, shm->runs, name, stored));
        assert_string_equal(stored, path);
        shm->runs[0].config.view++;
        assert_int_equal(name_find(shm, shm->runs, path), 0);
        assert_false(name_path(shm, shm->runs, name, stored));
        shm->runs[0].config.view--;
    }
    path[SHORT_PATH_MAX - 1] = 'x';
    assert_int_equal(name_add(shm, shm->runs, path), 0);
}

static void a_name_that_was_found_missing_outlasts_any_crowd(void **state)
{
    struct shm *shm = *state;
    name_note_missing(shm, shm->runs, "/proc/no/such/file");
    for (uint32_t i = 0; i < 10 * CAPACITY; i++)
        assert_int_not_equal(name_add(shm, shm->runs, numbered(i)), 0);
    assert_int_equal(name_binding(shm, name_find(shm, shm->runs, "/proc/no/such/file")).flags,
                     NAME_MISSING);
}

static void checks_end_before_a_handle_can_mean_another_entry(void **state)
{
    enum { SMALL = 16 };
    struct shm *shm = NULL;
    struct file first = {0}, file = {0};
    (void)state;
    assert_true(shm_create(SMALL, TOKEN, &shm) >= 0 && add_file(shm, 0, 1, &first));
    usec_t bound = shm_now(shm);
    uint32_t number = 1;
    do
        assert_true(add_file(shm, number++, 1, &file));
    while (file.id != first.id);
    assert_true(shm->epoch > bound);
    assert_true(file_is_dead(&first) && !file_is_dead(&file));
    shm_detach(shm);
}

static void an_inode_may_have_any_number_of_versions(void **state)
{
    struct shm *shm = *state;
    struct file file;
    for (uint64_t size = 1; size < 200; size++) {
        assert_true(add_file(shm, 7, size, &file));
        files_kill_written(shm, file.attrs.id);
        assert_true(file_flags(&file) & FILE_WRITTEN);
    }
}

static void an_inode_may_have_any_number_of_links(void **state)
{
    enum { LINKS = CAPACITY / 2 };
    struct shm *shm = *state;
    static struct file files[LINKS];
    struct attrs attrs = {.id = {1, 7}, .size = 1, .nlink = LINKS};
    for (uint32_t i = 0; i < LINKS; i++)
        assert_non_null(file_add(shm, shm->runs, &attrs, (struct key){0, hash_mix(0, i)},
                                 numbered(i), 0, &files[i]));
    assert_false(files_are_forgotten(shm));
    files_kill_written(shm, attrs.id);
    for (uint32_t i = 0; i < LINKS; i++)
        assert_true(file_flags(&files[i]) & FILE_WRITTEN);
}

/* As a process does that was stopped between reading an entry and changing it. */
static void a_late_writer_cannot_touch_the_next_entry_in_its_slot(void **state)
{
    struct shm *shm = *state;
    struct file old, file;
    uint64_t body[ENTRY_BODY_MAX];
    assert_true(add_file(shm, 0, 1, &old));
    for (uint32_t i = 1; add_file(shm, i, 1, &file) && file.entry.slot != old.entry.slot; i++)
        continue;
    assert_int_equal(file.entry.slot, old.entry.slot);
    for (unsigned cell = 0; cell < files_table.cells; cell++)
        assert_false(entry_swap_cell(old.entry, cell, 0, 1));
    assert_false(entry_swap_state(old.entry, 0, FILE_DEAD));
    assert_false(entry_body(old.entry, &files_table, body));
    assert_int_equal(file_flags(&file) | file_checked(&file) | file_copy(&file), 0);
}

static void a_name_that_has_lost_its_directory_is_forgotten_too(void **state)
{
    struct shm *shm = *state;
    char path[SHORT_PATH_MAX];
    struct entry first_piece;
    handle_t name = name_add(shm, shm->runs, "/data/a");
    assert_true(table_next(shm, &names_table, &(uint32_t){0}, &first_piece));
    table_forget(shm, &names_table, first_piece);
    assert_false(name_path(shm, NULL, name, path));
    assert_false(name_exists(shm, name));
}

static void blocks_are_counted_across_entries_and_claimed_once(void **state)
{
    enum { BLOCKS = 1000 };
    struct shm *shm = *state;
    struct file file;
    assert_true(add_file(shm, 7, (uint64_t)BLOCKS * BLOCK_SIZE - 1, &file));
    blocks_add(&file, 3, 700);
    assert_int_equal(blocks_present(&file), 697);
    assert_int_equal(blocks_first_missing(&file, 0, BLOCKS), 0);
    assert_int_equal(blocks_first_missing(&file, 3, BLOCKS), 700);
    uint8_t bitmap[BLOCKS / 8] = {0};
    blocks_to_bitmap(&file, bitmap);
    for (unsigned block = 0; block < BLOCKS; block++)
        assert_int_equal(bitmap[block / 8] >> block % 8 & 1, block >= 3 && block < 700);

    shm->runs[0].helper.alive_at = FOREVER;
    assert_false(block_claim(&file, 699, shm->runs));
    assert_true(block_claim(&file, 700, shm->runs));
    assert_false(block_claim(&file, 700, shm->runs));
    assert_true(block_is_on_its_way(&file, 700, shm_now(shm)));
    shm->runs[0].helper.alive_at = 0;
    assert_false(block_is_on_its_way(&file, 700, shm_now(shm)));

    blocks_add(&file, 700, BLOCKS);
    assert_false(blocks_are_all_present(&file));
    blocks_add(&file, 0, 3);
    assert_true(blocks_are_all_present(&file));
}

static void marks_on_any_number_of_new_files_leave_older_ones_unmarked(void **state)
{
    struct shm *shm = *state;
    struct attrs made = {.ctime.sec = time(NULL)};
    struct attrs input = {.id = {0, 1000 * CAPACITY}, .ctime.sec = made.ctime.sec - 3};
    for (made.id.ino = 0; made.id.ino < 100 * CAPACITY; made.id.ino++) {
        mark_set(shm, RUN_ID, &made, MARK_WRITTEN);
        mark_set(shm, RUN_ID, &made, MARK_REMOVED);
        assert_true(mark_is_set(shm, made.id, MARK_REMOVED));
    }
    for (made.id.ino = 0; made.id.ino < 100 * CAPACITY; made.id.ino++)
        assert_true(mark_may_be_set(shm, made.id, &made.ctime, MARK_WRITTEN));
    for (; input.id.ino < 1001 * CAPACITY; input.id.ino++)
        assert_false(mark_may_be_set(shm, input.id, &input.ctime, MARK_WRITTEN) ||
                     mark_is_set(shm, input.id, MARK_REMOVED) ||
                     mark_may_be_set(shm, input.id, NULL, MARK_LOCKED));

    /* There is still room to mark one of those by itself. */
    mark_set(shm, RUN_ID, &input, MARK_WRITTEN);
    assert_true(mark_may_be_set(shm, input.id, &input.ctime, MARK_WRITTEN));
    input.id.ino++;
    assert_false(mark_may_be_set(shm, input.id, &input.ctime, MARK_WRITTEN));
}

static void an_earlier_check_does_not_undo_a_later_one(void **state)
{
    struct shm *shm = *state;
    uint32_t name = name_add(shm, shm->runs, "/data/a");
    name_bind(shm, name, (struct binding){.checked = 2 * SECOND, .file = 2});
    name_bind(shm, name, (struct binding){.checked = SECOND, .file = 1});
    assert_int_equal(name_binding(shm, name).file, 2);
    assert_in_range(name_binding(shm, name).checked, 2 * SECOND - MILLISECOND, 2 * SECOND);
}

static void a_dead_record_is_never_revived(void **state)
{
    struct shm *shm = *state;
    struct file first = {0}, again = {0};
    assert_true(add_file(shm, 2, 3, &first) && add_file(shm, 2, 3, &again));
    assert_int_equal(again.id, first.id);
    files_kill_inode(shm, first.attrs.id);
    assert_false(file_confirm(&first, &first.attrs, shm_now(shm)));
    assert_true(add_file(shm, 2, 3, &again));
    assert_int_not_equal(again.id, first.id);
}

static void a_doubt_that_finds_no_room_counts_as_news(void **state)
{
    struct shm *shm = *state;
    struct run *run = shm->runs;
    run->config.recheck = UINT64_MAX;
    uint64_t before = shm_now(shm);
    for (uint32_t name = 1; name <= 2 * RUN_DEFERRED_CHECKS; name++)
        deferred_check_add(shm, run, (name - 1) % RUN_DEFERRED_CHECKS + 1);
    assert_int_equal(run->external.last_input, 0);
    assert_true(run_last_external_input(shm, run) >= before);
    deferred_check_add(shm, run, RUN_DEFERRED_CHECKS + 1);
    assert_true(run->external.last_input >= before);
}

static void a_doubt_that_was_raised_again_is_not_cleared(void **state)
{
    struct shm *shm = *state;
    deferred_check_add(shm, shm->runs, 7);
    struct deferred_check first = deferred_check_at(shm, shm->runs, 0);
    while (shm_now(shm) <= first.time)
        continue;
    deferred_check_add(shm, shm->runs, 7);
    deferred_check_clear(shm->runs, 0, first);
    assert_int_equal(deferred_check_at(shm, shm->runs, 0).name, 7);
    deferred_check_clear(shm->runs, 0, deferred_check_at(shm, shm->runs, 0));
    assert_int_equal(deferred_check_at(shm, shm->runs, 0).name, 0);
}

static void a_run_is_opaque_until_its_child_has_the_library_or_has_ended(void **state)
{
    struct shm *shm = *state;
    struct run *run = shm->runs;
    process_execs(shm, run, getpid(), "dynamic");
    assert_true(run_is_opaque(shm, run));
    process_has_library(shm, run, getpid());
    process_spawned(shm, run, getpid(), "dynamic"); /* its parent may be this late */
    assert_false(run_is_opaque(shm, run));
    assert_int_equal(run->external.last_input, 0);

    pid_t child = fork();
    if (child == 0)
        _exit(0);
    process_spawned(shm, run, child, "static");
    assert_true(run_is_opaque(shm, run));
    assert_int_equal(waitpid(child, NULL, 0), child); /* which the shared index is not told */
    assert_false(run_is_opaque(shm, run));
    assert_int_not_equal(run->external.last_input, 0);
}

static void a_run_with_more_opaque_processes_than_fit_stays_opaque(void **state)
{
    struct shm *shm = *state;
    for (pid_t pid = 1; pid <= RUN_OPAQUE_PROCESSES; pid++)
        opaque_add(shm->runs, pid, OPAQUE_FOR_LIFE);
    for (pid_t pid = 1; pid < RUN_OPAQUE_PROCESSES; pid++)
        assert_true(opaque_remove_all(shm->runs, pid));
    assert_true(run_is_opaque(shm, shm->runs));
}

static void checks_from_before_the_run_or_the_epoch_do_not_count(void **state)
{
    struct shm *shm = *state;
    uint64_t checked = shm_now(shm) - 10;
    assert_true(check_counts(shm, shm->runs, checked, UINT64_MAX));
    assert_false(check_counts(shm, shm->runs, checked, 0));
    shm->runs[0].started = checked;
    assert_false(check_counts(shm, shm->runs, checked, UINT64_MAX));
    shm->runs[0].started = 1;
    shm_move_epoch(shm);
    assert_false(check_counts(shm, shm->runs, checked, UINT64_MAX));
}

static void no_mark_is_lost_to_crowding_and_all_end_with_their_run(void **state)
{
    struct shm *shm = *state;
    for (uint64_t ino = 0; ino < 10 * CAPACITY; ino++) {
        mark_set(shm, RUN_ID, &(struct attrs){.id = {1, ino}}, MARK_WRITTEN);
        if (ino == 100)
            assert_false(mark_may_be_set(shm, (struct inode_id){1, 7}, NULL, MARK_LOCKED));
    }
    for (uint64_t ino = 0; ino < 10 * CAPACITY; ino++)
        assert_true(mark_may_be_set(shm, (struct inode_id){1, ino}, NULL, MARK_WRITTEN));
    shm->runs[0].id = 0;
    for (uint64_t ino = 0; ino < 10 * CAPACITY; ino++)
        assert_false(mark_may_be_set(shm, (struct inode_id){1, ino}, NULL, MARK_WRITTEN));
}

static void events_get_past_a_process_that_died_while_posting(void **state)
{
    struct run *run = ((struct shm *)*state)->runs;
    struct event event = {0};
    uint32_t stalls = 0;
    run->events.head++;
    for (uint32_t name = 1; name <= RUN_EVENTS; name++)
        assert_int_equal(event_post(run, &(struct event){.name = name}, false), name < RUN_EVENTS);
    for (int look = 0; look < 100 && !event_take(run, &event, &stalls); look++)
        continue;
    assert_int_equal(event.name, 1);
}

static void a_move_applies_to_what_lies_below_it(void **state)
{
    char moved[SHORT_PATH_MAX];
    move_record(*state, "/data/a", "/data/b");
    assert_true(move_apply(*state, 0, "/data/a/file", moved));
    assert_string_equal(moved, "/data/b/file");
    assert_false(move_apply(*state, 0, "/data/abc", moved));
}

static void the_end_of_a_process_that_left_its_run_forces_rechecks(void **state)
{
    enum { STAYS = 100, LEAVES };
    struct shm *shm = *state;
    process_has_library(shm, shm->runs, STAYS);
    process_ended(shm, shm->runs, STAYS, false);
    assert_int_equal(shm->epoch, 0);

    process_has_library(shm, shm->runs, LEAVES);
    process_leaves(shm, shm->runs, LEAVES);
    process_spawned(shm, shm->runs, LEAVES, "hither"); /* its parent may be this late */
    process_ended(shm, shm->runs, LEAVES, false);
    assert_int_not_equal(shm->epoch, 0);
    assert_int_equal(shm->runs[0].programs.unseen, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_shm, drop_shm)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_the_right_token_attaches),
        TEST(a_full_index_forgets_what_is_unused_and_keeps_what_is_used),
        TEST(the_index_holds_as_many_files_as_its_capacity),
        TEST(the_tables_for_a_million_files_take_under_245_megabytes),
        TEST(names_of_any_length_come_back_whole_and_only_in_their_view),
        TEST(a_name_that_was_found_missing_outlasts_any_crowd),
        TEST(checks_end_before_a_handle_can_mean_another_entry),
        TEST(an_inode_may_have_any_number_of_versions),
        TEST(an_inode_may_have_any_number_of_links),
        TEST(a_late_writer_cannot_touch_the_next_entry_in_its_slot),
        TEST(a_name_that_has_lost_its_directory_is_forgotten_too),
        TEST(blocks_are_counted_across_entries_and_claimed_once),
        TEST(marks_on_any_number_of_new_files_leave_older_ones_unmarked),

        TEST(an_earlier_check_does_not_undo_a_later_one),
        TEST(a_dead_record_is_never_revived),
        TEST(a_doubt_that_finds_no_room_counts_as_news),
        TEST(a_doubt_that_was_raised_again_is_not_cleared),
        TEST(a_run_is_opaque_until_its_child_has_the_library_or_has_ended),
        TEST(a_run_with_more_opaque_processes_than_fit_stays_opaque),
        TEST(checks_from_before_the_run_or_the_epoch_do_not_count),
        TEST(no_mark_is_lost_to_crowding_and_all_end_with_their_run),
        TEST(events_get_past_a_process_that_died_while_posting),
        TEST(a_move_applies_to_what_lies_below_it),
        TEST(the_end_of_a_process_that_left_its_run_forces_rechecks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
