#include "preload/listening.h"

#include "board/check.h"
#include "board/files.h"
#include "board/names.h"
#include "board/runs.h"
#include "board/sys.h"
#include "preload/maps.h"
#include "preload/sharing.h"
#include "preload/sightings.h"

#include <time.h>

/* One long sleep, or this much idleness in all, lets the job count on what others have done. */
enum { LONG_SLEEP = 10 * MILLISECOND, IDLE = 200 * MILLISECOND };

static atomic_bool deaf_for_life;
static _Thread_local unsigned deaf_calls;

static void hear_now(void)
{
    run_hear(session.board, session.run);
}

static bool listens(void)
{
    return session.state >= SESSION_ESTRANGED && session.run->listens;
}

/* A check announces itself before it asks the storage. So one that is not seen here is newer than
 * whatever the caller has just learnt. */
bool listening(void)
{
    if (!listens())
        return false;
    uint64_t last_check = session.board->last_check;
    if (last_check <= session.run->hearing.heard)
        return false;
    if (session.run->serving && now() < last_check + session.run->recheck)
        return true;
    hear_now();
    return false;
}

void hear(void)
{
    if (listening())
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
    hear();
}

void sync_point(void)
{
    if (session.state < SESSION_ESTRANGED)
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

uint64_t last_news(void)
{
    if (!listens())
        return 0;
    notice_idleness();
    return run_last_news(session.board, session.run);
}

static void look_into(struct doubt doubt)
{
    struct file *file = file_at(session.board, name_binding(session.board, doubt.name).file);
    struct attrs seen;
    uint64_t began = board_begin_check(session.board);
    int status = attrs_check(file ? run_device_traits(session.run, file->attrs.id.dev) : 0,
                             name_path(session.board, doubt.name), true, false, &seen);
    tally_check(began);
    if (status < 0 || (file && !file->dead && !file_confirm(session.board, file, &seen, began)))
        hear_now();
    else
        saw_fresh_attrs(&seen);
}

/* Each doubt costs a request, and so does a check of the file that the job wants. So they are
 * looked into only once they have cost as many checks as there are of them. */
static bool are_worth_looking_into(uint64_t checked)
{
    struct hearing *hearing = &session.run->hearing;
    uint32_t count = 0;
    for (size_t cell = 0; cell < RUN_DOUBTS; cell++) {
        struct doubt doubt = doubt_at(session.run, cell);
        count += doubt.time >= checked && doubt_is_open(session.board, session.run, doubt);
    }
    if (count > 1 && ++hearing->passed_over < count)
        return false;
    hearing->passed_over = 0;
    return true;
}

bool has_heard_since(uint64_t checked)
{
    if (last_news() < checked)
        return false;
    if (session.run->hearing.heard >= checked || run_is_deaf(session.board, session.run) ||
        !are_worth_looking_into(checked))
        return true;
    for (size_t cell = 0; cell < RUN_DOUBTS && session.run->hearing.heard < checked; cell++) {
        struct doubt doubt = doubt_at(session.run, cell);
        if (doubt.time >= checked) {
            if (doubt_is_open(session.board, session.run, doubt))
                look_into(doubt);
            doubt_clear(session.run, cell, doubt);
        }
    }
    return session.run->hearing.heard >= checked;
}

void go_deaf(void)
{
    if (attached() && !is_guest()) {
        deaf_for_life = true;
        deaf_add(session.run, session.pid, DEAF_FOR_LIFE);
    }
}

void deaf_call_begin(void)
{
    if (attached() && deaf_calls++ == 0)
        deaf_add(session.run, (pid_t)SYS(SYS_gettid), DEAF_IN_CALL);
}

void deaf_call_end(void)
{
    if (deaf_calls && --deaf_calls == 0)
        (void)deaf_remove(session.run, (pid_t)SYS(SYS_gettid), DEAF_IN_CALL);
}

/* A new program has the id of the one that it replaced, which may have been deaf. */
void listening_start(void)
{
    if (deaf_for_life)
        deaf_add(session.run, session.pid, DEAF_FOR_LIFE);
    else if (deaf_remove(session.run, session.pid, DEAF_FOR_LIFE))
        hear_now();
    sharing_start();
}
