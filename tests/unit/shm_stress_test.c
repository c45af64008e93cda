/* Many processes, each with several threads, churn a tiny shared index while they are stopped and
 * killed at random. All that is stored about a file follows from its number, so a worker can tell
 * whether anything that it reads belongs to another. */
#include "shm/blocks.h"
#include "shm/marks.h"
#include "shm/names.h"
#include "shm/runs.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { CAPACITY = 1024, FILES = 8 * CAPACITY, VERSIONS = 3, BLOCKS = 400 };
enum { PROCESSES = 3, THREADS = 3, KILLS = 24, STEPS_BETWEEN_SIGNALS = 1500, KEPT = 64 };

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))

static struct shm *shm;
static struct run *run;
static struct progress {
    _Atomic uint64_t steps, served;
    atomic_bool is_over;
} * progress;

static uint64_t next_random(uint64_t *state)
{
    return hash_mix(0, ++*state) >> 8;
}

/* Paths of one, two and many pieces, in directories that come and go. */
static const char *path_of(uint64_t number, char out[static SHORT_PATH_MAX])
{
    snprintf(out, SHORT_PATH_MAX, "/data/%0*d/%0*d", (int)(number % 5) * 20, (int)(number / 200),
             (int)(number % 7) * 9, (int)number);
    return out;
}

static struct attrs attrs_of(uint64_t number, uint64_t version)
{
    int64_t time = ((int64_t)(number % 3) - 1) * (INT64_C(1) << 34) + (int64_t)(number + version);
    return (struct attrs){.id = {1 + number % 2, number},
                          .size = (uint64_t)BLOCKS * BLOCK_SIZE - version,
                          .blocks = number * 3,
                          .mode = S_IFREG | 0644,
                          .nlink = 1,
                          .uid = (uint32_t)number % 4,
                          .atime = {.sec = time + 1},
                          .ctime = {.sec = time, .nsec = (uint32_t)number},
                          .mtime = {.sec = time - 1, .nsec = (uint32_t)version}};
}

static struct key key_of(uint64_t number, uint64_t version)
{
    return (struct key){version, hash_mix(version, number)};
}

static bool may_be_present(const struct file *file, uint64_t block)
{
    return hash_mix(file->key.low, block) % 4 == 0;
}

static void check_record(const struct file *file, uint64_t *random)
{
    char path[SHORT_PATH_MAX], expected[SHORT_PATH_MAX];
    uint64_t number = file->attrs.id.ino;
    struct attrs attrs = attrs_of(number, file->key.high);
    REQUIRE(file->key.low == key_of(number, file->key.high).low);
    REQUIRE(attrs_same_version(&file->attrs, &attrs) && file->attrs.blocks == attrs.blocks &&
            file->attrs.atime.sec == attrs.atime.sec);
    REQUIRE(!file_path(file, path) || strcmp(path, path_of(number, expected)) == 0);

    copy_id copy = file_copy(file);
    uint32_t commits = file_commits(file);
    uint64_t block = next_random(random) % BLOCKS;
    REQUIRE(!copy || copy == copy_id_of((struct inode_id){9, file->key.low}));
    REQUIRE(!commits || commits == (uint32_t)file->key.low);
    REQUIRE(!(file_flags(file) & FILE_DATABASE) || number % 2);
    REQUIRE(!block_is_present(file, block) || may_be_present(file, block));
}

/* What a helper does to a record, which may have been forgotten long ago. */
static void work_on(const struct file *file, uint64_t *random)
{
    uint64_t block = next_random(random) % BLOCKS;
    file_set_copy(file, (struct inode_id){9, file->key.low});
    file_set_commits(file, (uint32_t)file->key.low);
    if (file->attrs.id.ino % 2)
        (void)file_set_flags(file, FILE_DATABASE);
    if (file_take_state(file, COPY_UNKNOWN, run))
        file_set_state(file, COPY_PARTIAL);
    if (may_be_present(file, block) && block_claim(file, block, run)) {
        blocks_add(file, block, block + 1);
        blocks_unclaim(file, block, block + 1, run);
    }
}

static uint32_t flags_for(handle_t file)
{
    return (uint32_t)hash_mix(0, file) & (NAME_IS_LINK | NAME_READABLE | NAME_FROZEN);
}

static bool bind_name(uint64_t number, uint64_t *random, struct file *out)
{
    char path[SHORT_PATH_MAX];
    uint64_t version = next_random(random) % VERSIONS;
    struct attrs attrs = attrs_of(number, version);
    usec_t began = shm_now(shm);
    handle_t name = name_add(shm, run, path_of(number, path));
    if (!name || !file_add(shm, run, &attrs, key_of(number, version), path, 0, out))
        return false;
    name_bind(shm, name, (struct binding){began, out->id, flags_for(out->id)});
    return true;
}

/* What the library does for an open. */
static void look_up(uint64_t number, uint64_t *random)
{
    char path[SHORT_PATH_MAX], stored[SHORT_PATH_MAX];
    struct file file;
    handle_t name = name_find(shm, run, path_of(number, path));
    struct binding binding = name_binding(shm, name);
    REQUIRE(!name_path(shm, run, name, stored) || strcmp(stored, path) == 0);
    REQUIRE(!binding.file || binding.flags == flags_for(binding.file));
    if (!file_load(shm, binding.file, &file) || binding.checked <= shm->epoch)
        return;
    REQUIRE(file.attrs.id.ino == number);
    check_record(&file, random);
    progress->served++;
}

static void write_to(const struct file *file)
{
    files_kill_written(shm, file->attrs.id);
    REQUIRE(file_is_dead(file));
}

static void *work(void *seed)
{
    uint64_t random = (uintptr_t)seed << 32;
    struct file kept[KEPT];
    bool was_dead[KEPT] = {false};
    size_t count = 0;
    for (; !progress->is_over; progress->steps++) {
        uint64_t choice = next_random(&random) % 16;
        uint64_t number = next_random(&random) % (choice % 2 ? FILES : CAPACITY / 16);
        size_t place = count < KEPT ? count : next_random(&random) % KEPT;
        struct file file;
        if (choice < 6 || count < KEPT) {
            if (bind_name(number, &random, &file)) {
                work_on(&file, &random);
                if (count < KEPT || number % 64 == 0) { /* most are kept until long forgotten */
                    kept[place] = file;
                    was_dead[place] = false;
                    count += count < KEPT;
                }
            }
        } else if (choice < 12) {
            look_up(number, &random);
        } else if (choice < 15) {
            REQUIRE(!was_dead[place] || file_is_dead(&kept[place]));
            was_dead[place] = file_is_dead(&kept[place]);
            work_on(&kept[place], &random);
            check_record(&kept[place], &random);
        } else if (bind_name(number, &random, &file)) {
            write_to(&file);
        }
    }
    return NULL;
}

static pid_t start_worker(uintptr_t seed)
{
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid)
        return pid;
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, (void *)(seed * THREADS + i)) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    exit(0);
}

/* Returns once the workers have got on, and fails if one has ended. */
static void await_steps(void)
{
    for (uint64_t goal = progress->steps + STEPS_BETWEEN_SIGNALS; progress->steps < goal;) {
        run->helper.alive_at = shm_now(shm);
        if (waitpid(-1, NULL, WNOHANG) > 0) {
            progress->is_over = true;
            fail_msg("a worker has found a fault");
        }
        usleep(200);
    }
}

static size_t count_live(const struct table_kind *kind)
{
    size_t count = 0;
    struct entry entry;
    for (uint32_t cursor = 0; table_next(shm, kind, &cursor, &entry);)
        count++;
    return count;
}

static void churn(uint64_t random)
{
    pid_t workers[PROCESSES];
    int status;
    for (size_t i = 0; i < PROCESSES; i++)
        workers[i] = start_worker(next_random(&random) % 100000);
    for (int kills = 0; kills < KILLS; kills++) {
        pid_t *victim = &workers[next_random(&random) % PROCESSES];
        kill(*victim, SIGSTOP); /* it wakes to find that every entry has been reused */
        for (int i = 0; i < 4; i++)
            await_steps();
        kill(*victim, SIGCONT);
        await_steps();
        kill(*victim, SIGKILL);
        assert_int_equal(waitpid(*victim, &status, 0), *victim);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        *victim = start_worker(next_random(&random) % 100000);
    }
    progress->is_over = true;
    for (size_t i = 0; i < PROCESSES; i++) {
        assert_int_equal(waitpid(workers[i], &status, 0), workers[i]);
        assert_int_equal(status, 0);
    }
}

static void nothing_is_mixed_up_and_the_index_still_works_afterwards(void **state)
{
    (void)state;
    const char *seed = getenv("SEED");
    uint64_t random = seed ? strtoull(seed, NULL, 10) << 32 : 0;
    progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(progress != MAP_FAILED && shm_create(CAPACITY, 1, &shm) >= 0);
    run = shm->runs;
    run->id = run_new_id(shm, 0);
    shm->slots_used = 1;
    churn(random);

    assert_true(progress->served > progress->steps / 20);
    const struct table_kind *kinds[] = {&names_table, &files_table, &blocks_table};
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        assert_true(shm->tables[i].hand > 10 * shm->tables[i].capacity);
        assert_int_equal(table_count_unindexed(shm, kinds[i]), 0);
    }
    /* Each thread that was killed has taken at most two slots with it. */
    struct file file;
    for (uint64_t number = FILES; number < FILES + 4 * CAPACITY; number++)
        assert_true(bind_name(number, &random, &file));
    assert_in_range(count_live(&files_table), CAPACITY - 2 * KILLS * THREADS, CAPACITY);
    shm_detach(shm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_mixed_up_and_the_index_still_works_afterwards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
