/* What the library decides about a process: its locks in a child, its input, and its launches. */
#include "client/channels.h"
#include "client/external.h"
#include "client/fd_table.h"
#include "client/release.h"
#include "client/sharing.h"
#include "shm/runs.h"
#include "sys/cleanup.h"

#include "sandbox.h"

#include <sys/mman.h>
#include <sys/wait.h>

enum { CAPACITY = 1 << 12, TOKEN = 77, RUN_ID = 0x100, HANG_SECONDS = 60 };

#define session_test(test) cmocka_unit_test_setup_teardown(test, join_run, leave_run)

static int join_run(void **state)
{
    if (shm_create(CAPACITY, TOKEN, &session.shm) < 0)
        return -1;
    session.shm->slots_used = 1;
    session.run = session.shm->runs;
    session.run->id = session.run_id = RUN_ID;
    session.run->started = 1;
    session.run->config.recheck = FOREVER;
    session.run->config.is_close_to_open = true;
    session.run->hints.serving = true;
    session.state = SESSION_ON;
    session_forked();
    return sandbox_enter(state);
}

static int leave_run(void **state)
{
    session.state = SESSION_OFF;
    shm_detach(session.shm);
    return sandbox_leave(state);
}

static void *hold_the_locks(void *barrier)
{
    bool taken = origin_lock();
    uint64_t signals = fd_table_lock();
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
    fd_table_unlock(signals);
    origin_unlock(&taken);
    return NULL;
}

static void a_raw_child_does_not_wait_for_its_parents_threads(void **state)
{
    (void)state;
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (madvise(page, 1, MADV_WIPEONFORK) < 0)
        skip();
    pthread_t holder;
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    assert_int_equal(pthread_create(&holder, NULL, hold_the_locks, &barrier), 0);
    pthread_barrier_wait(&barrier);

    pid_t child = (pid_t)SYS(SYS_clone, SIGCHLD);
    if (child == 0) {
        alarm(HANG_SECONDS);
        fd_table_enter();
        fd_table_leave();
        origin_unlock(&(bool){origin_lock()});
        fd_table_unlock(fd_table_lock());
        (void)SYS(SYS_exit_group, !fd_table_is_unshared());
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_false(fd_table_is_unshared());
    pthread_barrier_wait(&barrier);
    pthread_join(holder, NULL);
    assert_int_equal(status, 0);
}

static void only_a_pipe_from_outside_ends_a_check(void **state)
{
    (void)state;
    int own[2], other[2];
    assert_int_equal(pipe(own), 0);
    assert_int_equal(pipe(other), 0);
    channel_note_own(own[0]);
    usec_t checked = shm_begin_check(session.shm);
    received_from(own[0]);
    assert_false(has_external_input_since(checked));
    received_from(other[0]);
    assert_true(has_external_input_since(checked));
}

static bool is_opaque_while_mapping(const char *path)
{
    struct attrs attrs;
    write_file(path, "text");
    AUTO_CLOSE int fd = open(path, O_RDWR);
    assert_int_equal(attrs_of_fd(fd, &attrs), 0);
    sharing_mapped(path, fd, &attrs, true);
    bool is_opaque = run_is_opaque(session.shm, session.run);
    sharing_unmapped(path);
    assert_false(run_is_opaque(session.shm, session.run));
    return is_opaque;
}

static void shared_memory_makes_a_process_opaque_unless_it_is_javas_counters(void **state)
{
    (void)state;
    assert_true(is_opaque_while_mapping("segment"));
    assert_false(is_opaque_while_mapping("hsperfdata_ada/12"));
    assert_true(is_opaque_while_mapping("hsperfdata_study/mpi/segment"));
}

static bool pauses_the_helper(const char *libraries)
{
    char address[] = SHM_VARIABLE "=1", preload[PATH_MAX];
    snprintf(preload, sizeof preload, "LD_PRELOAD=%s", libraries);
    release_before_start(
        &(struct launch){"/bin/sh", .environment = (char *[]){address, preload, NULL}});
    return run_is_paused(session.run);
}

static void the_helper_pauses_for_a_program_that_will_lack_the_library(void **state)
{
    (void)state;
    session.run->hints.meets_silly_rename = true;
    session.run->helper.in_flight = 1;
    assert_false(pauses_the_helper("libhither.so"));
    assert_false(pauses_the_helper("/a.so:/lib/libhither.so /b.so"));
    assert_true(pauses_the_helper("/libhither.so.d/a.so:/lib/notlibhither.so"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        session_test(a_raw_child_does_not_wait_for_its_parents_threads),
        session_test(only_a_pipe_from_outside_ends_a_check),
        session_test(shared_memory_makes_a_process_opaque_unless_it_is_javas_counters),
        session_test(the_helper_pauses_for_a_program_that_will_lack_the_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
