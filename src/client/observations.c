/* Two signs give news away. One is a timestamp later than some check. The other is that a path or
 * an inode looks different from the last time, which needs no clock, and so also holds where a
 * server's clock is wrong or a rename leaves the timestamps alone. */
#include "client/observations.h"

#include "client/external.h"
#include "client/fd_table.h"
#include "client/frozen.h"
#include "client/paths.h"
#include "shm/names.h"
#include "shm/runs.h"
#include "sys/raw.h"

#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

/* A cell of the run's sightings is the upper half of a key's hash, above a state. Cells are shared
 * by many keys, so a sighting may be forgotten, and then only the timestamps count. */
enum { UNSEEN = 0, OWN = 1, MISSING = 2, PRESENT = 4 };

enum { CGROUP2_MAGIC = 0x63677270, WALK_LASTS = 10 * MILLISECOND };

/* A bit for each descriptor that this process has opened for writing. */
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

/* The lowest bits of a state say what kind it is, and the rest tell one of that kind from another.
 */
static uint32_t state_from(uint64_t hash, uint32_t kind)
{
    return (uint32_t)hash * 2 * PRESENT | kind;
}

/* Without ctime, which the job's own rename of a file would move. */
static uint32_t state_of(const struct attrs *attrs)
{
    uint64_t time = hash_mix((uint64_t)attrs->mtime.sec, attrs->mtime.nsec);
    return state_from(hash_mix(hash_mix(time, attrs->size), attrs->mode), PRESENT);
}

static uint64_t key_of(const char *path)
{
    return hash_text(path, strlen(path));
}

static bool is_remote(const struct attrs *attrs)
{
    enum device_kind kind = run_device_kind(session.run, attrs->id.dev);
    return kind == DEVICE_REMOTE || kind == DEVICE_UNKNOWN;
}

bool is_own_version(const struct attrs *attrs)
{
    return recall(hash_inode(attrs->id)) == (state_of(attrs) | OWN);
}

/* The latest time at which it can have changed; 0 if that is before the shared index was made. */
static uint64_t time_of_change(const struct attrs *attrs)
{
    int64_t age = stamp_age(attrs->ctime) - attrs_clock_error(attrs, is_remote(attrs));
    uint64_t time = now();
    return age <= 0 ? time : time - min_u64(time, (uint64_t)age);
}

/* The time of the news in these attributes; 0 if there is none. */
static uint64_t news_in(const struct attrs *attrs)
{
    uint64_t key = hash_inode(attrs->id);
    uint32_t before = recall(key);
    uint32_t state = state_of(attrs);
    if (before == (state | OWN))
        return 0;
    if (before == state)
        return time_of_change(attrs);
    remember(key, state);
    return before == UNSEEN ? time_of_change(attrs) : now();
}

/* The kernel's own file systems stamp an entry with the time that it is first looked at. */
static bool holds_no_files(int fd, const char *path)
{
    struct statfs facts = {0};
    if ((path ? SYS(SYS_statfs, path, &facts) : SYS(SYS_fstatfs, fd, &facts)) < 0)
        return false;
    return facts.f_type == PROC_SUPER_MAGIC || facts.f_type == SYSFS_MAGIC ||
           facts.f_type == CGROUP_SUPER_MAGIC || facts.f_type == CGROUP2_MAGIC;
}

static bool is_news(uint64_t time)
{
    return time > session.run->started && time > session.run->external.heard;
}

static void take_news(uint64_t time)
{
    if (is_news(time))
        atomic_raise(&session.run->external.heard, time);
}

/* Takes in news from `time`, about `path`, or about `fd` if that is NULL. */
static void hear_from(uint64_t time, const struct attrs *attrs, int fd, const char *path)
{
    if (is_news(time) && (is_remote(attrs) || !holds_no_files(fd, path)))
        take_news(time);
}

static bool is_file_or_dir(const struct attrs *attrs)
{
    return S_ISREG(attrs->mode) || S_ISDIR(attrs->mode);
}

void saw_fresh_attrs(const struct attrs *attrs)
{
    take_news(news_in(attrs));
}

void saw_cached(const struct attrs *attrs)
{
    if (session.run->is_close_to_open)
        take_news(time_of_change(attrs));
    sync_point();
}

/* An old file is news under a link that has just been made, or in a directory that has just been
 * moved into place. A directory's ctime parts from its mtime when it is renamed. */
static void judge_step(const char *path)
{
    struct attrs attrs;
    if (attrs_get(AT_FDCWD, path, STATX_CACHED | AT_SYMLINK_NOFOLLOW, &attrs) == 0 &&
        (S_ISLNK(attrs.mode) || (S_ISDIR(attrs.mode) && !same_stamp(attrs.ctime, attrs.mtime))))
        hear_from(time_of_change(&attrs), &attrs, -1, path);
}

/* Judges each step of a path from its base on. Those up to its directory are left out if the thread
 * has just come that way. */
static void judge_steps(struct path *path)
{
    static _Thread_local struct {
        uint64_t dir, time;
    } last;
    char *last_slash = strrchr(path->text, '/');
    uint64_t dir = hash_text(path->text, (size_t)(last_slash - path->text));
    if (dir != last.dir || now() > last.time + WALK_LASTS) {
        last.dir = dir;
        last.time = now();
        for (char *at = path->text + path->base + 1; at <= last_slash; at++) {
            if (*at == '/') {
                *at = '\0';
                judge_step(path->text);
                *at = '/';
            }
        }
    }
    judge_step(path->text);
}

static void judge_name(struct path *path, const struct attrs *attrs)
{
    uint64_t key = key_of(path->text);
    uint32_t before = recall(key);
    /* stat and lstat of one link find two inodes, so a link is known by its own timestamps. */
    uint32_t state = state_from(hash_inode(attrs->id), PRESENT);
    if (!S_ISLNK(attrs->mode) && before != state)
        remember(key, state);
    if (before & MISSING || (before & PRESENT && before != state && !S_ISLNK(attrs->mode)))
        hear_from(now(), attrs, -1, path->text);
    else if (before == UNSEEN)
        judge_steps(path);
    /* The times of a terminal, or of a directory that all users write to, mean nothing to the job.
     */
    bool is_common =
        S_ISDIR(attrs->mode) && (attrs->mode & (S_ISVTX | S_IWOTH)) == (S_ISVTX | S_IWOTH);
    if (!S_ISCHR(attrs->mode) && !is_common)
        hear_from(news_in(attrs), attrs, -1, path->text);
}

/* Most clients may know a directory's entries better than its attributes, so that only the server
 * can say whether it has changed. An object store's directories have no times to ask for. */
static void judge_dir(const char *path, const struct attrs *attrs)
{
    fs_traits traits = run_device_traits(session.run, attrs->id.dev);
    struct attrs exact;
    bool is_of_processes = strcmp(path, "/proc") == 0; /* its times do not say when one ends */
    if (!is_remote(attrs) && !is_of_processes)
        hear_from(news_in(attrs), attrs, -1, path);
    else if (traits & FS_COHERENT && attrs_of_client(AT_FDCWD, path, 0, &exact) == 0)
        hear_from(news_in(&exact), &exact, -1, path);
    else if (traits & FS_DIR_TIMES)
        deferred_check_raise(session.shm, session.run, name_add(session.shm, session.run, path));
    else
        note_external_input();
}

/* Cuts the last part off an absolute path. False if it is the root already. */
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
        if (deferred_check_is_open(session.shm, session.run, deferred_check_at(session.run, cell)))
            return true;
    return false;
}

/* If the name was there until lately, the nearest directory that still is has changed. But a job
 * that has found it missing before, and has heard nothing since, has learnt nothing. */
static void judge_lack(struct path *path)
{
    struct attrs attrs;
    uint64_t key = key_of(path->text);
    uint32_t before = recall(key);
    bool is_in_deferred_check = has_open_deferred_checks();
    uint32_t state = state_from(hash_mix(0, session.run->external.heard), MISSING);
    remember(key, state);
    if (before & PRESENT)
        note_external_input();
    if (before & PRESENT || (before == state && !is_in_deferred_check))
        return;
    while (go_up(path->text)) {
        if (attrs_get(AT_FDCWD, path->text, STATX_CACHED, &attrs) == 0) {
            judge_dir(path->text, &attrs);
            return;
        }
    }
}

/* What cannot be judged counts as news. */
static bool locate(int dirfd, const char *path, struct path *out)
{
    if (!external_input_matters())
        return false;
    bool found = path_of_any(dirfd, path, out);
    if (!found)
        note_external_input();
    return found;
}

void saw_name(int dirfd, const char *path, const struct attrs *attrs)
{
    struct path full;
    if (locate(dirfd, path, &full))
        judge_name(&full, attrs);
    sync_point();
}

void saw_result(int dirfd, const char *path, int error)
{
    struct path full;
    struct attrs attrs;
    if (error == EFAULT || error == EBADF || !path || !*path)
        return;
    if (locate(dirfd, path, &full)) {
        if (error != ENOENT &&
            (attrs_get(dirfd, path, STATX_CACHED, &attrs) == 0 ||
             attrs_get(dirfd, path, STATX_CACHED | AT_SYMLINK_NOFOLLOW, &attrs) == 0))
            judge_name(&full, &attrs);
        else
            judge_lack(&full);
    }
    sync_point();
}

/* Programs ask about their standard output, whose changes are their own. */
void saw_open_file(int fd, const struct attrs *attrs)
{
    if (is_file_or_dir(attrs) && external_input_matters()) {
        bool is_own = recall(hash_inode(attrs->id)) & OWN;
        uint64_t time = is_own ? now() : news_in(attrs);
        if (is_news(time) && (SYS(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) != O_WRONLY)
            hear_from(is_own ? news_in(attrs) : time, attrs, fd, NULL);
    }
    sync_point();
}

void saw_bytes(int fd, const struct attrs *attrs)
{
    hear_from(is_remote(attrs) ? now() : news_in(attrs), attrs, fd, NULL);
}

/* The client may give new bytes under old attributes. That is worth a request for a file that is
 * small enough to be a message. A large one is data, which a job reads all the time if it does not
 * fit. */
static void judge_original(int fd, uint32_t name)
{
    struct attrs attrs;
    if (name && attrs_of_fd(fd, &attrs) == 0 && attrs.size > SMALL_FILE)
        take_news(news_in(&attrs));
    else
        deferred_check_raise(session.shm, session.run, name);
}

void saw_original(int fd, uint32_t name)
{
    if (external_input_matters())
        judge_original(fd, name);
    sync_point();
}

void saw_listing(int dirfd, const char *path)
{
    struct path full;
    struct attrs attrs;
    if (locate(dirfd, *path ? path : ".", &full)) {
        if (attrs_get(dirfd, path, STATX_CACHED | AT_EMPTY_PATH, &attrs) == 0)
            judge_dir(full.text, &attrs);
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
    if (!path || !locate(dirfd, path, &full))
        return;
    if (removes && attrs_get(dirfd, path, STATX_CACHED | AT_SYMLINK_NOFOLLOW, &attrs) == 0 &&
        !(recall(hash_inode(attrs.id)) & OWN))
        judge_name(&full, &attrs);
    if (find_dir(&full, &attrs) && !is_remote(&attrs))
        judge_dir(full.text, &attrs);
}

void entry_change_end(int dirfd, const char *path, bool exclusive, int error)
{
    struct path full;
    struct attrs attrs;
    if (error) {
        saw_result(dirfd, path, error);
        return;
    }
    frozen_entry_changed(dirfd, path);
    if (path && locate(dirfd, path, &full)) {
        uint64_t key = key_of(full.text);
        bool was_there = recall(key) & PRESENT;
        bool is_local = find_dir(&full, &attrs) && !is_remote(&attrs);
        remember(key, UNSEEN);
        if (is_local)
            remember(hash_inode(attrs.id), state_of(&attrs) | OWN);
        /* Whether a remote directory had changed before the job changed it can no longer be told.
         */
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
    if (external_input_matters() && attrs_of_fd(fd, &attrs) == 0 &&
        recall(hash_inode(attrs.id)) & OWN && SYS(SYS_lseek, fd, 0, SEEK_CUR) == (long)attrs.size)
        remember(hash_inode(attrs.id), state_of(&attrs) | OWN);
}
