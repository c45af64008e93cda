/* The board's tables, above all when they are full or their users die. */
#include "board/events.h"
#include "board/files.h"
#include "board/hearing.h"
#include "board/marks.h"
#include "board/moves.h"
#include "board/names.h"
#include "board/processes.h"
#include "board/runs.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { CAPACITY = 1 << 12, TOKEN = 77, TICKET = 0x100 };

static int segment;

static int make_board(void **state)
{
    struct board *board = NULL;
    segment = board_create(CAPACITY, TOKEN, &board);
    if (segment < 0)
        return -1;
    board->slots_used = 1;
    board->runs[0].ticket = TICKET;
    board->runs[0].started = 1;
    *state = board;
    return 0;
}

static int drop_board(void **state)
{
    board_detach(*state);
    return 0;
}

static void only_the_right_token_attaches(void **state)
{
    const struct board *board = *state;
    assert_null(board_attach(segment, TOKEN + 1, UINT64_MAX));
    assert_null(board_attach(segment, TOKEN, board->size - 1));
    struct board *again = board_attach(segment, TOKEN, UINT64_MAX);
    assert_non_null(again);
    board_detach(again);
}

static void a_full_table_refuses_new_names_and_keeps_the_old(void **state)
{
    struct board *board = *state;
    char path[32];
    for (uint32_t i = 1; i < 2 * CAPACITY; i++) {
        snprintf(path, sizeof path, "/data/%u", i);
        assert_int_equal(name_add(board, board->runs, path), i < CAPACITY ? i : 0);
    }
    assert_int_equal(name_add(board, board->runs, "/data/7"), 7);
    assert_string_equal(name_path(board, 7), "/data/7");
    board->runs[0].view++;
    assert_int_equal(name_find(board, board->runs, "/data/7"), 0);
}

static void an_earlier_check_does_not_undo_a_later_one(void **state)
{
    struct board *board = *state;
    uint32_t name = name_add(board, board->runs, "/data/a");
    name_bind(board, name, (struct binding){.checked = 2 * SECOND, .file = 2});
    name_bind(board, name, (struct binding){.checked = SECOND, .file = 1});
    assert_int_equal(name_binding(board, name).file, 2);
    assert_in_range(name_binding(board, name).checked, 2 * SECOND - MILLISECOND, 2 * SECOND);
}

static void a_dead_record_is_never_revived(void **state)
{
    struct board *board = *state;
    struct attrs attrs = {.id = {1, 2}, .size = 3};
    struct key key = {4, 5};
    struct file *first = file_add(board, &attrs, key, "/data/a", 0, 0);
    assert_ptr_equal(file_add(board, &attrs, key, "/data/a", 0, 0), first);
    files_kill_inode(board, attrs.id);
    assert_false(file_confirm(board, first, &attrs, board_now(board)));
    assert_ptr_not_equal(file_add(board, &attrs, key, "/data/a", 0, 0), first);
}

static void a_doubt_that_finds_no_room_counts_as_news(void **state)
{
    struct board *board = *state;
    struct run *run = board->runs;
    run->recheck = UINT64_MAX;
    uint64_t before = board_now(board);
    for (uint32_t name = 1; name <= 2 * RUN_DOUBTS; name++)
        doubt_raise(board, run, (name - 1) % RUN_DOUBTS + 1);
    assert_int_equal(run->hearing.heard, 0);
    assert_true(run_last_news(board, run) >= before);
    doubt_raise(board, run, RUN_DOUBTS + 1);
    assert_true(run->hearing.heard >= before);
}

static void a_doubt_that_was_raised_again_is_not_cleared(void **state)
{
    struct board *board = *state;
    doubt_raise(board, board->runs, 7);
    struct doubt first = doubt_at(board->runs, 0);
    while (board_now(board) <= first.time)
        continue;
    doubt_raise(board, board->runs, 7);
    doubt_clear(board->runs, 0, first);
    assert_int_equal(doubt_at(board->runs, 0).name, 7);
    doubt_clear(board->runs, 0, doubt_at(board->runs, 0));
    assert_int_equal(doubt_at(board->runs, 0).name, 0);
}

static void a_run_is_deaf_until_its_child_has_the_library_or_has_ended(void **state)
{
    struct board *board = *state;
    struct run *run = board->runs;
    process_execs(board, run, getpid(), "dynamic");
    assert_true(run_is_deaf(board, run));
    process_has_library(board, run, getpid());
    process_spawned(board, run, getpid(), "dynamic"); /* its parent may be this late */
    assert_false(run_is_deaf(board, run));
    assert_int_equal(run->hearing.heard, 0);

    pid_t child = fork();
    if (child == 0)
        _exit(0);
    process_spawned(board, run, child, "static");
    assert_true(run_is_deaf(board, run));
    assert_int_equal(waitpid(child, NULL, 0), child); /* which the board is not told */
    assert_false(run_is_deaf(board, run));
    assert_int_not_equal(run->hearing.heard, 0);
}

static void a_run_with_more_deaf_processes_than_fit_stays_deaf(void **state)
{
    struct board *board = *state;
    for (pid_t pid = 1; pid <= RUN_DEAF_PROCESSES; pid++)
        deaf_add(board->runs, pid, DEAF_FOR_LIFE);
    for (pid_t pid = 1; pid < RUN_DEAF_PROCESSES; pid++)
        assert_true(deaf_remove_all(board->runs, pid));
    assert_true(run_is_deaf(board, board->runs));
}

static void checks_from_before_the_run_or_the_epoch_do_not_count(void **state)
{
    struct board *board = *state;
    uint64_t checked = board_now(board) - 10;
    assert_true(check_counts(board, board->runs, checked, UINT64_MAX));
    assert_false(check_counts(board, board->runs, checked, 0));
    board->runs[0].started = checked;
    assert_false(check_counts(board, board->runs, checked, UINT64_MAX));
    board->runs[0].started = 1;
    board_move_epoch(board);
    assert_false(check_counts(board, board->runs, checked, UINT64_MAX));
}

static void no_mark_is_lost_to_crowding_and_all_end_with_their_run(void **state)
{
    struct board *board = *state;
    for (uint64_t ino = 0; ino < 10 * CAPACITY; ino++) {
        mark_set(board, TICKET, (struct inode_id){1, ino}, MARK_WRITTEN);
        if (ino == 100)
            assert_false(mark_is_set(board, (struct inode_id){1, 7}, MARK_LOCKED));
    }
    for (uint64_t ino = 0; ino < 10 * CAPACITY; ino++)
        assert_true(mark_is_set(board, (struct inode_id){1, ino}, MARK_WRITTEN));
    board->runs[0].ticket = 0;
    for (uint64_t ino = 0; ino < 10 * CAPACITY; ino++)
        assert_false(mark_is_set(board, (struct inode_id){1, ino}, MARK_WRITTEN));
}

static void events_get_past_a_process_that_died_while_posting(void **state)
{
    struct run *run = ((struct board *)*state)->runs;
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
    char moved[BOARD_PATH_MAX];
    move_record(*state, "/data/a", "/data/b");
    assert_true(move_apply(*state, 0, "/data/a/file", moved));
    assert_string_equal(moved, "/data/b/file");
    assert_false(move_apply(*state, 0, "/data/abc", moved));
}

static void the_end_of_a_process_that_left_its_run_forces_rechecks(void **state)
{
    enum { STAYS = 100, LEAVES };
    struct board *board = *state;
    process_has_library(board, board->runs, STAYS);
    process_ended(board, board->runs, STAYS, false);
    assert_int_equal(board->epoch, 0);

    process_has_library(board, board->runs, LEAVES);
    process_leaves(board, board->runs, LEAVES);
    process_spawned(board, board->runs, LEAVES, "hither"); /* its parent may be this late */
    process_ended(board, board->runs, LEAVES, false);
    assert_int_not_equal(board->epoch, 0);
    assert_int_equal(board->runs[0].unseen, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_board, drop_board)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_the_right_token_attaches),
        TEST(a_full_table_refuses_new_names_and_keeps_the_old),
        TEST(an_earlier_check_does_not_undo_a_later_one),
        TEST(a_dead_record_is_never_revived),
        TEST(a_doubt_that_finds_no_room_counts_as_news),
        TEST(a_doubt_that_was_raised_again_is_not_cleared),
        TEST(a_run_is_deaf_until_its_child_has_the_library_or_has_ended),
        TEST(a_run_with_more_deaf_processes_than_fit_stays_deaf),
        TEST(checks_from_before_the_run_or_the_epoch_do_not_count),
        TEST(no_mark_is_lost_to_crowding_and_all_end_with_their_run),
        TEST(events_get_past_a_process_that_died_while_posting),
        TEST(a_move_applies_to_what_lies_below_it),
        TEST(the_end_of_a_process_that_left_its_run_forces_rechecks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
