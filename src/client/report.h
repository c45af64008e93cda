/* Reporting what the library has decided: to the run's figures (shm/stats.h), and to the debug log.
 * Only calls on remote files are reported. Nothing here changes `errno` or asks a server. */
#pragma once

#include "client/session.h"
#include "shm/debug_log.h"

#include <errno.h>

/* What a call is about. The first that is given counts: `name`, which is in the shared index; then
 * `path`, which may be relative to `fd`; then `fd` itself. */
struct subject {
    handle_t name;
    int fd;
    const char *path;
};

static inline struct subject about_name(handle_t name)
{
    return (struct subject){name, -1, NULL};
}

static inline struct subject about_path(int dirfd, const char *path)
{
    return (struct subject){0, dirfd, path};
}

static inline struct subject about_fd(int fd)
{
    return (struct subject){0, fd, NULL};
}

/* Reports a decision, and charges what the job has `waited` to its reason. `call` is a short word
 * such as "open". */
void report(const char *call, enum action action, enum reason reason, struct subject subject,
            usec_t waited);

/* Reports a call that was served from the cache. Without a log this is one branch. */
static inline void report_served(const char *call, struct subject subject)
{
    if (debug_log_is_on())
        report(call, ACTION_CACHE, REASON_NONE, subject, 0);
}

/* Reports a check, or a look at the client's attributes, that `began` then. */
static inline void report_check(enum reason reason, struct subject subject, usec_t began)
{
    report("check", ACTION_ORIGIN, reason, subject, now() - began);
}

/* How long a real call that `began` then, and has moved `bytes`, has waited for the storage. It is
 * 0 for one that the client must have answered from its own memory, since it was so quick or never
 * slept. A busy node holds up such calls too. */
usec_t storage_wait(usec_t began, uint64_t bytes);

/* Reports a lookup or a listing that went to the storage, and found something with these
 * attributes. It is left out if that is local. */
void report_lookup(const char *call, enum reason reason, struct subject subject,
                   const struct attrs *found, usec_t waited);

/* The same for one that gave no attributes, so that its path must show whether it is remote. */
void report_lookup_by_path(const char *call, enum reason reason, struct subject subject,
                           usec_t waited);

/* The same for one that has failed with this negative errno. If it has waited to learn that a name
 * is missing, the helper is told (missing.h). */
void report_failed_lookup(const char *call, int dirfd, const char *path, int status, usec_t waited);

/* The time for storage_wait, or 0 in a process that has no run to count for. */
static inline usec_t clock_if_counting(void)
{
    return is_counting() ? now() : 0;
}

/* Reports the first program or library of this process that was loaded from remote storage. The
 * loader maps those past the wrappers. This takes its lock, and so is only for a program's start,
 * and then for its end. */
void report_loaded_code(void);
