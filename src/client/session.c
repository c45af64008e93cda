#include "client/session.h"

#include "shm/debug_log.h"
#include "shm/runs.h"
#include "shm/write_back.h"
#include "sys/raw.h"

#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

struct session session;

uint64_t address_space_to_spare(void)
{
    struct rlimit limit = {0};
    return SYS(SYS_prlimit64, 0, RLIMIT_AS, NULL, &limit) < 0 ? UINT64_MAX : limit.rlim_cur / 5;
}

/* Returns the state that the process is in afterwards. */
static enum session_state join(const char *address)
{
    int segment = (int)take_hex(&address);
    uint64_t token = take_hex(&address);
    session.run_id = (uint32_t)take_hex(&address);
    session.shm = shm_attach(segment, token, address_space_to_spare());
    if (!session.shm)
        return SESSION_OFF;
    session.run = run_by_id(session.shm, session.run_id);
    if (!session.run || !run_is_here(session.run)) {
        shm_detach(session.shm);
        return SESSION_OFF;
    }
    if (session.run->stats.has_log)
        debug_log = segment_attach(session.run->stats.log_segment, DEBUG_LOG_MAGIC, token,
                                   sizeof *debug_log);
    if (session.run->config.write_back)
        session.write_back = segment_attach(session.run->config.write_back - 1, WRITE_BACK_MAGIC,
                                            token, sizeof *session.write_back);
    session.uid = (uid_t)SYS(SYS_geteuid);
    session_forked();
    return SESSION_UNCHECKED;
}

void session_join(void)
{
    enum session_state untried = SESSION_UNTRIED;
    if (!environ || !atomic_compare_exchange_strong(&session.state, &untried, SESSION_JOINING))
        return;
    const char *address = variable_value(SHM_VARIABLE "=");
    session.state = address ? join(address) : SESSION_OFF;
}

void session_check_rights(void)
{
    enum session_state unchecked = SESSION_UNCHECKED;
    if (!is_vfork_child())
        (void)atomic_compare_exchange_strong(
            &session.state, &unchecked,
            run_identify_rights() == session.run->config.rights ? SESSION_ON : SESSION_UNSERVED);
}

void session_forked(void)
{
    session.pid = (pid_t)SYS(SYS_getpid);
    session.counters = &session.run->stats.shards[session.pid % STATS_SHARDS];
}

bool is_vfork_child(void)
{
    return SYS(SYS_getpid) != session.pid;
}

bool post_event(const struct event *event, bool urgent)
{
    return event->name && served() && event_post(session.run, event, urgent) &&
           run_has_helper(session.run, now());
}

/* A directory has two links, and one more for each directory in it. */
bool is_only_thread(void)
{
    struct attrs tasks;
    return attrs_get(AT_FDCWD, "/proc/self/task", 0, &tasks) == 0 && tasks.nlink == 3;
}

void sleep_briefly(void)
{
    struct timespec moment = usec_to_timespec(MILLISECOND / 10);
    (void)SYS(SYS_nanosleep, &moment, NULL);
}
