/* This process's tie to its run: the shared index that it has attached, and whether it may be
 * served from the cache. In a process with no run, every wrapper passes straight through. */
#pragma once

#include "shm/events.h"
#include "shm/runs.h"
#include "sys/segment.h"

#include <sys/types.h>

enum session_state {
    SESSION_UNTRIED,   /* the process has not looked for a run yet */
    SESSION_JOINING,   /* one of its threads is attaching the shared index */
    SESSION_OFF,       /* it is in no run */
    SESSION_UNSERVED,  /* its rights or mounts may differ, so it only reports its changes */
    SESSION_UNCHECKED, /* it has joined; its rights are compared when it first uses a remote file */
    SESSION_ON,        /* it has joined, and is served from the cache */
};

/* The thread that moves `state` to SESSION_JOINING writes the plain fields, and its next store to
 * `state` publishes them. Afterwards only the child of a fork, which has one thread, writes any. */
struct session {
    _Atomic enum session_state state;
    struct shm *shm;
    struct run *run;
    struct write_back *write_back; /* NULL without --write-back */
    struct counters *counters;     /* this process's share of the run's figures */
    uint32_t run_id;
    pid_t pid;
    uid_t uid;
    /* `is_bypassed` says that some of the process's code uses descriptors without passing the
     * wrappers (bypass.h). `maps_unseen` says that another library's mmap comes before ours, so
     * each copy that is opened counts as mapped. */
    atomic_bool is_bypassed, maps_unseen;
};

extern struct session session;

/* Joins the run named in the environment, if that has not been tried and can be. */
void session_join(void);

/* To be called in a new process. It sets `pid`, and chooses the counters that the process adds
 * to. */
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

/* Compares the process's users, groups and capabilities with the run's, and so turns
 * SESSION_UNCHECKED into SESSION_ON or SESSION_UNSERVED. It does nothing in a vfork child. */
void session_check_rights(void);

/* Whether this process may be served from the cache. It must have the run's rights, and the run
 * must still have its place in the shared index. */
static inline bool served(void)
{
    if (session.state == SESSION_UNCHECKED)
        session_check_rights();
    return session.state == SESSION_ON && session.run->id == session.run_id;
}

/* Whether this process was made by vfork or a raw clone, which run no fork handlers. Its
 * descriptors are its own, but its memory may be its parent's, so it must leave the fd table as it
 * is. */
bool is_vfork_child(void);

/* The time on the shared index's clock. It takes no system call. */
static inline usec_t now(void)
{
    return shm_now(session.shm);
}

/* Whether the file's device is local or remote, as far as the run knows. */
static inline enum device_kind device_kind_of(const struct attrs *attrs)
{
    return run_device_kind(session.run, attrs->id.dev);
}

/* Posts an event to the helper, and says whether a living one will get it. An `urgent` event wakes
 * the helper at once. */
bool post_event(const struct event *event, bool urgent);

/* Whether this process may add to its run's counters. It may not once it has outlived the run,
 * whose place in the shared index another may have taken. */
static inline bool is_counting(void)
{
    return has_joined() && session.run->id == session.run_id;
}

/* Adds to a field of struct counters. */
#define COUNT(field, amount)                                                                       \
    (is_counting()                                                                                 \
         ? (void)atomic_fetch_add_explicit(&session.counters->field, amount, memory_order_relaxed) \
         : (void)0)

/* The largest segment that may be attached. Under `ulimit -v` it counts against the job. */
uint64_t address_space_to_spare(void);

/* Whether this process has one thread. */
bool is_only_thread(void);

/* Sleeps for a moment, so that other threads can run. */
void sleep_briefly(void);
