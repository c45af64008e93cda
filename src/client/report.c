#include "client/report.h"

#include "client/fd_table.h"
#include "client/loaded.h"
#include "client/missing.h"
#include "client/paths.h"
#include "client/scouting.h"
#include "shm/names.h"
#include "shm/runs.h"
#include "sys/check.h"

#include <link.h>
#include <sys/auxv.h>

enum {
    QUICK_CALL = 64,        /* microseconds; no server answers that soon */
    ROUND_TRIP_MIN = 150,   /* a shorter wait is no reason for a scout */
    COPIED_PER_USEC = 1024, /* bytes that even a slow node copies from its page cache */
};

/* Returns the subject's absolute path if that can be had, which may be in `buffer`. */
static const char *path_of(struct subject subject, struct path *buffer)
{
    if (name_path(session.shm, NULL, subject.name, buffer->text))
        return buffer->text;
    if (subject.path)
        return path_expand(subject.fd, subject.path, buffer) == 0 ? buffer->text : subject.path;
    return path_from_fd(subject.fd, buffer->text) == 0 ? buffer->text : "";
}

/* Tells one file from another, without a system call. */
static uint64_t key_of(struct subject subject)
{
    if (subject.name)
        return subject.name;
    if (subject.path)
        return hash_text(subject.path, strlen(subject.path));
    const struct slot *slot = slot_of(subject.fd);
    return slot ? hash_inode(slot_inode(slot)) : now();
}

/* Whether a hint could have spared the job this wait. A reader in a row needs none. */
static bool is_foreseeable(enum reason reason, const struct slot *slot)
{
    switch (reason) {
    case REASON_FIRST_READ:
    case REASON_EARLY_READ:
    case REASON_FIRST_LOOKUP:
    case REASON_CHECK_DUE:
    case REASON_TOO_LARGE:
    case REASON_CACHE_FULL:
    case REASON_CACHE_SLOW:
    case REASON_CACHE_FAILED:
    case REASON_STREAM:
        return !slot || slot->streak < LONG_STREAK;
    default:
        return false;
    }
}

void report(const char *call, enum action action, enum reason reason, struct subject subject,
            usec_t waited)
{
    if (!is_counting())
        return;
    struct stats *stats = &session.run->stats;
    const struct slot *slot = subject.name || subject.path ? NULL : slot_of(subject.fd);
    if (slot)
        subject.name = slot->name;
    /* SQLite locks and writes the files beside a database, which is not the program's choice. */
    if (slot && slot->refusal == REASON_LIVE_DATABASE &&
        (reason == REASON_LOCKED || reason == REASON_WRITTEN))
        reason = REASON_LIVE_DATABASE;
    uint64_t key = key_of(subject);
    bool is_costliest = reason && stats_charge(stats, reason, key, waited);
    if (waited)
        COUNT(waited, waited);
    if (waited >= ROUND_TRIP_MIN && subject.name && is_foreseeable(reason, slot))
        scouting_note_wait(waited);
    if (!is_costliest && !debug_log_is_on())
        return;
    struct path buffer;
    const char *path = path_of(subject, &buffer);
    if (is_costliest)
        stats_name_file(stats, reason, key, path);
    debug_log_add(call, action, reason, path, waited);
}

/* To count the thread's sleeps before each call would cost too much. So they are counted only after
 * a slow one, and compared with the count after the slow call before it. */
static bool may_have_slept_since(usec_t began)
{
    static _Thread_local struct {
        long sleeps;
        usec_t noticed;
    } last;
    long sleeps = times_asleep();
    if (sleeps != last.sleeps || !sleeps)
        last.noticed = now();
    last.sleeps = sleeps;
    return last.noticed > began;
}

usec_t storage_wait(usec_t began, uint64_t bytes)
{
    usec_t spent = now() - began;
    return spent >= QUICK_CALL + bytes / COPIED_PER_USEC && may_have_slept_since(began) ? spent : 0;
}

/* The job may reach a mount through a symbolic link, so the paths that it uses are noted too. */
static void learn_remote_dir(const char *path)
{
    struct stats *stats = &session.run->stats;
    if (path[0] == '/' && !stats_is_remote_path(stats, path))
        stats_note_remote_dir(stats, path, strlen(path));
}

void report_lookup(const char *call, enum reason reason, struct subject subject,
                   const struct attrs *found, usec_t waited)
{
    enum device_kind kind = device_kind_of(found);
    if (kind == DEVICE_MIXED)
        report_lookup_by_path(call, reason, subject, waited);
    if (kind != DEVICE_REMOTE)
        return;
    if (waited && subject.path && S_ISDIR(found->mode))
        learn_remote_dir(subject.path);
    COUNT(remote_lookups, 1);
    report(call, ACTION_ORIGIN, reason, subject, waited);
}

void report_lookup_by_path(const char *call, enum reason reason, struct subject subject,
                           usec_t waited)
{
    struct path buffer;
    /* Making a path absolute takes a system call, which a lookup that did not wait is not worth. */
    bool is_absolute = subject.name || (subject.path && subject.path[0] == '/');
    if (!is_counting() || !(is_absolute || waited || debug_log_is_on()) ||
        !stats_is_remote_path(&session.run->stats, path_of(subject, &buffer)))
        return;
    COUNT(remote_lookups, 1);
    report(call, ACTION_ORIGIN, reason, subject, waited);
}

void report_failed_lookup(const char *call, int dirfd, const char *path, int status, usec_t waited)
{
    report_lookup_by_path(call, status == -ENOENT ? REASON_MISSING : REASON_FAILED,
                          about_path(dirfd, path), waited);
    if (status == -ENOENT && waited)
        note_missing_name(dirfd, path);
}

static int report_if_remote(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size, (void)context;
    struct path buffer;
    const char *path = *object->dlpi_name ? object->dlpi_name : (char *)getauxval(AT_EXECFN);
    struct subject subject = about_path(AT_FDCWD, path);
    /* This library is loaded from wherever hither is installed, which is no doing of the job's. */
    if (!path || strcmp(path_last_name(path), "libhither.so") == 0 || !strchr(path, '/') ||
        loaded_holds(object->dlpi_addr) ||
        !stats_is_remote_path(&session.run->stats, path_of(subject, &buffer)))
        return 0;
    report("load", ACTION_ORIGIN, REASON_LOADED_CODE, subject, 0);
    return !debug_log_is_on();
}

void report_loaded_code(void)
{
    /* The child of a fork does not look, since it may have inherited the lock as taken. */
    static pid_t started_as;
    started_as = started_as ? started_as : session.pid;
    if (is_counting() && started_as == session.pid &&
        (debug_log_is_on() || !session.run->stats.reasons[REASON_LOADED_CODE].calls))
        (void)dl_iterate_phdr(report_if_remote, NULL);
}
