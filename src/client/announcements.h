/* What a job does that may tell the outside of its files: a message, a marker file, a lock, a sync
 * or a signal. Under --write-back, all that is pending arrives first. Proxies (shm/proxies.h) let
 * go of their locks first, unless the call takes a lock or is a sync.
 *
 * The functions that return an int give 0, or the negative errno with which the call must fail,
 * since it would announce what is not there. None changes `errno`. */
#pragma once

#include "client/session.h"

#include <stdbool.h>
#include <sys/types.h>

/* Whether the helper may hold locks for the run. */
static inline bool has_proxies(void)
{
    return is_counting() && session.run->busy_proxies;
}

/* Before a call that concerns only those, such as the start of a child or a listing. */
void announce_to_proxies(void);

/* The same before the job makes, changes, moves or removes the entry `path`. */
void announce_entry(const char *path);

/* The same before it takes or releases a lock that is not SQLite's. Any such call but the first on
 * a descriptor may let a waiting writer go ahead. */
void announce_own_lock(int fd, bool takes);

/* Whether a change to this path may be seen by a party that waits for it. It must be free of links.
 * `mode` is that of what is there, or 0. */
bool path_announces(const char *path, mode_t mode);

/* Before the job writes to `fd`, which is not on a pending file. */
int announce_write(int fd);

/* Before it closes one, which may end a pipe, complete a file or release a lock. */
void announce_close(int fd);

/* Before it uses a channel that is taken to lead outside, whatever is at its other end. */
int announce_message(void);

/* Before a process does what another one of the run may notice, or after it has noticed one's end.
 * That is a *contact*, across which changes keep their order. The other functions note theirs. */
void note_contact(void);

/* Before it signals a process. */
void announce_signal(pid_t pid);

/* Before it syncs `fd`, or everything if that is negative. */
int announce_sync(int fd);

enum lock_action {
    LOCK_EXCLUDES, /* it takes a lock for writing */
    LOCK_LOOKS,    /* it takes one for reading, or tests for one */
    LOCK_RELEASES,
};

/* Before a call on a lock. `is_whole` says that it is a POSIX write lock on all of the file. This
 * may also return LOCK_IS_LOCAL, which means that the call has succeeded. */
enum { LOCK_IS_LOCAL = 1 };
int announce_lock(int fd, enum lock_action action, bool is_whole);
