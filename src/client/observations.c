/* A change shows in two ways. One is a timestamp that is later than some check. The other is that a
 * path or an inode looks different from the last time. That needs no clock, so it also works where
 * a server's clock is wrong or a rename leaves the timestamps alone. */
#include "client/observations.h"

#include "client/external.h"
#include "client/fd_table.h"
#include "client/frozen.h"
#include "client/paths.h"
#include "shm/blocks.h"
#include "shm/names.h"
#include "shm/runs.h"
#include "sys/check.h"
#include "sys/raw.h"

#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

/* The run's table of observations holds how each path and inode looked last. A cell is the upper
 * half of the key's hash, above a state. Any process of the run overwrites any cell, and many keys
 * share each. So an observation may be forgotten, and then only the timestamps count. */
enum { UNSEEN = 0, OWN = 1, MISSING = 2, PRESENT = 4 };

enum { SETUP_TIME = 100 * MILLISECOND }; /* for new shared memory to be sized and mapped */
enum { CGROUP2_MAGIC = 0x63677270 };
enum { WALK_LIFETIME = 10 * MILLISECOND }; /* of a thread's look at the directories in a path */

/* A bit for each descriptor that this process has opened for writing. The thread that opens or
 * closes the descriptor changes it. */
static _Atomic uint64_t writers[FD_TABLE_SIZE / 64];

static _Atomic uint64_t *cell_of(uint64_t key)
{
    return &session.run->external.observations[key % RUN_OBSERVATIONS];
}

static uint32_t recall(uint64_t key)
{
    uint64_t cell = *cell_of(key);
    return cell >> 32 == key >> 32 ? (uint32_t)cell : UNSEEN;
}

static void remember(uint64_t key, uint32_t state)
{
    *cell_of(key) = key >> 32 << 32 | state;
}

/* The lowest bits of a state are its kind, and the rest tell states of one kind apart. */
static uint32_t state_from(uint64_t hash, uint32_t kind)
{
    return (uint32_t)hash * 2 * PRESENT | kind;
}

/* This leaves out the ctime, which the job's own rename of a file would move. */
static uint32_t state_of(const struct attrs *attrs)
{
    uint64_t time = hash_mix((uint64_t)attrs->mtime.sec, attrs->mtime.nsec);
    return state_from(hash_mix(hash_mix(time, attrs->size), attrs->mode), PRESENT);
}

uint64_t observation_key(const char *path)
{
    return hash_text(path, strlen(path));
}

/* The shared memory that this thread has just made, and is setting up. */
static _Thread_local struct {
    struct inode_id id;
    usec_t until;
} new_memory;

static bool is_remote(const struct attrs *attrs)
{
    enum device_kind kind = device_kind_of(attrs);
    return kind == DEVICE_REMOTE || kind == DEVICE_UNKNOWN;
}

/* Only the run's processes can reach a local file of its own that has no name. */
bool is_own_version(const struct attrs *attrs)
{
    uint32_t known = recall(hash_inode(attrs->id));
    return known == (state_of(attrs) | OWN) ||
           (known & OWN && !is_remote(attrs) &&
            (!attrs->nlink || (same_inode(attrs->id, new_memory.id) && now() < new_memory.until)));
}

/* The latest time at which the file can have changed, or 0 if that is before the run. */
static usec_t time_of_change(const struct attrs *attrs)
{
    /* The last ctime of a remote file that gave 0. It spares each read of that file two clocks. */
    static _Thread_local struct file_time known_old;
    if (same_file_time(attrs->ctime, known_old))
        return 0;
    bool remote = is_remote(attrs);
    int64_t age = file_time_age(attrs->ctime) - attrs_clock_error(attrs, remote);
    usec_t time = now();
    time -= age <= 0 ? 0 : min_u64(time, (usec_t)age);
    if (time > session.run->started)
        return time;
    if (remote)
        known_old = attrs->ctime;
    return 0;
}

/* The debug log changes with each line that hither writes, which tells the job nothing. */
static bool is_debug_log(const struct attrs *attrs)
{
    return same_inode(attrs->id, session.run->stats.log_file);
}

/* Records these attributes, and returns the time of the change that they show. That is 0 if the
 * change is the run's own. */
static usec_t note_version(const struct attrs *attrs)
{
    if (is_debug_log(attrs) || is_own_version(attrs))
        return 0;
    uint64_t key = hash_inode(attrs->id);
    uint32_t before = recall(key);
    uint32_t state = state_of(attrs);
    if (before == state)
        return time_of_change(attrs);
    remember(key, state);
    return before == UNSEEN ? time_of_change(attrs) : now();
}

/* The kernel's own file systems stamp an entry with the time that it is first looked at. */
static bool is_pseudo_file(int fd, const char *path)
{
    struct statfs facts = {0};
    if ((path ? SYS(SYS_statfs, path, &facts) : SYS(SYS_fstatfs, fd, &facts)) < 0)
        return false;
    return facts.f_type == PROC_SUPER_MAGIC || facts.f_type == SYSFS_MAGIC ||
           facts.f_type == CGROUP_SUPER_MAGIC || facts.f_type == CGROUP2_MAGIC;
}

static bool is_new_input(usec_t time)
{
    return time > session.run->started && time > session.run->external.last_input;
}

static void record_input_at(usec_t time)
{
    if (is_new_input(time))
        atomic_raise(&session.run->external.last_input, time);
}

/* Records a change at `time` to what `path` names, or to `fd` if `path` is NULL. */
static void record_change(usec_t time, const struct attrs *attrs, int fd, const char *path)
{
    if (is_new_input(time) && (is_remote(attrs) || !is_pseudo_file(fd, path)))
        record_input_at(time);
}

static bool is_file_or_dir(const struct attrs *attrs)
{
    return S_ISREG(attrs->mode) || S_ISDIR(attrs->mode);
}

void observe_checked(const struct attrs *attrs)
{
    record_input_at(note_version(attrs));
}

void observe_cached(const struct attrs *attrs)
{
    if (session.run->config.is_close_to_open)
        record_input_at(time_of_change(attrs));
    sync_point();
}

/* Finding an old file is input if the way to it is new: a link that has just been made, or a
 * directory that has just been moved into place. A rename moves a directory's ctime but not its
 * mtime. */
static void observe_step(const char *path)
{
    struct attrs attrs;
    if (attrs_get(AT_FDCWD, path, STATX_CACHED | AT_SYMLINK_NOFOLLOW, &attrs) == 0 &&
        (S_ISLNK(attrs.mode) || (S_ISDIR(attrs.mode) && !same_file_time(attrs.ctime, attrs.mtime))))
        record_change(time_of_change(&attrs), &attrs, -1, path);
}

/* Observes each step of a path from its base on. The directories are left out if the thread has
 * just come the same way. */
static void observe_steps(struct path *path)
{
    static _Thread_local struct {
        uint64_t dir;
        usec_t time;
    } last;
    char *last_slash = strrchr(path->text, '/');
    uint64_t dir = hash_text(path->text, (size_t)(last_slash - path->text));
    if (dir != last.dir || now() > last.time + WALK_LIFETIME) {
        last.dir = dir;
        last.time = now();
        for (char *at = path->text + path->base + 1; at <= last_slash; at++) {
            if (*at == '/') {
                *at = '\0';
                observe_step(path->text);
                *at = '/';
            }
        }
    }
    observe_step(path->text);
}

static void observe_present(struct path *path, const struct attrs *attrs)
{
    uint64_t key = observation_key(path->text);
    uint32_t before = recall(key);
    /* stat and lstat of one link find two inodes, so a link is known by its own timestamps. */
    uint32_t state = state_from(hash_inode(attrs->id), PRESENT);
    if (!S_ISLNK(attrs->mode) && before != state)
        remember(key, state);
    if (before & MISSING || (before & PRESENT && before != state && !S_ISLNK(attrs->mode)))
        record_change(now(), attrs, -1, path->text);
    else if (before == UNSEEN)
        observe_steps(path);
    /* The times of a terminal, or of a directory such as /tmp, tell the job nothing. */
    bool is_common =
        S_ISDIR(attrs->mode) && (attrs->mode & (S_ISVTX | S_IWOTH)) == (S_ISVTX | S_IWOTH);
    if (!S_ISCHR(attrs->mode) && !is_common)
        record_change(note_version(attrs), attrs, -1, path->text);
}

/* Most clients may know a directory's entries better than its attributes, so that only the server
 * can say whether it has changed. An object store's directories have no times to ask for. */
static void observe_dir(const char *path, const struct attrs *attrs)
{
    fs_traits traits = run_device_traits(session.run, attrs->id.dev);
    struct attrs exact;
    bool is_of_processes = strcmp(path, "/proc") == 0; /* its times do not say when one ends */
    if (!is_remote(attrs) && !is_of_processes)
        record_change(note_version(attrs), attrs, -1, path);
    else if (traits & FS_COHERENT && attrs_of_client(AT_FDCWD, path, 0, &exact) == 0)
        record_change(note_version(&exact), &exact, -1, path);
    else if (traits & FS_DIR_TIMES)
        deferred_check_add(session.shm, session.run, name_add(session.shm, session.run, path));
    else
        note_external_input();
}

/* Cuts the last part off an absolute path, and returns whether there was one. */
static bool go_up(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash[1])
        return false;
    slash[slash == path] = '\0';
    return true;
}

static bool has_open_deferred_checks(void)
{
    for (size_t cell = 0; cell < RUN_DEFERRED_CHECKS; cell++)
        if (deferred_check_is_open(session.shm, session.run,
                                   deferred_check_at(session.shm, session.run, cell)))
            return true;
    return false;
}

/* If the name was there until lately, the nearest directory that still is has changed. But a job
 * that has found it missing before, and has had no input since, has learnt nothing. */
static void observe_missing(struct path *path)
{
    struct attrs attrs;
    uint64_t key = observation_key(path->text);
    uint32_t before = recall(key);
    bool has_deferred_checks = has_open_deferred_checks();
    uint32_t state = state_from(hash_mix(0, session.run->external.last_input), MISSING);
    remember(key, state);
    if (before & PRESENT)
        note_external_input();
    if (before & PRESENT || (before == state && !has_deferred_checks))
        return;
    while (go_up(path->text)) {
        if (attrs_get(AT_FDCWD, path->text, STATX_CACHED, &attrs) == 0) {
            observe_dir(path->text, &attrs);
            return;
        }
    }
}

bool was_found_missing(uint64_t key)
{
    return recall(key) & MISSING;
}

void observe_cached_absence(uint64_t key)
{
    uint32_t before = recall(key);
    if (!(before & MISSING))
        remember(key, MISSING);
    if (before & PRESENT)
        note_external_input();
}

/* Makes the path absolute, and returns whether it could. If not, the call counts as input. */
static bool expand_or_count(int dirfd, const char *path, struct path *out)
{
    bool is_expanded = path_expand(dirfd, path, out) == 0;
    if (!is_expanded)
        note_external_input();
    return is_expanded;
}

static bool needs_observing(int dirfd, const char *path, struct path *out)
{
    return external_input_matters() && expand_or_count(dirfd, path, out);
}

/* The job's own changes are recorded even while input has already ended every check. Otherwise they
 * would be taken for input after the next check, and end that one too. */
static bool records_own_changes(void)
{
    return external_input_matters() || has_recent_checks();
}

void observe_name(int dirfd, const char *path, const struct attrs *attrs)
{
    struct path full;
    if (needs_observing(dirfd, path, &full))
        observe_present(&full, attrs);
    sync_point();
}

void observe_lookup(int dirfd, const char *path, int status)
{
    struct path full;
    struct attrs attrs;
    if (status == -EFAULT || status == -EBADF || !path || !*path)
        return;
    if (needs_observing(dirfd, path, &full)) {
        if (status != -ENOENT &&
            (attrs_get(dirfd, path, STATX_CACHED, &attrs) == 0 ||
             attrs_get(dirfd, path, STATX_CACHED | AT_SYMLINK_NOFOLLOW, &attrs) == 0))
            observe_present(&full, &attrs);
        else
            observe_missing(&full);
    }
    sync_point();
}

/* Programs ask about their standard output, whose changes are their own. */
void observe_open_file(int fd, const struct attrs *attrs)
{
    if (is_file_or_dir(attrs) && external_input_matters()) {
        bool is_own = recall(hash_inode(attrs->id)) & OWN;
        usec_t time = is_own ? now() : note_version(attrs);
        if (is_new_input(time) && (SYS(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) != O_WRONLY)
            record_change(is_own ? note_version(attrs) : time, attrs, fd, NULL);
    }
    sync_point();
}

void observe_read(int fd, const struct attrs *attrs)
{
    if (!is_debug_log(attrs))
        record_change(is_remote(attrs) ? now() : note_version(attrs), attrs, fd, NULL);
}

/* The file that this thread has last opened with FILE_WARM. As long as its reads do not sleep, they
 * get the bytes that the helper has checked. */
static _Thread_local struct {
    handle_t name;
    long sleeps;
} warm;

void observe_reopen(handle_t name, const struct file *file)
{
    warm.name =
        file_flags(file) & FILE_WARM && file_clear_flags(file, FILE_WARM) & FILE_WARM ? name : 0;
    observe_before_read(name);
}

void observe_before_read(handle_t name)
{
    if (name && name == warm.name)
        warm.sleeps = times_asleep();
}

void observe_close(handle_t name)
{
    if (name == warm.name)
        warm.name = 0;
}

/* The client may give new bytes under old attributes. That is worth a deferred check for a file
 * that is small enough to be a message. A large one is data, which a job reads from the original
 * all the time if it does not fit in the cache. */
void observe_original_read(struct slot *slot, int fd)
{
    struct attrs attrs;
    handle_t name = slot->is_changing ? 0 : slot->name;
    if (name && name == warm.name && times_asleep() != warm.sleeps)
        warm.name = 0;
    if (external_input_matters()) {
        if (attrs_of_fd(fd, &attrs) < 0 || !same_inode(attrs.id, slot_inode(slot))) {
            fd_table_remove(slot);
            note_external_input();
        } else if (name && (attrs.size > SMALL_FILE || name == warm.name)) {
            record_input_at(note_version(&attrs));
        } else {
            deferred_check_add(session.shm, session.run, name);
        }
    }
    sync_point();
}

void observe_listing(int dirfd, const char *path)
{
    struct path full;
    struct attrs attrs;
    if (needs_observing(dirfd, *path ? path : ".", &full)) {
        if (attrs_get(dirfd, path, STATX_CACHED | AT_EMPTY_PATH, &attrs) == 0)
            observe_dir(full.text, &attrs);
        else
            note_external_input();
    }
    sync_point();
}

static bool find_dir(struct path *path, struct attrs *out)
{
    return go_up(path->text) && attrs_get(AT_FDCWD, path->text, STATX_CACHED, out) == 0;
}

/* The job's change is about to cover up any that others have made to the directory, or to an entry
 * that it removes. Removing a marker is one way to wait for it. */
void entry_change_begin(int dirfd, const char *path, bool removes)
{
    struct path full;
    struct attrs attrs;
    if (!path || !needs_observing(dirfd, path, &full))
        return;
    if (removes && attrs_get(dirfd, path, STATX_CACHED | AT_SYMLINK_NOFOLLOW, &attrs) == 0 &&
        !(recall(hash_inode(attrs.id)) & OWN))
        observe_present(&full, &attrs);
    if (find_dir(&full, &attrs) && !is_remote(&attrs))
        observe_dir(full.text, &attrs);
}

void entry_change_end(int dirfd, const char *path, bool exclusive, int status)
{
    struct path full;
    struct attrs attrs;
    if (status < 0) {
        observe_lookup(dirfd, path, status);
        return;
    }
    frozen_entry_changed(dirfd, path);
    if (path && records_own_changes() && expand_or_count(dirfd, path, &full)) {
        uint64_t key = observation_key(full.text);
        bool was_there = recall(key) & PRESENT;
        bool is_local = find_dir(&full, &attrs) && !is_remote(&attrs);
        remember(key, UNSEEN);
        if (is_local)
            remember(hash_inode(attrs.id), state_of(&attrs) | OWN);
        /* The job has covered up whether others had changed a remote directory before. */
        if (exclusive && (was_there || !is_local))
            note_external_input();
    }
    sync_point();
}

void note_own_file(int fd, const struct attrs *attrs)
{
    remember(hash_inode(attrs->id), state_of(attrs) | OWN);
    if (fd < FD_TABLE_SIZE)
        writers[fd / 64] |= UINT64_C(1) << fd % 64;
}

void note_own_memory(int fd)
{
    struct attrs attrs;
    if (!attached() || attrs_of_fd(fd, &attrs) < 0)
        return;
    remember(hash_inode(attrs.id), state_of(&attrs) | OWN);
    new_memory.id = attrs.id;
    new_memory.until = now() + SETUP_TIME;
}

void note_closing(int fd)
{
    struct attrs attrs;
    if (fd < 0 || fd >= FD_TABLE_SIZE)
        return;
    uint64_t bit = UINT64_C(1) << fd % 64;
    if (!(writers[fd / 64] & bit))
        return;
    writers[fd / 64] &= ~bit;
    /* If the file goes on past the descriptor's offset, another party may have added to it. */
    if (records_own_changes() && attrs_of_fd(fd, &attrs) == 0 &&
        recall(hash_inode(attrs.id)) & OWN && SYS(SYS_lseek, fd, 0, SEEK_CUR) == (long)attrs.size)
        remember(hash_inode(attrs.id), state_of(&attrs) | OWN);
}
