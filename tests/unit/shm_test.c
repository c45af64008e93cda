/* The shared index's tables, above all when they are full or their users die. */
#include "shm/events.h"
#include "shm/external.h"
#include "shm/files.h"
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
    shm->runs[0].run_id = RUN_ID;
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

static void a_full_table_refuses_new_names_and_keeps_the_old(void **state)
{
    struct shm *shm = *state;
    char path[32];
    for (uint32_t i = 1; i < 2 * CAPACITY; i++) {
        snprintf(path, sizeof path, "/data/%u", i);
        assert_int_equal(name_add(shm, shm->runs, path), i < CAPACITY ? i : 0);
    }
    assert_int_equal(name_add(shm, shm->runs, "/data/7"), 7);
    assert_string_equal(name_path(shm, 7), "/data/7");
    shm->runs[0].view++;
    assert_int_equal(name_find(shm, shm->runs, "/data/7"), 0);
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
    struct attrs attrs = {.id = {1, 2}, .size = 3};
    struct key key = {4, 5};
    struct file *first = file_add(shm, &attrs, key, "/data/a", 0, 0);
    assert_ptr_equal(file_add(shm, &attrs, key, "/data/a", 0, 0), first);
    files_kill_inode(shm, attrs.id);
    assert_false(file_confirm(shm, first, &attrs, shm_now(shm)));
    assert_ptr_not_equal(file_add(shm, &attrs, key, "/data/a", 0, 0), first);
}

static void a_doubt_that_finds_no_room_counts_as_news(void **state)
{
    struct shm *shm = *state;
    struct run *run = shm->runs;
    run->recheck = UINT64_MAX;
    uint64_t before = shm_now(shm);
    for (uint32_t name = 1; name <= 2 * RUN_DEFERRED_CHECKS; name++)
        deferred_check_raise(shm, run, (name - 1) % RUN_DEFERRED_CHECKS + 1);
    assert_int_equal(run->external.heard, 0);
    assert_true(run_last_external_input(shm, run) >= before);
    deferred_check_raise(shm, run, RUN_DEFERRED_CHECKS + 1);
    assert_true(run->external.heard >= before);
}

static void a_doubt_that_was_raised_again_is_not_cleared(void **state)
{
    struct shm *shm = *state;
    deferred_check_raise(shm, shm->runs, 7);
    struct deferred_check first = deferred_check_at(shm->runs, 0);
    while (shm_now(shm) <= first.time)
        continue;
    deferred_check_raise(shm, shm->runs, 7);
    deferred_check_clear(shm->runs, 0, first);
    assert_int_equal(deferred_check_at(shm->runs, 0).name, 7);
    deferred_check_clear(shm->runs, 0, deferred_check_at(shm->runs, 0));
    assert_int_equal(deferred_check_at(shm->runs, 0).name, 0);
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
    assert_int_equal(run->external.heard, 0);

    pid_t child = fork();
    if (child == 0)
        _exit(0);
    process_spawned(shm, run, child, "static");
    assert_true(run_is_opaque(shm, run));
    assert_int_equal(waitpid(child, NULL, 0), child); /* which the shared index is not told */
    assert_false(run_is_opaque(shm, run));
    assert_int_not_equal(run->external.heard, 0);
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
        mark_set(shm, RUN_ID, (struct inode_id){1, ino}, MARK_WRITTEN);
        if (ino == 100)
            assert_false(mark_is_set(shm, (struct inode_id){1, 7}, MARK_LOCKED));
    }
    for (uint64_t ino = 0; ino < 10 * CAPACITY; ino++)
        assert_true(mark_is_set(shm, (struct inode_id){1, ino}, MARK_WRITTEN));
    shm->runs[0].run_id = 0;
    for (uint64_t ino = 0; ino < 10 * CAPACITY; ino++)
        assert_false(mark_is_set(shm, (struct inode_id){1, ino}, MARK_WRITTEN));
}

static void events_get_past_a_process_that_died_while_posting(void **state)
{
    struct run *run = ((struct shm *)*state)->runs;
    struct event event = {0};
    uint32_t stalls = 0;
    run->event_head++;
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
    assert_int_equal(shm->runs[0].unseen, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_shm, drop_shm)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_the_right_token_attaches),
        TEST(a_full_table_refuses_new_names_and_keeps_the_old),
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
