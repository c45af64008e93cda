#include "client/scouting.h"

#include "client/scout_calls.h"
#include "client/scout_confine.h"
#include "shm/debug_log.h"
#include "sys/cleanup.h"
#include "sys/proc.h"
#include "sys/segment.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <sys/wait.h>

enum {
    /* These count waits, of which one access to a file has up to four. */
    FIRST_PATIENCE = 16,
    MOST_PATIENCE = 1 << 14,
    WAITS_IN_ONE_FILE = 8, /* before a scout may start at a read; see is_due */
    LOST_AFTER = 32, /* with no hint that came true; a quarter of that once the scout has ended */

    /* A fork takes about this long for each megabyte in use, and the faults that follow it in the
     * job take several times as long again. */
    FORK_TIME_PER_MIB = 10,
    FAULTS_FACTOR = 3,
    WAIT_PER_COST =
        16, /* the waiting that a scout must be preceded by, unless the last ones paid */
    FAILURES_FORGIVEN = 8, /* in a row, as when another thread held Python's lock at the fork */
    LEAST_ALLOWANCE = 4 * MIB,
    LOOK_TIMEOUT = 50 * MILLISECOND,
};

/* The helper looks at the memory many times before a job could have written this much. */
#define MOST_ALLOWANCE (UINT64_C(2048) * MIB)

atomic_bool scouting_is_awake;
bool this_is_a_scout;

/* What a thread knows of its waits and of its scout. */
static _Thread_local struct {
    uint32_t waits; /* since its scout started, ended or was last right */
    uint32_t waits_since_open;
    usec_t waited;
    usec_t usual_wait;
    uint32_t patience; /* the waits before the next scout; 0 stands for FIRST_PATIENCE */
    usec_t profit;     /* what its last few scouts have saved, beyond their cost */
    bool has_asked;    /* for samples, since it last had a profit */

    struct scout_channel *channel; /* NULL if it has no scout */
    uint32_t serial, matches_before, matches, gains_before, gains;
    usec_t cost;
} thread;

/* A thread holds `is_busy` while it starts or reaps scouts, and that guards the next two. Nobody
 * waits for it but scouting_stop. */
static atomic_bool is_busy;
static struct scouts *scouts;
static pid_t unreaped[SCOUT_CHANNELS];

static atomic_bool has_direct_io; /* any thread sets it */

void scouting_note_direct_io(void)
{
    has_direct_io = true;
}

static bool is_eager(void)
{
    return session.run->config.lookahead == LOOKAHEAD_EAGER;
}

void scouting_start(void)
{
    thread.channel = NULL;
    if (scouts)
        memset(unreaped, 0, sizeof unreaped);
    if (is_busy)
        is_busy = false;
    if (is_eager())
        scouting_is_awake = true;
}

void scouting_note_wait(usec_t waited)
{
    if (session.run->config.lookahead == LOOKAHEAD_OFF)
        return;
    thread.waits++;
    thread.waits_since_open++;
    thread.waited += waited;
    thread.usual_wait = thread.usual_wait ? (7 * thread.usual_wait + waited) / 8 : waited;
    scouting_is_awake = true;
}

/* Returns the count, 0 if it is still running, or a negative errno. A scout has no exit signal, so
 * only a wait with this flag sees it. */
static long reap(pid_t pid, int options)
{
    long result;
    do
        result = SYS(SYS_wait4, pid, NULL, options | (int)__WCLONE, NULL);
    while (result == -EINTR);
    return result;
}

/* Returns a free cell of `unreaped`, or NULL. */
static pid_t *reap_ended(void)
{
    pid_t *free = NULL;
    for (pid_t *pid = unreaped; pid < unreaped + SCOUT_CHANNELS; pid++) {
        if (*pid && reap(*pid, WNOHANG) != 0)
            *pid = 0;
        if (!*pid)
            free = pid;
    }
    return free;
}

void scouting_stop(void)
{
    if (!scouting_is_awake || !has_joined() || is_vfork_child())
        return;
    for (usec_t deadline = now() + SECOND; atomic_exchange(&is_busy, true); sleep_briefly())
        if (now() > deadline)
            return;
    (void)reap_ended(); /* so each id that is left is still that of a child */
    for (pid_t *pid = unreaped; pid < unreaped + SCOUT_CHANNELS; pid++) {
        if (*pid) {
            (void)SYS(SYS_kill, *pid, SIGKILL);
            (void)reap(*pid, 0);
            *pid = 0;
        }
    }
    is_busy = false;
}

static void forget_waits(void)
{
    thread.waits = 0;
    thread.waited = 0;
}

static void back_off(void)
{
    thread.patience =
        (uint32_t)min_u64(MOST_PATIENCE, 2 * max_u64(thread.patience, FIRST_PATIENCE));
    thread.profit = 0;
    thread.has_asked = false;
    forget_waits();
}

/* Looks at the thread's scout, and gives it up if it is lost. Returns whether it is still at work.
 * The counts of a channel that is free are those that its last scout left. */
static bool follow_scout(void)
{
    struct scout_channel *channel = thread.channel;
    uint32_t matches = channel->matches, gains = channel->gains, serial = channel->serial;
    if (serial == thread.serial || !serial)
        thread.gains = gains - thread.gains_before;
    if ((serial == thread.serial || !serial) && matches != thread.matches) {
        thread.matches = matches;
        forget_waits();
    }
    if (serial == thread.serial) {
        if (thread.waits < (channel->has_ended ? LOST_AFTER / 4 : LOST_AFTER))
            return true;
        channel->is_dismissed = true;
    }
    thread.channel = NULL;
    /* The first hint is of the call at which the scout started, and comes too late to save much. */
    usec_t saved = thread.profit + (thread.gains - min_u64(thread.gains, 1)) * thread.usual_wait;
    bool is_needless = !thread.gains && thread.matches - thread.matches_before >= LOST_AFTER;
    if (saved > thread.cost && !is_needless) {
        thread.profit = min_u64(saved - thread.cost, FAILURES_FORGIVEN * thread.cost);
        thread.patience = 0;
    } else {
        back_off();
    }
    return false;
}

/* A scout that starts at a read gets a made-up rest of that file, which a decoder refuses. So it
 * starts at an open, unless the thread stays with the files that it has. */
static bool is_due(const char *path)
{
    if (is_eager())
        return true;
    if (!path && thread.waits_since_open < max_u64(WAITS_IN_ONE_FILE, thread.patience))
        return false;
    if (thread.profit) /* a job that works in batches has probably begun the next */
        return thread.waits || path;
    return thread.waits >= max_u64(thread.patience, FIRST_PATIENCE);
}

/* The address space of the process, and the part of it that is its own and in memory. */
struct footprint {
    uint64_t size, anonymous;
};

static struct footprint footprint(void)
{
    char text[128] = "";
    AUTO_CLOSE int fd = proc_open(0, "statm");
    (void)SYS(SYS_read, fd, text, sizeof text - 1);
    const char *at = text;
    uint64_t page = getauxval(AT_PAGESZ);
    uint64_t size = take_decimal(&at);
    uint64_t resident = take_decimal(&at);
    return (struct footprint){size * page,
                              (resident - min_u64(resident, take_decimal(&at))) * page};
}

static bool kernel_is_before(uint64_t major, uint64_t minor)
{
    struct utsname names = {0};
    (void)SYS(SYS_uname, &names);
    const char *at = names.release;
    uint64_t found = take_decimal(&at);
    return found < major || (found == major && take_decimal(&at) < minor);
}

static bool maps_a_device(void)
{
    char buffer[MAP_LINE_OVERHEAD + SHORT_PATH_MAX];
    AUTO_CLOSE int fd = proc_open(0, "maps");
    struct map_reader reader = {.fd = fd, .buffer = buffer, .size = sizeof buffer};
    for (struct map_entry map; map_reader_next(&reader, &map);)
        if (path_is_of_device(map.path))
            return true;
    return fd < 0;
}

/* Before Linux 5.12, a fork can take pages from a process while a device is writing to them. And
 * Valgrind ends a program that calls clone as this does. */
__attribute__((noinline)) static bool may_fork(void)
{
    const char *preloaded = variable_value("LD_PRELOAD=");
    if (preloaded && strstr(preloaded, "/vgpreload_"))
        return false;
    return !kernel_is_before(5, 12) || !(has_direct_io || session.is_bypassed || maps_a_device());
}

/* Whether the helper has made the segment, and has a model for the file that is being opened. */
static bool is_prepared(const char *path)
{
    struct run_scouts *shared = &session.run->scouts;
    if (!thread.has_asked && !thread.profit) {
        thread.has_asked = true;
        shared->requests++;
    }
    if (!scouts && shared->segment)
        scouts = segment_attach(shared->segment - 1, SCOUTS_MAGIC, session.shm->token,
                                address_space_to_spare() / 4);
    return scouts && (!path || is_eager() || model_find(scouts, model_key(path)));
}

static struct scout_channel *take_channel(void)
{
    thread.serial = 2 * ++scouts->last_serial + 1;
    for (struct scout_channel *channel = scouts->channels;
         channel < scouts->channels + SCOUT_CHANNELS; channel++)
        if (!channel->serial &&
            atomic_compare_exchange_strong(&channel->serial, &(uint32_t){0}, thread.serial))
            return channel;
    return NULL;
}

/* Without close_range the scout goes on sharing the table of descriptors, and opens two files in it
 * while it confines itself. That must be over before the job's call is. */
static void await_confinement(struct scout_channel *channel, pid_t pid)
{
    for (usec_t deadline = now() + SECOND; !channel->is_confined && !channel->has_ended;
         sleep_briefly()) {
        if (now() > deadline) {
            (void)SYS(SYS_kill, pid, SIGKILL);
            (void)reap(pid, 0);
            return;
        }
    }
}

/* The scout shares the table of descriptors at first. A copy of that would keep pipes open and
 * locks held, and closing it would flush the job's files. With no exit signal, the scout runs no
 * fork handler, raises no SIGCHLD, and is not seen by a plain wait. */
static long clone_scout(struct scout_channel *channel, uint64_t address_space)
{
    struct scout_plan plan = {
        scouts, channel, thread.serial, session.pid, (pid_t)SYS(SYS_getppid), address_space};
    uint64_t signals = sys_set_signal_mask(UINT64_MAX);
    scout_calls_prepare(&plan);
    long pid = SYS(SYS_clone, CLONE_FILES | CLONE_UNTRACED);
    if (pid == 0) {
        this_is_a_scout = true;
        scout_confine(&plan);
        return 0;
    }
    if (pid > 0 && SYS(NR_CLOSE_RANGE, UINT_MAX, UINT_MAX, 0) < 0)
        await_confinement(channel, (pid_t)pid);
    (void)sys_set_signal_mask(signals);
    return pid;
}

/* Has the helper measure the memory that scouts may take, since the job may just have grown.
 * Returns that, or 0 if no answer comes. */
static int64_t ask_for_room(void)
{
    struct run_scouts *shared = &session.run->scouts;
    uint32_t question = ++shared->looks_wanted;
    event_wake(session.run);
    usec_t deadline = now() + LOOK_TIMEOUT;
    for (uint32_t answer; (int32_t)((answer = shared->looks_made) - question) < 0;) {
        if (now() > deadline)
            return 0;
        (void)futex_wait(&shared->looks_made, answer, LOOK_TIMEOUT);
    }
    return shared->room;
}

/* Returns the scout's id, 0 in the scout, or a negative errno: -EAGAIN if it is only too soon. */
static long start_scout(const char *path)
{
    pid_t *cell = reap_ended();
    if (!is_prepared(path))
        return thread.waits < 4 * max_u64(thread.patience, FIRST_PATIENCE) ? -EAGAIN : -ENOENT;
    struct footprint memory = footprint();
    if (!thread.profit && !is_eager() &&
        thread.waited <
            WAIT_PER_COST * FAULTS_FACTOR * FORK_TIME_PER_MIB * (memory.anonymous / MIB))
        return -EAGAIN;

    /* Both sides copy the pages that they write. The helper ends a scout that comes to take more.
     */
    int64_t needed = (int64_t)min_u64(MOST_ALLOWANCE, memory.anonymous / 2 + LEAST_ALLOWANCE);
    int64_t room = ask_for_room();
    if (room < needed) {
        debug_log_add("scout", ACTION_REFUSE, REASON_NONE, path ? path : "", 0);
        return -ENOMEM;
    }
    struct scout_channel *channel =
        cell && memory.size && scout_can_be_confined() && may_fork() ? take_channel() : NULL;
    if (!channel)
        return -EBUSY;
    session.run->scouts.room -= needed;
    thread.matches_before = thread.matches = channel->matches;
    thread.gains_before = channel->gains;
    thread.gains = 0;

    usec_t began = now();
    long pid = clone_scout(channel, memory.size + (uint64_t)room / 2);
    if (pid < 0)
        channel->is_dismissed = true;
    if (pid <= 0)
        return pid;
    channel->pid = *cell = (pid_t)pid;
    thread.channel = channel;
    thread.cost = (1 + FAULTS_FACTOR) * (now() - began);
    forget_waits();
    event_wake(session.run);
    COUNT(scouts, 1);
    debug_log_add("scout", ACTION_START, REASON_NONE, path ? path : "", now() - began);
    return pid;
}

void scouting_step(const char *path)
{
    if (path)
        thread.waits_since_open = 0;
    if (!served() || (thread.channel && follow_scout()) || !is_due(path) ||
        session.run->scouts.are_refused || is_vfork_child() ||
        !run_has_helper(session.run, now()) || atomic_exchange(&is_busy, true))
        return;
    long result = start_scout(path);
    if (result < 0 && result != -EAGAIN)
        back_off();
    is_busy = false;
}
