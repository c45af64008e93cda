/* The policy, on the patterns of calls that real jobs make. */
#include "replay.h"

#include "cache/quota.h"
#include "prefetch/history.h"
#include "prefetch/siblings.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define GIB (UINT64_C(1) << 30)

enum { CHUNK = 16 * KIB };

static uint32_t pick(uint64_t step, uint32_t below)
{
    return (uint32_t)(hash_mix(7, step) % below);
}

static void read_through(struct replay *replay, uint32_t name, uint64_t end, uint32_t flags)
{
    replay_open(replay, name);
    for (uint64_t offset = 0; offset < end; offset += CHUNK)
        replay_read(replay, name, offset, CHUNK, flags);
    replay_close(replay, name);
}

static void a_stream_is_read_ahead_after_its_first_reads(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1, 256 * MIB, GIB);
    read_through(replay, 1, replay->size, 0);
    assert_in_range(replay->missed_reads, 1, 6);
    assert_int_equal(replay->fetched, replay->size);
    assert_int_equal(replay->warmed, 0);
    replay_free(replay);
}

static void the_window_grows_with_what_was_read_up_to_its_limit(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1, 1024 * MIB, 2 * GIB);
    read_through(replay, 1, MIB, 0);
    assert_in_range(replay->fetched, 4 * MIB, 10 * MIB);
    read_through(replay, 1, 100 * MIB, 0);
    assert_in_range(replay->fetched, 160 * MIB, 165 * MIB);
    replay_free(replay);
}

static void a_stream_larger_than_the_cache_goes_through_the_page_cache(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1, 200 * MIB, 20 * MIB);
    read_through(replay, 1, replay->size, 0);
    assert_int_equal(replay->fetched, 20 * MIB);
    assert_true(replay->warmed >= 180 * MIB);
    replay_free(replay);
}

static void an_unseen_reader_has_each_byte_warmed_about_once(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1, 100 * MIB, GIB);
    read_through(replay, 1, replay->size, EVENT_UNSEEN);
    assert_in_range(replay->warmed, 100 * MIB - BLOCK_SIZE, 101 * MIB);
    replay_free(replay);
}

static void a_file_that_is_hit_at_random_is_fetched_whole(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1, 256 * MIB, GIB);
    replay_open(replay, 1);
    for (uint64_t i = 0; i < 1000; i++)
        replay_read(replay, 1, pick(i, 65536) * UINT64_C(4096), 4096, 0);
    assert_true(replay_whole(replay, 1));
    assert_in_range(replay->missed_reads, 3, 20);
    replay_free(replay);
}

static void a_few_probes_do_not_fetch_a_huge_file(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1, 100 * GIB, 1000 * GIB);
    replay_open(replay, 1);
    for (uint64_t i = 0; i < 200; i++)
        replay_read(replay, 1, pick(i, 100 * 1024) * (uint64_t)MIB, 4096, 0);
    assert_int_equal(replay->fetched, 0);
    replay_free(replay);
}

/* Starts tasks until as many are under way as fit. No name may have both a hint and a check. */
static size_t start_tasks(struct replay *replay, struct task *tasks, size_t count, size_t most)
{
    while (count < most && policy_next(replay->policy, URGENCY_GUESS, MIB, &tasks[count])) {
        for (const struct task *other = tasks; other < tasks + count; other++)
            if ((other->kind == TASK_HINT && tasks[count].kind == TASK_CHECK) ||
                (other->kind == TASK_CHECK && tasks[count].kind == TASK_HINT))
                assert_int_not_equal(other->name, tasks[count].name);
        count++;
    }
    return count;
}

static bool foresee_next_file(void *last, struct access *out)
{
    handle_t *name = last;
    *out = (struct access){.name = ++*name, .opens = true, .is_whole = true, .head = 50 * KIB};
    return *name <= 400;
}

/* A scout foresees the very files that are guessed as siblings. */
static void a_small_file_gets_no_hint_while_it_is_being_checked(void **state)
{
    (void)state;
    struct replay *replay = replay_new(400, 50 * KIB, GIB);
    struct task tasks[64];
    size_t count = 0;
    handle_t foreseen = 0;
    (void)lookahead_add_scout(policy_lookahead(replay->policy), 0,
                              (struct predictor){.state = &foreseen, .predict = foresee_next_file});
    for (uint32_t number = 1; number <= replay->count; number++) {
        const struct event events[] = {{EVENT_OPEN, EVENT_MISS, number, replay->size, 0, 0},
                                       {EVENT_READ, EVENT_MISS, number, 0, 50 * KIB, 0},
                                       {EVENT_CLOSE, 0, number, replay->size, 0, 0}};
        for (size_t i = 0; i < sizeof events / sizeof *events; i++)
            policy_event(replay->policy, &events[i]);
        count = start_tasks(replay, tasks, count, sizeof tasks / sizeof *tasks);
        while (number % 4 == 0 && count)
            replay_do(replay, &tasks[--count]);
    }
    assert_true(replay->hints > 0);
    replay_free(replay);
}

/* RELION: for each particle open its stack, read the header, seek, read and close. */
static void shuffled_particles_bring_in_every_stack(void **state)
{
    (void)state;
    struct replay *replay = replay_new(500, 8 * MIB, 100 * GIB);
    for (uint64_t i = 0; i < 5000; i++) {
        uint32_t stack = 1 + pick(i, 500);
        replay_open(replay, stack);
        replay_read(replay, stack, 0, 4096, 0);
        replay_read(replay, stack, 1024 + pick(~i, 120) * UINT64_C(65536), 65536, 0);
        replay_close(replay, stack);
    }
    assert_int_equal(replay->fetched, 500 * replay->size);
    assert_in_range(replay->missed_opens, 1, 250);
    replay_free(replay);
}

static void the_file_after_one_that_was_read_whole_is_fetched_at_its_open(void **state)
{
    (void)state;
    struct replay *replay = replay_new(100, 64 * MIB, 100 * GIB);
    read_through(replay, 1, replay->size, 0);
    replay_open(replay, 2);
    assert_true(replay_whole(replay, 2));
    for (uint32_t name = 100; name > 2; name--)
        read_through(replay, name, CHUNK, 0);
    assert_in_range(replay->fetched, 2 * replay->size, 4 * replay->size);
    replay_free(replay);
}

static struct replay *read_headers(uint32_t length)
{
    struct replay *replay = replay_new(500, 64 * MIB, 100 * GIB);
    for (uint32_t name = 1; name <= 500; name++) {
        replay_open(replay, name);
        replay_read(replay, name, 0, length, 0);
        replay_close(replay, name);
    }
    assert_in_range(replay->missed_reads, 1, 5);
    return replay;
}

static void headers_alone_fetch_no_more_than_heads(void **state)
{
    (void)state;
    struct replay *replay = read_headers(1024);
    assert_in_range(replay->fetched + replay->warmed, 1, 500 * PEEK_SIZE);
    replay_free(replay);
    replay = read_headers(3 * PEEK_SIZE);
    assert_in_range(replay->fetched + replay->warmed, 1, 500 * BLOCK_SIZE);
    replay_free(replay);
}

static void shuffled_files_that_find_no_room_go_to_the_page_cache_if_all_fit(void **state)
{
    (void)state;
    for (uint32_t stacks = 100; stacks <= 1000; stacks *= 10) {
        struct replay *replay = replay_new(stacks, 8 * MIB, 400 * MIB);
        for (uint64_t i = 0; i < 10 * stacks; i++) {
            uint32_t stack = 1 + pick(i, stacks);
            replay_open(replay, stack);
            replay_read(replay, stack, MIB + pick(~i, 100) * UINT64_C(65536), 65536, 0);
            replay_close(replay, stack);
        }
        if (stacks * replay->size <= 2 * GIB)
            assert_in_range(replay->warmed, 350 * MIB, stacks * replay->size);
        else
            assert_in_range(replay->warmed, 0, 10 * stacks * UINT64_C(65536) / 100);
        replay_free(replay);
    }
}

static void checks_that_have_run_out_are_renewed_in_the_order_of_the_first_pass(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1000, BLOCK_SIZE, GIB);
    uint32_t waits = 0;
    for (uint32_t step = 0; step < replay->count; step++)
        read_through(replay, replay_listed(replay, step), CHUNK, 0);
    replay_end_checks(replay);
    for (uint32_t step = 0; step < replay->count; step++)
        waits += replay_reopen(replay, replay_listed(replay, step), 0);
    assert_in_range(waits, 1, 20);
    replay_free(replay);
}

static void renewals_follow_a_job_whose_lookups_they_make_silent(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1000, BLOCK_SIZE, GIB);
    uint32_t waits = 0;
    for (uint32_t name = 1; name <= replay->count; name++)
        read_through(replay, name, CHUNK, 0);
    replay_end_checks(replay);
    for (uint32_t name = 1; name <= replay->count; name++) {
        if (replay->files[name].is_stale) {
            waits++;
            replay_post(replay, (struct event){.kind = EVENT_STALE, .name = name});
        }
    }
    assert_in_range(waits, 1, 25);
    replay_free(replay);
}

/* All checks run out after every `pace` opens. */
static void renewals_that_ran_out_ahead_of_a_slow_job_are_made_again(void **state)
{
    (void)state;
    static const uint32_t paces[] = {3, 40};
    for (size_t i = 0; i < sizeof paces / sizeof *paces; i++) {
        struct replay *replay = replay_new(2000, BLOCK_SIZE, GIB);
        uint32_t waits = 0;
        for (uint32_t name = 1; name <= replay->count; name++)
            read_through(replay, name, CHUNK, 0);
        for (uint32_t name = 1; name <= replay->count; name++) {
            if (name % paces[i] == 1)
                replay_end_checks(replay);
            waits += replay_reopen(replay, name, 0);
        }
        assert_in_range(waits, 2000 / paces[i], 2000 / paces[i] * 2 + 20);
        assert_in_range(waits + replay->renewals, 2000, 3500);
        replay_free(replay);
    }
}

/* Returns how often the job waits in a second pass, if it has input before every `batch` opens. */
static uint32_t reopen_in_batches(struct replay *replay, uint32_t batch)
{
    uint32_t waits = 0;
    for (uint32_t name = 1; name <= replay->count; name++)
        read_through(replay, name, CHUNK, 0);
    for (uint32_t step = 0; step < replay->count; step++) {
        if (step % batch == 0)
            replay_end_checks(replay);
        waits += replay_reopen(replay, step + 1, step % batch == 0 ? EVENT_AFTER_INPUT : 0);
    }
    return waits;
}

static void renewals_stop_where_the_job_will_have_input_again(void **state)
{
    (void)state;
    static const uint32_t batches[] = {1, 2, 10, 50};
    for (size_t i = 0; i < sizeof batches / sizeof *batches; i++) {
        struct replay *replay = replay_new(2000, BLOCK_SIZE, GIB);
        uint32_t waits = reopen_in_batches(replay, batches[i]);
        assert_in_range(waits, 2000 / batches[i], 2000 / batches[i] + 20);
        assert_in_range(waits + replay->renewals, 2000, 2000 + 200);
        replay_free(replay);
    }
}

static void guesses_whose_checks_input_has_ended_are_renewed_too(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1000, BLOCK_SIZE, GIB);
    uint32_t waits = 0;
    for (uint32_t name = 1; name <= 500; name++)
        read_through(replay, name, CHUNK, 0);
    assert_true(replay->files[520].checked);
    for (uint32_t name = 1; name <= replay->count; name++)
        replay->files[name].is_stale = replay->files[name].checked;
    for (uint32_t name = 501; name <= replay->count; name++)
        waits += replay_reopen(replay, name, name == 501 ? EVENT_AFTER_INPUT : 0);
    assert_in_range(waits, 1, 3);
    replay_free(replay);
}

static void expect_order_followed(uint32_t (*file_at_step)(const struct replay *, uint32_t),
                                  uint32_t steps)
{
    struct replay *replay = replay_new(REPLAY_FILES, BLOCK_SIZE, GIB);
    for (uint32_t step = 0; step < steps; step++)
        read_through(replay, file_at_step(replay, step), CHUNK, 0);
    assert_in_range(replay->missed_opens, 1, 6);
    assert_in_range(replay->checks, steps, steps + 280);
    assert_int_equal(replay->listings, 1);
    replay_free(replay);
}

static uint32_t upwards(const struct replay *replay, uint32_t step)
{
    return replay->count / 2 + step;
}

static uint32_t downwards(const struct replay *replay, uint32_t step)
{
    return replay->count - step;
}

static uint32_t every_fifth(const struct replay *replay, uint32_t step)
{
    (void)replay;
    return 1 + 5 * step;
}

static void siblings_come_in_the_order_seen_so_far(void **state)
{
    (void)state;
    expect_order_followed(upwards, 300);
    expect_order_followed(downwards, 300);
    expect_order_followed(every_fifth, 300);
    expect_order_followed(replay_listed, 300);
}

static void guesses_that_go_unused_stay_few(void **state)
{
    (void)state;
    struct replay *replay = replay_new(REPLAY_FILES, BLOCK_SIZE, GIB);
    for (uint64_t i = 0; i < 20; i++)
        read_through(replay, 1 + pick(i, REPLAY_FILES), CHUNK, 0);
    assert_in_range(replay->checks, 20, 110);
    replay_free(replay);
}

static void one_file_is_no_reason_to_look_at_its_dir(void **state)
{
    (void)state;
    struct replay *replay = replay_new(100, BLOCK_SIZE, GIB);
    for (int pass = 0; pass < 10; pass++)
        read_through(replay, 50, CHUNK, 0);
    assert_int_equal(replay->listings, 0);
    assert_int_equal(replay->checks, 1);
    replay_free(replay);
}

static void give_history_of_all(struct replay *replay)
{
    char *text = calloc(replay->count, 40);
    size_t size = 0;
    for (uint32_t name = 1; name <= replay->count; name++)
        size += (size_t)sprintf(text + size, "%d/data/0/f%u.bin", EXTENT_WHOLE, name) + 1;
    policy_replay(replay->policy, text, size, false);
    replay_post(replay, (struct event){0});
}

static void history_is_fetched_first_but_only_goes_on_if_it_is_used(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1000, MIB, 100 * GIB);
    give_history_of_all(replay);
    assert_true(replay_whole(replay, 1));
    assert_in_range(replay->checks, 1, 128);
    for (uint32_t name = 1; name <= 1000; name++)
        read_through(replay, name, CHUNK, 0);
    assert_int_equal(replay->missed_opens, 0);
    replay_free(replay);
}

static void what_the_job_waits_for_goes_ahead_of_any_guess(void **state)
{
    (void)state;
    struct replay *replay = replay_new(100, 64 * MIB, 100 * GIB);
    struct task task;
    replay_open(replay, 100);
    policy_replay(replay->policy, strdup("2/data/0/f1.bin"), sizeof "2/data/0/f1.bin", false);
    assert_true(policy_next(replay->policy, URGENCY_GUESS, MIB, &task));
    replay_do(replay, &task);
    assert_true(policy_next(replay->policy, URGENCY_GUESS, MIB, &task));
    assert_true(task.is_guess);
    assert_false(policy_next(replay->policy, URGENCY_NEEDED, MIB, &task));

    policy_event(replay->policy, &(struct event){EVENT_READ, EVENT_MISS, 100, 8 * MIB, MIB, 0});
    assert_true(policy_next(replay->policy, URGENCY_GUESS, MIB, &task));
    assert_int_equal(task.name, 100);
    assert_int_equal(task.offset, 8 * MIB);
    assert_false(task.is_guess);
    replay_free(replay);
}

static void a_mapped_or_queried_file_is_fetched_whole(void **state)
{
    (void)state;
    struct replay *replay = replay_new(2, 100 * MIB, GIB);
    replay_open(replay, 1);
    replay_post(replay, (struct event){.kind = EVENT_MAP, .flags = EVENT_MISS, .name = 1});
    assert_true(replay_whole(replay, 1));
    replay_free(replay);

    replay = replay_new(1, 100 * MIB, GIB);
    replay_open(replay, 1);
    for (int query = 0; query < 5; query++) {
        replay_post(replay, (struct event){.kind = EVENT_QUERY, .flags = EVENT_MISS, .name = 1});
        assert_true(query > 0 || replay->fetched == 0);
    }
    assert_true(replay_whole(replay, 1));
    replay_free(replay);
}

static struct use_totals totals_of(const struct replay *replay)
{
    return tracker_totals(policy_tracker(replay->policy));
}

static void a_reused_slot_starts_afresh(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1, 8 * MIB, GIB);
    for (uint64_t generation = 1; generation <= 10; generation++) {
        replay_open(replay, 1);
        replay_read(replay, 1, 0, 1024, 0); /* on a second open, this would fetch the head */
        replay_read(replay, 1, generation * BLOCK_SIZE, 1024, 0); /* and this all of it */
        assert_int_equal(replay->fetched, 0);
        assert_int_equal(replay->checks, generation);
        assert_int_equal(totals_of(replay).files, generation);
        assert_false(tracker_is_reused(policy_tracker(replay->policy), replay_name(replay, 1)));
        replay_reuse(replay, 1);
    }
    replay_free(replay);
}

static void a_late_result_for_a_dead_name_leaves_its_successor_alone(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1, 8 * MIB, GIB);
    struct task old, task;
    policy_event(replay->policy, &(struct event){.kind = EVENT_OPEN, .name = 1});
    assert_true(policy_next(replay->policy, URGENCY_GUESS, MIB, &old));
    replay_reuse(replay, 1);
    replay_open(replay, 1);
    assert_int_equal(replay->checks, 1); /* although the slot's last name was still being checked */

    policy_event(replay->policy,
                 &(struct event){.kind = EVENT_MAP, .name = replay_name(replay, 1)});
    policy_done(replay->policy, &old, TASK_FUTILE);
    policy_done(replay->policy, &(struct task){.kind = TASK_RANGE, .name = 1}, TASK_FUTILE);
    policy_event(replay->policy, &(struct event){.kind = EVENT_OPEN, .name = 1});
    while (policy_next(replay->policy, URGENCY_GUESS, MIB, &task)) {
        assert_int_equal(task.name, replay_name(replay, 1));
        replay_do(replay, &task);
    }
    assert_true(replay_whole(replay, 1));
    replay_free(replay);
}

static void dead_names_are_neither_renewed_nor_put_in_the_history(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1000, BLOCK_SIZE, GIB);
    uint32_t waits = 0, entries = 0;
    char *text;
    for (uint32_t number = 1; number <= 1000; number++)
        read_through(replay, number, CHUNK, 0);
    for (uint32_t number = 10; number <= 1000; number += 10)
        replay_reuse(replay, number);
    replay_end_checks(replay);
    for (uint32_t number = 1; number <= 1000; number++)
        waits += number % 10 && replay_reopen(replay, number, 0);
    assert_in_range(waits, 1, 20);
    assert_int_equal(waits + replay->renewals, 900);

    ssize_t size = policy_history(replay->policy, &text);
    for (const char *entry = text; entry < text + size; entry += strlen(entry) + 1, entries++)
        assert_int_not_equal(handle_slot(replay_name_for(replay, entry)) % 10, 0);
    assert_int_equal(entries, 900);
    free(text);
    replay_free(replay);
}

static void guesses_go_on_while_the_names_behind_the_job_die(void **state)
{
    (void)state;
    struct replay *replay = replay_new(1000, BLOCK_SIZE, GIB);
    for (uint32_t number = 1; number <= 1000; number++) {
        replay_open(replay, number);
        if (number > 1)
            replay_reuse(replay, number - 1);
    }
    assert_in_range(replay->missed_opens, 1, 6);
    replay_free(replay);
}

/* This is beyond each limit: of uses, of details, of directories and of listings. */
static void no_number_of_files_ends_the_guessing(void **state)
{
    (void)state;
    enum { PER_DIR = 50, DIRS = 22000, COUNT = PER_DIR * DIRS };
    _Static_assert(COUNT - TRACKED_USES > 0 && DIRS - SIBLINGS_DIRS > 0, "it is too few");
    struct replay *replay = replay_new(COUNT, DISK_BLOCK, 1000 * GIB);
    uint32_t waits = 0;
    char *text;
    replay->per_dir = PER_DIR;
    for (uint32_t number = 1; number <= COUNT; number++)
        replay_open(replay, number);
    assert_int_equal(replay->missed_opens, 2 * DIRS);
    assert_int_equal(replay->listings, DIRS);
    assert_int_equal(replay->checks, COUNT);
    assert_int_equal(totals_of(replay).files, COUNT);
    assert_int_equal(totals_of(replay).bytes, (uint64_t)COUNT * (DISK_BLOCK + COPY_OVERHEAD));

    replay_end_checks(replay); /* a second pass is foreseen for the last million */
    for (uint32_t number = COUNT - 1000000; number < COUNT - 990000; number++)
        waits += replay_reopen(replay, number, 0);
    assert_in_range(waits, 1, 20);
    assert_int_equal(totals_of(replay).files, COUNT);
    assert_in_range(policy_history(replay->policy, &text), HISTORY_MAX_SIZE - 100,
                    HISTORY_MAX_SIZE);
    free(text);
    replay_free(replay);
}

/* Long names make a few files go a long way: 80,000 take three times the listings' budget. */
static struct replay *with_long_names(uint32_t count, uint32_t per_dir)
{
    enum { PADDING = 240 };
    _Static_assert(80000 * PADDING > 3 * SIBLINGS_LISTING_BYTES, "they are too short");
    struct replay *replay = replay_new(count, DISK_BLOCK, 1000 * GIB);
    replay->padding = PADDING;
    replay->per_dir = per_dir;
    return replay;
}

static uint32_t in_four_dirs_at_once(const struct replay *replay, uint32_t step)
{
    return 1 + step % 4 * replay->per_dir + step / 4;
}

/* Opens enough files for three stretches. */
static void expect_stretches_followed(uint32_t (*file_at_step)(const struct replay *, uint32_t),
                                      uint32_t count, uint32_t per_dir)
{
    enum { STEPS = 25000 };
    struct replay *replay = with_long_names(count, per_dir);
    for (uint32_t step = 0; step < STEPS; step++)
        replay_open(replay, file_at_step(replay, step));
    assert_in_range(replay->missed_opens, 1, STEPS / 50);
    assert_in_range(replay->checks, STEPS, STEPS + STEPS / 10);
    assert_in_range(replay->listed, STEPS, 64 * STEPS);
    replay_free(replay);
}

static void a_dir_too_large_to_list_is_followed_a_stretch_at_a_time(void **state)
{
    (void)state;
    expect_stretches_followed(upwards, 256000, 256000);
    expect_stretches_followed(downwards, 32000, 32000);
    expect_stretches_followed(replay_listed, 32000, 32000);
    expect_stretches_followed(in_four_dirs_at_once, 50000, 12500);
}

static void expect_shuffle_covered(uint32_t count, uint32_t per_dir)
{
    struct replay *replay = with_long_names(count, per_dir);
    uint32_t *numbers = calloc(count, sizeof *numbers);
    for (uint32_t step = 0; step < count; step++) {
        uint32_t other = pick(step, step + 1);
        numbers[step] = numbers[other];
        numbers[other] = step + 1;
    }
    for (uint32_t step = 0; step < count / 4; step++)
        replay_open(replay, numbers[step]);
    assert_in_range(replay->missed_opens, 1, count / 100 * 15);
    assert_in_range(replay->checks, count / 100 * 95, count);
    assert_in_range(replay->listed, count, 16 * count);
    free(numbers);
    replay_free(replay);
}

static void shuffled_dirs_beyond_the_budget_take_turns(void **state)
{
    (void)state;
    expect_shuffle_covered(80000, 1000);
    expect_shuffle_covered(32000, 32000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_is_read_ahead_after_its_first_reads),
        cmocka_unit_test(the_window_grows_with_what_was_read_up_to_its_limit),
        cmocka_unit_test(a_stream_larger_than_the_cache_goes_through_the_page_cache),
        cmocka_unit_test(an_unseen_reader_has_each_byte_warmed_about_once),
        cmocka_unit_test(a_file_that_is_hit_at_random_is_fetched_whole),
        cmocka_unit_test(a_few_probes_do_not_fetch_a_huge_file),
        cmocka_unit_test(a_small_file_gets_no_hint_while_it_is_being_checked),
        cmocka_unit_test(shuffled_particles_bring_in_every_stack),
        cmocka_unit_test(the_file_after_one_that_was_read_whole_is_fetched_at_its_open),
        cmocka_unit_test(headers_alone_fetch_no_more_than_heads),
        cmocka_unit_test(shuffled_files_that_find_no_room_go_to_the_page_cache_if_all_fit),
        cmocka_unit_test(checks_that_have_run_out_are_renewed_in_the_order_of_the_first_pass),
        cmocka_unit_test(renewals_follow_a_job_whose_lookups_they_make_silent),
        cmocka_unit_test(renewals_that_ran_out_ahead_of_a_slow_job_are_made_again),
        cmocka_unit_test(renewals_stop_where_the_job_will_have_input_again),
        cmocka_unit_test(guesses_whose_checks_input_has_ended_are_renewed_too),
        cmocka_unit_test(siblings_come_in_the_order_seen_so_far),
        cmocka_unit_test(guesses_that_go_unused_stay_few),
        cmocka_unit_test(one_file_is_no_reason_to_look_at_its_dir),
        cmocka_unit_test(history_is_fetched_first_but_only_goes_on_if_it_is_used),
        cmocka_unit_test(what_the_job_waits_for_goes_ahead_of_any_guess),
        cmocka_unit_test(a_mapped_or_queried_file_is_fetched_whole),
        cmocka_unit_test(a_reused_slot_starts_afresh),
        cmocka_unit_test(a_late_result_for_a_dead_name_leaves_its_successor_alone),
        cmocka_unit_test(dead_names_are_neither_renewed_nor_put_in_the_history),
        cmocka_unit_test(guesses_go_on_while_the_names_behind_the_job_die),
        cmocka_unit_test(no_number_of_files_ends_the_guessing),
        cmocka_unit_test(a_dir_too_large_to_list_is_followed_a_stretch_at_a_time),
        cmocka_unit_test(shuffled_dirs_beyond_the_budget_take_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
