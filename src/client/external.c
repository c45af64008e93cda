#include "client/external.h"

#include "client/maps.h"
#include "client/observations.h"
#include "client/sharing.h"
#include "shm/files.h"
#include "shm/names.h"
#include "shm/runs.h"
#include "sys/check.h"
#include "sys/raw.h"

#include <time.h>

/* One long sleep, or this much idleness in all, lets the job count on what others have done. */
enum { LONG_SLEEP = 10 * MILLISECOND, IDLE = 200 * MILLISECOND };

static atomic_bool opaque_for_life;
static _Thread_local unsigned opaque_calls;

static void hear_now(void)
{
    run_note_external_input(session.shm, session.run);
}

static bool is_close_to_open(void)
{
    return session.state >= SESSION_UNSERVED && session.run->is_close_to_open;
}

/* A check announces itself before it asks the storage. So one that is not seen here is newer than
 * whatever the caller has just learnt. */
bool external_input_matters(void)
{
    if (!is_close_to_open())
        return false;
    uint64_t last_check = session.shm->last_check;
    if (last_check <= session.run->external.heard)
        return false;
    if (session.run->serving && now() < last_check + session.run->recheck)
        return true;
    hear_now();
    return false;
}

void note_external_input(void)
{
    if (external_input_matters())
        hear_now();
    sync_point();
}

void slept(uint64_t length)
{
    static _Thread_local uint64_t in_all; /* of the short sleeps since the last that counted */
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
    if (session.state < SESSION_UNSERVED)
        return;
    sharing_note_contact();
    maps_refresh();
}

/* Not every sleep passes a wrapper: the timed waits of condition variables stay inside libc. So a
 * thread that comes back to the cache after a long time off the CPU counts as having slept. So does
 * a new thread, such as a timer's, that is the first of its process to come for as long. */
static void notice_idleness(void)
{
    static _Thread_local struct {
        uint64_t last_use, sampled, cpu;
    } thread;
    static _Atomic uint64_t process_use;
    uint64_t time = now();
    if (time >= thread.sampled + IDLE / 2) {
        struct timespec clock = {0};
        (void)SYS(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &clock);
        uint64_t cpu = (uint64_t)clock.tv_sec * SECOND + (uint64_t)clock.tv_nsec / 1000;
        uint64_t computed = cpu - min_u64(cpu, thread.cpu);
        uint64_t last_use = thread.last_use ? thread.last_use : process_use;
        if (last_use && time >= last_use + IDLE && time >= thread.sampled + computed + IDLE)
            hear_now();
        process_use = time;
        thread.sampled = time;
        thread.cpu = cpu;
    }
    thread.last_use = time;
}

uint64_t last_external_input(void)
{
    if (!is_close_to_open())
        return 0;
    notice_idleness();
    return run_last_external_input(session.shm, session.run);
}

static void look_into(struct deferred_check deferred_check)
{
    struct file *file = file_at(session.shm, name_binding(session.shm, deferred_check.name).file);
    struct attrs seen;
    uint64_t began = shm_begin_check(session.shm);
    int status = attrs_check(file ? run_device_traits(session.run, file->attrs.id.dev) : 0,
                             name_path(session.shm, deferred_check.name), true, false, &seen);
    count_check(began);
    if (status < 0 || (file && !file->dead && !file_confirm(session.shm, file, &seen, began)))
        hear_now();
    else
        saw_fresh_attrs(&seen);
}

/* Each doubt costs a request, and so does a check of the file that the job wants. So they are
 * looked into only once they have cost as many checks as there are of them. */
static bool are_worth_looking_into(uint64_t checked)
{
    struct external *external = &session.run->external;
    uint32_t count = 0;
    for (size_t cell = 0; cell < RUN_DEFERRED_CHECKS; cell++) {
        struct deferred_check deferred_check = deferred_check_at(session.run, cell);
        count += deferred_check.time >= checked &&
                 deferred_check_is_open(session.shm, session.run, deferred_check);
    }
    if (count > 1 && ++external->passed_over < count)
        return false;
    external->passed_over = 0;
    return true;
}

bool has_external_input_since(uint64_t checked)
{
    if (last_external_input() < checked)
        return false;
    if (session.run->external.heard >= checked || run_is_opaque(session.shm, session.run) ||
        !are_worth_looking_into(checked))
        return true;
    for (size_t cell = 0; cell < RUN_DEFERRED_CHECKS && session.run->external.heard < checked;
         cell++) {
        struct deferred_check deferred_check = deferred_check_at(session.run, cell);
        if (deferred_check.time >= checked) {
            if (deferred_check_is_open(session.shm, session.run, deferred_check))
                look_into(deferred_check);
            deferred_check_clear(session.run, cell, deferred_check);
        }
    }
    return session.run->external.heard >= checked;
}

void become_opaque(void)
{
    if (attached() && !is_vfork_child()) {
        opaque_for_life = true;
        opaque_add(session.run, session.pid, OPAQUE_FOR_LIFE);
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

/* A new program has the id of the one that it replaced, which may have been deaf. */
void external_input_start(void)
{
    if (opaque_for_life)
        opaque_add(session.run, session.pid, OPAQUE_FOR_LIFE);
    else if (opaque_remove(session.run, session.pid, OPAQUE_FOR_LIFE))
        hear_now();
    sharing_start();
}
