/* The helper's side of proxies (shm/proxies.h). Each has a thread of its own, which takes SQLite's
 * read locks, watches for writers, and lets go again. The thread has its own table of descriptors,
 * since the others open and close the same database, which would drop its POSIX locks. OFD locks
 * would not do: on FUSE, those of a helper that is killed may never be released. */
#pragma once

#include "shm/proxies.h"

struct proxy_threads {
    struct shm *shm;
    struct run *run;
    struct proxy_thread {
        struct proxy_threads *all;
        atomic_bool is_running; /* the main thread sets it, and the thread clears it as it ends */
        bool has_mutex;         /* the proxy's `life` has been set up */
        usec_t pause;           /* before the next proxy, after this one was of no use */
    } items[RUN_PROXIES];
};

/* For the main thread: starts a thread for each proxy that the job has asked for. */
void proxy_threads_tick(struct proxy_threads *threads);
