/* The predictors and their budgets, against jobs that are replayed as events. */
#include "prefetch/lookahead.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

enum { FILES = 50, PIECES = 40, PIECE = 64 * KIB, HEADER = 4 * KIB, ALL = FILES * PIECES };
enum { FILE_SIZE = (1 + PIECES) * PIECE, WINDOW = 16 * MIB };

struct job {
    struct lookahead *ahead;
    uint64_t tasks, foreseen, most_unread;
};

static handle_t name_for(void *context, const char *path)
{
    (void)context;
    return (handle_t)strtoul(path + 1, NULL, 10);
}

static int path_of(void *context, handle_t name, char path[static SHORT_PATH_MAX])
{
    (void)context;
    snprintf(path, SHORT_PATH_MAX, "/%u", name);
    return 0;
}

static struct file_info info_of(void *context, handle_t name)
{
    (void)context, (void)name;
    return (struct file_info){.state = STATE_INCOMPLETE};
}

static bool is_needed(void *context, const struct access *hint)
{
    (void)context, (void)hint;
    return true;
}

static struct job job_new(uint64_t window)
{
    struct index_view index = {NULL, name_for, path_of, info_of, NULL};
    return (struct job){.ahead = lookahead_new(index, window, 4 * MIB)};
}

static bool post(struct job *job, struct event event, uint64_t size)
{
    event.flags |= EVENT_MISS;
    bool was_foreseen = lookahead_event(job->ahead, &event, (struct event_facts){.size = size});
    for (struct task task; lookahead_next(job->ahead, is_needed, NULL, &task);)
        job->tasks += task.kind == TASK_HINT;
    return was_foreseen;
}

static struct access particle(uint32_t number)
{
    return (struct access){.offset = (uint64_t)(1 + number % PIECES) * PIECE,
                           .length = PIECE,
                           .head = HEADER,
                           .name = 1 + number / PIECES,
                           .opens = true};
}

static void read_particle(struct job *job, uint32_t number)
{
    struct access access = particle(number);
    (void)post(job, (struct event){.kind = EVENT_OPEN, .name = access.name}, FILE_SIZE);
    (void)post(job, (struct event){EVENT_READ, 0, access.name, 0, HEADER, 0}, FILE_SIZE);
    job->foreseen +=
        post(job, (struct event){EVENT_READ, 0, access.name, access.offset, PIECE, 0}, FILE_SIZE);
    (void)post(job, (struct event){.kind = EVENT_CLOSE, .name = access.name}, FILE_SIZE);
    job->most_unread = max_u64(job->most_unread, job->tasks - min_u64(job->tasks, job->foreseen));
}

static void shuffle(uint32_t order[static ALL], uint64_t seed)
{
    for (uint32_t i = 0; i < ALL; i++) {
        uint32_t other = (uint32_t)(hash_mix(seed, i) % (i + 1));
        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
}

static void read_pass(struct job *job, uint64_t seed)
{
    uint32_t order[ALL];
    shuffle(order, seed);
    for (size_t i = 0; i < ALL; i++)
        read_particle(job, order[i]);
}

static void a_repeated_order_is_foreseen_in_each_later_pass(void **state)
{
    (void)state;
    struct job job = job_new(WINDOW);
    read_pass(&job, 1);
    assert_int_equal(job.foreseen, 0);
    for (int pass = 0; pass < 3; pass++) {
        job.foreseen = 0;
        read_pass(&job, 1);
        assert_in_range(job.foreseen, ALL * 95 / 100, ALL);
    }
    assert_in_range(job.tasks, 2 * ALL, 3 * ALL + FORECAST_LENGTH);
    lookahead_free(job.ahead);
}

static void fresh_shuffles_cost_next_to_nothing(void **state)
{
    (void)state;
    struct job job = job_new(WINDOW);
    for (uint64_t seed = 1; seed <= 5; seed++)
        read_pass(&job, seed);
    assert_in_range(job.tasks, 0, 5 * ALL / 100);
    lookahead_free(job.ahead);
}

static void an_order_outlasts_its_run_and_a_damaged_one_does_no_harm(void **state)
{
    (void)state;
    char *text;
    struct job first = job_new(WINDOW);
    read_pass(&first, 1);
    ssize_t size = lookahead_save(first.ahead, MIB, &text);
    assert_true(size > 0);

    struct job second = job_new(WINDOW);
    lookahead_load(second.ahead, text, (size_t)size);
    read_pass(&second, 1);
    assert_in_range(second.foreseen, ALL * 95 / 100, ALL);
    char *again;
    assert_int_equal(lookahead_save(second.ahead, MIB, &again), 0);

    for (uint64_t seed = 0; seed < 200; seed++) {
        struct job damaged = job_new(WINDOW);
        text[hash_mix(seed, 1) % (size_t)size] = (char)hash_mix(seed, 2);
        lookahead_load(damaged.ahead, text, hash_mix(seed, 3) % (size_t)size);
        read_particle(&damaged, 7);
        assert_int_equal(damaged.tasks, 0);
        lookahead_free(damaged.ahead);
    }
    free(text);
    lookahead_free(first.ahead);
    lookahead_free(second.ahead);
}

static void strides_are_foreseen_in_both_directions(void **state)
{
    (void)state;
    const uint64_t size = UINT64_C(1000) * MIB;
    for (int is_backward = 0; is_backward < 2; is_backward++) {
        struct job job = job_new(WINDOW);
        for (uint64_t i = 1; i < 1000; i++)
            job.foreseen += post(
                &job, (struct event){EVENT_READ, 0, 1, (is_backward ? 1000 - i : i) * MIB, 512, 0},
                size);
        assert_in_range(job.foreseen, 950, 1000);
        lookahead_free(job.ahead);
    }
}

/* It foretells a pass, but is wrong for the last `wrong` of each `period` accesses. */
struct oracle {
    uint32_t order[ALL];
    uint32_t next, period, wrong;
};

static bool foretell(void *state, struct access *out)
{
    struct oracle *oracle = state;
    if (oracle->next == ALL)
        return false;
    *out = particle(oracle->order[oracle->next]);
    if (oracle->next++ % oracle->period >= oracle->period - oracle->wrong)
        out->name += FILES;
    return true;
}

static struct job follow_oracle(uint32_t period, uint32_t wrong, uint64_t window)
{
    static struct oracle oracle;
    struct job job = job_new(window);
    oracle = (struct oracle){.period = period, .wrong = wrong};
    shuffle(oracle.order, 9);
    (void)lookahead_add_scout(job.ahead, 3, (struct predictor){&oracle, NULL, foretell});
    read_pass(&job, 9);
    lookahead_free(job.ahead);
    return job;
}

static void a_predictor_wastes_at_most_a_sixth_of_what_it_foretells(void **state)
{
    (void)state;
    static const uint32_t cases[][2] = {{1, 1}, {2, 1}, {10, 1}, {10, 9}, {40, 20}, {ALL, ALL / 2}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct job job = follow_oracle(cases[i][0], cases[i][1], WINDOW);
        uint64_t right = ALL - ALL / cases[i][0] * cases[i][1];
        assert_in_range(job.tasks - job.foreseen, 0, right / 6 + 4);
    }
    assert_in_range(follow_oracle(10, 1, WINDOW).foreseen, ALL * 7 / 10, ALL);
}

static void what_is_fetched_and_unread_stays_within_the_window(void **state)
{
    (void)state;
    struct job job = follow_oracle(ALL, 0, MIB);
    assert_in_range(job.foreseen, ALL - 8, ALL);
    assert_in_range(job.most_unread, 8, MIB / PIECE + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repeated_order_is_foreseen_in_each_later_pass),
        cmocka_unit_test(fresh_shuffles_cost_next_to_nothing),
        cmocka_unit_test(an_order_outlasts_its_run_and_a_damaged_one_does_no_harm),
        cmocka_unit_test(strides_are_foreseen_in_both_directions),
        cmocka_unit_test(a_predictor_wastes_at_most_a_sixth_of_what_it_foretells),
        cmocka_unit_test(what_is_fetched_and_unread_stays_within_the_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
