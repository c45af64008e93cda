/* This process's tie to its run: the shared index that it has attached, and whether it may be
 * served from the cache. In a process with no run, every wrapper passes straight through. */
#pragma once

#include "shm/events.h"
#include "shm/runs.h"
#include "sys/segment.h"

#include <sys/types.h>

enum session_state {
    SESSION_UNTRIED,
    SESSION_JOINING,
    SESSION_OFF,
    SESSION_UNSERVED,  /* its rights or its view of files changed: it reports, but is not served */
    SESSION_UNCHECKED, /* that is not known yet, since it has used no remote file */
    SESSION_ON,
};

/* The thread that moves `state` to SESSION_JOINING writes the plain fields, and its next store to
 * `state` publishes them. Afterwards only the child of a fork, which has one thread, writes any. */
struct session {
    _Atomic enum session_state state;
    struct shm *shm;
    struct run *run;
    struct counters *counters; /* this process's share of the run's figures */
    uint32_t run_id;
    pid_t pid;
    uid_t uid;
    /* Some of the process's code uses descriptors behind the wrappers' backs; see bypass.h. */
    atomic_bool is_bypassed, maps_unseen;
};

extern struct session session;

/* Joins the run named in the environment, if that has not been tried and can be. */
void session_join(void);

/* Takes on the identity of a new child. */
void session_forked(void);

/* Whether this process is in a run, and so must report the changes that it makes. */
static inline bool has_joined(void)
{
    return session.state >= SESSION_UNSERVED;
}

/* The same, after joining the run if that has not been tried. */
static inline bool attached(void)
{
    if (session.state == SESSION_UNTRIED)
        session_join();
    return has_joined();
}

/* Turns SESSION_UNCHECKED into SESSION_ON or SESSION_UNSERVED, except in a vfork child. */
void session_check_rights(void);

/* Whether it may also be served from the cache. */
static inline bool served(void)
{
    if (session.state == SESSION_UNCHECKED)
        session_check_rights();
    return session.state == SESSION_ON && session.run->id == session.run_id;
}

/* Whether this is a child of vfork or clone, whose descriptors are its own, but whose memory may be
 * its parent's. It must leave the fd table as it is. */
bool is_vfork_child(void);

/* The time on the shared index's clock. It takes no system call. */
static inline usec_t now(void)
{
    return shm_now(session.shm);
}

static inline enum device_kind device_kind_of(const struct attrs *attrs)
{
    return run_device_kind(session.run, attrs->id.dev);
}

/* Posts an event to the helper, and says whether a living one will get it. */
bool post_event(const struct event *event, bool urgent);

/* Whether this process has a run to count for. */
static inline bool is_counting(void)
{
    return has_joined() && session.run->id == session.run_id;
}

/* Adds to a field of struct counters. */
#define COUNT(field, amount)                                                                       \
    (is_counting()                                                                                 \
         ? (void)atomic_fetch_add_explicit(&session.counters->field, amount, memory_order_relaxed) \
         : (void)0)

/* Whether this process has one thread. */
bool is_only_thread(void);

/* Sleeps for a moment, so that other threads can run. */
void sleep_briefly(void);
