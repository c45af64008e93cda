#include "client/external.h"

#include "client/maps.h"
#include "client/observations.h"
#include "client/pending_fds.h"
#include "client/report.h"
#include "client/sharing.h"
#include "shm/files.h"
#include "shm/names.h"
#include "shm/runs.h"
#include "sys/check.h"
#include "sys/raw.h"

#include <errno.h>
#include <time.h>

/* A job that has waited may count on what others have done meanwhile. So one sleep of LONG_SLEEP
 * is external input, and so is a total of IDLE. */
enum { LONG_SLEEP = 10 * MILLISECOND, IDLE = 200 * MILLISECOND };

static atomic_bool opaque_for_life; /* any thread sets it, and none clears it */
static _Thread_local unsigned opaque_calls;

static void record_input(void)
{
    run_note_external_input(session.shm, session.run);
}

static bool is_close_to_open(void)
{
    return has_joined() && session.run->config.is_close_to_open;
}

bool has_recent_checks(void)
{
    return is_close_to_open() && session.run->hints.serving &&
           now() < session.shm->last_check + session.run->config.recheck;
}

/* A check records its start before it asks the storage. So a check that is not seen here is newer
 * than whatever the caller has just learnt. If all checks have run out, the input is recorded
 * without looking closer, which makes the next calls cheap. */
bool external_input_matters(void)
{
    if (!is_close_to_open() || session.shm->last_check <= session.run->external.last_input)
        return false;
    if (has_recent_checks())
        return true;
    record_input();
    return false;
}

void note_external_input(void)
{
    if (external_input_matters())
        record_input();
    sync_point();
}

void slept(usec_t length)
{
    static _Thread_local usec_t in_all; /* of the short sleeps since the last that counted */
    in_all = length < LONG_SLEEP ? in_all + length : IDLE;
    if (in_all < IDLE) {
        sync_point();
        return;
    }
    in_all = 0;
    note_external_input();
}

void sync_point(void)
{
    if (!has_joined())
        return;
    sharing_note_sync_point();
    maps_refresh();
    pending_fds_catch_up();
}

/* Not every sleep passes a wrapper: the timed waits of condition variables stay inside libc. So a
 * thread that comes back to the cache after a long time off the CPU counts as having slept. So does
 * a new thread, such as a timer's, if no thread of its process has used the cache for as long. */
static void notice_idleness(void)
{
    static _Thread_local struct {
        usec_t last_use, sampled, cpu;
    } thread;
    static _Atomic usec_t process_use; /* any thread stores it when it takes a sample */
    usec_t time = now();
    if (time >= thread.sampled + IDLE / 2) {
        struct timespec clock = {0};
        (void)SYS(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &clock);
        usec_t cpu = usec_from_timespec(clock);
        usec_t computed = cpu - min_u64(cpu, thread.cpu);
        usec_t last_use = thread.last_use ? thread.last_use : process_use;
        if (last_use && time >= last_use + IDLE && time >= thread.sampled + computed + IDLE)
            record_input();
        process_use = time;
        thread.sampled = time;
        thread.cpu = cpu;
    }
    thread.last_use = time;
}

usec_t last_external_input(void)
{
    if (!is_close_to_open())
        return 0;
    notice_idleness();
    return run_last_external_input(session.shm, session.run);
}

__attribute__((noinline)) static void make_deferred_check(struct deferred_check check)
{
    struct file *file =
        file_load(session.shm, name_binding(session.shm, check.name).file, &(struct file){0});
    char path[SHORT_PATH_MAX];
    struct attrs seen;
    usec_t began = shm_begin_check(session.shm);
    fs_traits traits = file ? run_device_traits(session.run, file->attrs.id.dev) : 0;
    int status = name_path(session.shm, session.run, check.name, path)
                     ? attrs_check(traits, path, true, false, &seen)
                     : -ENOENT;
    report_check(REASON_OUTSIDE_INPUT, about_name(check.name), began);
    if (status < 0 || (file && !file_is_dead(file) && !file_confirm(file, &seen, began)))
        record_input();
    else
        observe_checked(&seen);
}

/* Each deferred check costs a request, and so does a check of the file that the job wants. So the
 * deferred checks are made only once they have caused as many other checks as there are of them. */
static bool are_worth_checking(usec_t checked)
{
    struct external *external = &session.run->external;
    uint32_t count = 0;
    for (size_t cell = 0; cell < RUN_DEFERRED_CHECKS; cell++) {
        struct deferred_check check = deferred_check_at(session.shm, session.run, cell);
        count += check.time >= checked && deferred_check_is_open(session.shm, session.run, check);
    }
    if (count > 1 && ++external->passed_over < count)
        return false;
    external->passed_over = 0;
    return true;
}

bool has_external_input_since(usec_t checked)
{
    if (last_external_input() < checked)
        return false;
    if (session.run->external.last_input >= checked || run_is_opaque(session.shm, session.run) ||
        !are_worth_checking(checked))
        return true;
    for (size_t cell = 0; cell < RUN_DEFERRED_CHECKS && session.run->external.last_input < checked;
         cell++) {
        struct deferred_check check = deferred_check_at(session.shm, session.run, cell);
        if (check.time >= checked) {
            if (deferred_check_is_open(session.shm, session.run, check))
                make_deferred_check(check);
            deferred_check_clear(session.run, cell, check);
        }
    }
    return session.run->external.last_input >= checked;
}

void become_opaque(void)
{
    if (attached() && !is_vfork_child()) {
        opaque_for_life = true;
        opaque_add(session.run, session.pid, OPAQUE_FOR_LIFE);
        write_back_lose_sight();
    }
}

void opaque_call_begin(void)
{
    if (attached() && opaque_calls++ == 0)
        opaque_add(session.run, (pid_t)SYS(SYS_gettid), OPAQUE_IN_CALL);
}

void opaque_call_end(void)
{
    if (opaque_calls && --opaque_calls == 0)
        (void)opaque_remove(session.run, (pid_t)SYS(SYS_gettid), OPAQUE_IN_CALL);
}

/* A new program has the id of the one that it replaced, which may have been opaque. */
void external_input_start(void)
{
    if (opaque_for_life)
        opaque_add(session.run, session.pid, OPAQUE_FOR_LIFE);
    else if (opaque_remove(session.run, session.pid, OPAQUE_FOR_LIFE))
        record_input();
    sharing_start();
}
