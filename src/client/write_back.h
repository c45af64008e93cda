/* This process's tie to the uploader of a run with --write-back, and the moments in its life at
 * which all that is pending must arrive. Without --write-back all of this does nothing.
 *
 * deferred.h decides calls on paths, pending_fds.h those on descriptors, and announcements.h what
 * tells the outside. The functions that return an int give 0 or a negative errno, and none changes
 * `errno`. */
#pragma once

#include "client/release.h"
#include "client/session.h"
#include "shm/requests.h"

#include <sys/types.h>

static inline bool writes_back(void)
{
    return has_joined() && session.write_back;
}

/* Whether some change has not arrived. If none, most calls need no further thought. */
static inline bool has_pending(void)
{
    return writes_back() && session.write_back->pending;
}

/* Whether new changes may be deferred: all processes of the job would see them, and could not tell
 * the outside of them unnoticed. */
bool may_defer(void);

/* Sends a request, and waits for the reply. Returns the descriptor that came with it, which has the
 * lowest free number, or -ENOENT if none did. After any other error there is no reply. */
int ask_uploader(struct request *request, struct reply *reply);

/* Waits until what is pending has arrived, other than files that are still being written. */
int drain(enum drain_cause cause);

/* The same with those files. */
int drain_all(enum drain_cause cause);

/* The first notes that a call of the job's fails with `status`, if that is negative, and returns
 * it. The second says whether that has happened, and changes still cannot arrive. */
int note_failure(int status);
bool knows_of_failure(void);

/* The process's umask. */
mode_t current_umask(void);
void note_umask(mode_t mask);

/* At the start of a program, and at its exit. `flushes` says that stdio's buffers will be written.
 * If what it wrote cannot arrive and its parent would not learn so, it ends with status 125. */
void write_back_start(void);
void write_back_end(bool flushes);

/* Before this process, or the child that it is about to start, runs a program. Returns whether that
 * may lack the library, in which case nothing is deferred until `pid` has ended. */
bool write_back_before_start(const struct launch *launch, pid_t pid);

/* Before a library is loaded, which the loader does out of the wrappers' sight. */
void write_back_before_load(void);

/* From now on this process may use files or reach the outside past the wrappers. */
void write_back_lose_sight(void);
