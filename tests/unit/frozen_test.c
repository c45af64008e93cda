/* The table of a frozen directory. */
#include "cache/frozen_store.h"
#include "sandbox.h"

enum { VIEWER = 7, MANY = 30000, FEW = 10, SAMPLE = 16 };

static struct shm shm;
static const struct frozen_dir dir = {.hash = 42};

static const char *name_of(uint64_t number)
{
    static char name[64];
    snprintf(name, sizeof name, "/data/%d", (int)number);
    return name;
}

static int add(uint64_t number, uint64_t ino)
{
    struct frozen_record record = {.viewer = VIEWER, .attrs = {.id.ino = ino, .size = number}};
    assert_true(frozen_record_seal(&record, name_of(number), NULL));
    return frozen_store_add(&shm, &dir, &record);
}

/* Returns the table, with records from 1 to `count`. */
static int fill(uint64_t count)
{
    snprintf(shm.copies, sizeof shm.copies, ".");
    shm.quota.used = 0;
    for (uint64_t number = 1; number <= count; number++)
        assert_int_equal(add(number, number), 0);
    return frozen_table_open(&shm, &dir, O_RDWR);
}

/* What is found must be right. */
static bool has(int table, uint64_t number)
{
    struct frozen_record record;
    if (!frozen_table_find(table, VIEWER, name_of(number), &record))
        return false;
    assert_int_equal(record.attrs.size, number);
    return true;
}

static void every_record_is_found_in_little_room(void **state)
{
    struct stat st;
    (void)state;
    int table = fill(MANY);
    for (uint64_t number = 1; number <= MANY; number++)
        assert_true(has(table, number));
    assert_false(has(table, MANY + 1));
    assert_int_equal(fstat(table, &st), 0);
    assert_in_range(st.st_blocks * 512, 0, 400 * MANY);
    close(table);
}

static void a_record_is_for_its_viewer_alone(void **state)
{
    struct frozen_record record;
    (void)state;
    int table = fill(1);
    assert_int_equal(frozen_table_find(table, VIEWER + 1, name_of(1), &record), 0);
    close(table);
}

static void the_same_record_is_not_added_twice(void **state)
{
    (void)state;
    int table = fill(FEW);
    off_t size = lseek(table, 0, SEEK_END);
    close(fill(FEW));
    assert_int_equal(lseek(table, 0, SEEK_END), size);
    close(table);
}

static void erasing_a_name_leaves_the_others(void **state)
{
    (void)state;
    int table = fill(FEW);
    assert_true(frozen_table_erase(table, frozen_name_hash(name_of(3))));
    for (uint64_t number = 1; number <= FEW; number++)
        assert_int_equal(has(table, number), number != 3);
    close(table);
}

static void erasing_an_inode_voids_each_of_its_names_until_that_is_recorded_again(void **state)
{
    (void)state;
    int table = fill(1);
    assert_int_equal(add(2, 1), 0);
    assert_true(has(table, 1) && has(table, 2));
    assert_true(frozen_table_erase(table, frozen_inode_hash(1)));
    assert_false(has(table, 1) || has(table, 2));
    assert_int_equal(add(2, 1), 0);
    assert_true(!has(table, 1) && has(table, 2));
    close(table);
}

static void damage_to_any_byte_loses_at_most_its_record(void **state)
{
    (void)state;
    int table = fill(3);
    off_t end = lseek(table, 0, SEEK_END);
    for (off_t at = RECORDS_START; at < end; at++) {
        char byte;
        assert_int_equal(pread(table, &byte, 1, at), 1);
        assert_int_equal(pwrite(table, &(char){(char)(byte ^ 1 << at % 8)}, 1, at), 1);
        assert_int_equal(has(table, 1) + has(table, 2) + has(table, 3), 2);
        assert_int_equal(pwrite(table, &byte, 1, at), 1);
    }
    assert_int_equal(ftruncate(table, end - 1), 0);
    assert_false(has(table, 3));
    close(table);
}

static void a_cell_that_points_to_another_record_finds_nothing(void **state)
{
    (void)state;
    int table = fill(2);
    struct frozen_spot spot = frozen_table_seek(table, frozen_name_hash(name_of(1)));
    spot.cell.place = frozen_table_seek(table, frozen_name_hash(name_of(2))).cell.place;
    assert_int_equal(pwrite(table, &spot.cell, sizeof spot.cell, (off_t)spot.offset),
                     sizeof spot.cell);
    assert_false(has(table, 1));
    close(table);
}

static void a_small_table_is_sampled_whole_but_for_erased_records(void **state)
{
    static struct frozen_record drawn[SAMPLE];
    (void)state;
    int table = fill(FEW);
    assert_true(frozen_table_erase(table, frozen_name_hash(name_of(1))));
    for (uint64_t seed = 0; seed < 20; seed++)
        assert_int_equal(frozen_store_sample(table, VIEWER, seed, drawn, SAMPLE), FEW - 1);
    close(table);
}

static void samples_reach_all_of_a_large_table(void **state)
{
    enum { COUNT = 200 };
    static struct frozen_record drawn[SAMPLE];
    bool seen[COUNT + 1] = {true};
    (void)state;
    int table = fill(COUNT);
    for (uint64_t seed = 0; seed < COUNT; seed++) {
        assert_int_equal(frozen_store_sample(table, VIEWER, seed, drawn, SAMPLE), SAMPLE);
        for (size_t i = 0; i < SAMPLE; i++)
            seen[drawn[i].attrs.size] = true;
    }
    assert_null(memchr(seen, false, sizeof seen));
    close(table);
}

static void a_table_that_outgrows_its_cache_is_started_anew(void **state)
{
    (void)state;
    close(fill(1));
    shm.quota.used = MIB;
    for (uint64_t number = 2; number <= MANY / 3; number++)
        (void)add(number, number);
    int table = frozen_table_open(&shm, &dir, O_RDONLY);
    assert_in_range(lseek(table, 0, SEEK_END) - RECORDS_START, 1, 2 * MIB);
    assert_true(!has(table, 1) && has(table, MANY / 3));
    close(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(every_record_is_found_in_little_room),
        sandboxed_test(a_record_is_for_its_viewer_alone),
        sandboxed_test(the_same_record_is_not_added_twice),
        sandboxed_test(erasing_a_name_leaves_the_others),
        sandboxed_test(erasing_an_inode_voids_each_of_its_names_until_that_is_recorded_again),
        sandboxed_test(damage_to_any_byte_loses_at_most_its_record),
        sandboxed_test(a_cell_that_points_to_another_record_finds_nothing),
        sandboxed_test(a_small_table_is_sampled_whole_but_for_erased_records),
        sandboxed_test(samples_reach_all_of_a_large_table),
        sandboxed_test(a_table_that_outgrows_its_cache_is_started_anew),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
