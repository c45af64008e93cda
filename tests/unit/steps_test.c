/* The order in which deferred changes appear, on seeded random queues. */
#include "writeback/order.h"
#include "writeback/steps.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

enum { MOST_CHANGES = 2000 };

static struct write_back shared;

struct queue {
    struct backlog backlog;
    struct step_item items[MOST_CHANGES];
    size_t count;
};

static struct queue *queue_new(void)
{
    struct queue *queue = calloc(1, sizeof *queue);
    assert_non_null(queue);
    queue->backlog = (struct backlog){.shared = &shared, .files = -1, .journal = -1};
    return queue;
}

static void queue_free(struct queue *queue)
{
    backlog_close(&queue->backlog);
    free(queue);
}

static void add_change(struct queue *queue, const char *path, enum pending_kind kind)
{
    struct pending *change = backlog_add(&queue->backlog, path, &(struct pending){.kind = kind});
    assert_non_null(change);
    backlog_enqueue(&queue->backlog, change);
    queue->items[queue->count++] = (struct step_item){.change = change};
}

/* A file, after those directories above it that are new. Only /top is there already. */
static void add_file(struct queue *queue, pid_t process, char *path)
{
    queue->backlog.asking_process = process;
    for (char *slash = strchr(path + sizeof "/top", '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        const struct pending_path *dir = backlog_find(&queue->backlog, path, strlen(path));
        if (!dir || !dir->newest)
            add_change(queue, path, PENDING_DIR);
        *slash = '/';
    }
    add_change(queue, path, PENDING_FILE);
}

static bool appears_before(const struct step_item *a, const struct step_item *b)
{
    const struct step_item *first = a->root, *second = b->root;
    return first == second || first->step < second->step ||
           (first->step == second->step && first->change->dir == second->change->dir &&
            first < second);
}

static bool may_overtake(const struct pending *earlier, const struct pending *later)
{
    return earlier->path != later->path &&
           (earlier->likeness == later->likeness ||
            origins_are_apart(origin_of(earlier), origin_of(later)));
}

static void check_plan(const struct queue *queue)
{
    for (const struct step_item *b = queue->items; b < queue->items + queue->count; b++) {
        assert_true(!b->parent || b->parent->root == b->root ||
                    (b->root == b && b->parent->root->step < b->step));
        for (const struct step_item *a = queue->items; a < b && !b->has_entries; a++)
            assert_true(a->has_entries || may_overtake(a->change, b->change) ||
                        appears_before(a, b));
    }
}

static void no_file_overtakes_one_that_it_may_tell_of(void **state)
{
    (void)state;
    static const char *const homes[] = {"A/1", "A/2", "B/1", "B/22", "data", "A"};
    static const char *const names[] = {"0/0", "0/1", "1/0", "1/1", "1/meta", "done", "2/0/0"};
    for (uint64_t seed = 0; seed < 3000; seed++) {
        struct queue *queue = queue_new();
        for (uint64_t step = 0; step < 30; step++) {
            char path[64];
            uint64_t chance = hash_mix(hash_mix(seed, step), 1);
            uint64_t process = chance % (1 + seed % 4);
            shared.contacts += (chance >> 8) % 16 == 0;
            snprintf(path, sizeof path, "/top/%s/f%s",
                     homes[(chance >> 16) % 12 ? process : (chance >> 24) % 6],
                     names[(chance >> 32) % 7]);
            add_file(queue, (pid_t)process + 1, path);
        }
        steps_plan(queue->items, queue->count);
        check_plan(queue);
        queue_free(queue);
    }
}

static void ten_workers_need_no_more_steps_than_one(void **state)
{
    (void)state;
    struct queue *queue = queue_new();
    for (int file = 0; file < 40; file++) {
        for (int worker = 1; worker <= 10; worker++) {
            char path[64];
            snprintf(path, sizeof path, "/top/%d/%s%d", worker,
                     (file + worker) % 3 ? "chunk" : "meta", file);
            add_file(queue, worker, path);
        }
    }
    steps_plan(queue->items, queue->count);
    for (size_t i = 0; i < queue->count; i++)
        assert_int_equal(queue->items[i].root->step, 1);
    queue_free(queue);
}

static bool are_apart(const char *a, const char *b)
{
    return origins_are_apart((struct origin){1, 1, a, strlen(a)},
                             (struct origin){2, 1, b, strlen(b)});
}

static void only_work_below_alike_directories_is_apart(void **state)
{
    (void)state;
    assert_true(are_apart("/plate/A/1", "/plate/B/1/0"));
    assert_true(are_apart("/out/rank1/x", "/out/rank10/y"));
    assert_false(are_apart("/out/1", "/out/1"));
    assert_false(are_apart("/out/1", "/out/1/2"));
    assert_false(are_apart("/out/1/2", "/out"));
    assert_false(are_apart("/out/data/1", "/out/markers/2"));
    assert_false(are_apart("/out/1", "/out/1.done"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_file_overtakes_one_that_it_may_tell_of),
        cmocka_unit_test(ten_workers_need_no_more_steps_than_one),
        cmocka_unit_test(only_work_below_alike_directories_is_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
