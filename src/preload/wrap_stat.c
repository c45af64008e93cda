/* stat, access and their kin. Only regular files at rest are answered from the shared index: a
 * directory, or a name that is not there, always goes to the storage, so that new entries show at
 * once. */
#include "client/copies.h"
#include "client/observations.h"
#include "client/revert.h"
#include "client/sqlite.h"
#include "client/validate.h"
#include "preload/wrap.h"
#include "shm/runs.h"

#include <unistd.h>

enum {
    KNOWN_FLAGS = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH,
    SLOW_LOOK = MILLISECOND / 4,
    MOST_LOOKS = 4096,
};

/* One call of the family. */
struct query {
    int dirfd;
    const char *path;
    int flags;
    bool answerable; /* it asks for nothing that the shared index does not hold */
    uint32_t name;
    uint64_t began;
    const struct attrs *answer; /* set once it is known what to return, if not the call's own */
    struct attrs found;         /* room for an answer that is not in the shared index */
};

static bool is_about_fd(const struct query *query)
{
    return (!query->path || !*query->path) && query->flags & AT_EMPTY_PATH;
}

static int ask_about_fd(struct query *query, struct slot *slot)
{
    if (slot->kind == SLOT_COPY) {
        if (!query->answerable)
            (void)revert_to_origin(query->dirfd);
        int status = keep_current(slot, query->dirfd);
        if (slot->kind != SLOT_COPY || (now() >= slot->impatient_until && !slot->lacks_room) ||
            !stranded_attrs(slot, &query->found))
            return status;
        query->answer = &query->found;
        return 0;
    }
    const struct file *snapshot = sqlite_read_file(slot);
    if (snapshot && query->answerable && slot_holds_original(slot, query->dirfd))
        query->answer = &snapshot->attrs;
    return 0;
}

/* Before the real call, which is not needed if this fails or sets the answer. */
static int ask(struct query *query)
{
    if (!attached())
        return 0;
    query->began = now();
    if (is_about_fd(query)) {
        struct slot *slot = slot_of(query->dirfd);
        return slot ? ask_about_fd(query, slot) : 0;
    }
    if (sqlite_hides_path(query->path))
        return -ENOENT;
    revert_if_named(query->path);
    drop_negative_dentry(query->dirfd, query->path);
    if (query->answerable) {
        unsigned needs = query->flags & AT_SYMLINK_NOFOLLOW ? NEED_NO_LINK : NEED_ATTRS;
        const struct file *file = validate_path(query->dirfd, query->path, needs, &query->name);
        query->answer = file ? &file->attrs : NULL;
        query->began = now();
    }
    return 0;
}

static void report_dir(const char *path)
{
    uint32_t name = name_find(session.shm, session.run, path);
    if (!name && session.run->looks < MOST_LOOKS) {
        session.run->looks++;
        name = name_add(session.shm, session.run, path);
    }
    (void)post_event(&(struct event){.kind = EVENT_LOOK, .name = name}, true);
}

static void report_file(uint32_t name, uint64_t size)
{
    if (name && !(name_binding(session.shm, name).flags & NAME_IGNORED)) {
        session.run->serving = true;
        (void)post_event(&(struct event){EVENT_STAT, EVENT_MISS, name, size, 0, 0}, true);
    }
}

static void report_miss(const struct query *query, const struct attrs *seen)
{
    struct path full;
    enum device_kind kind = run_device_kind(session.run, seen->id.dev);
    if (kind == DEVICE_REMOTE)
        COUNT(waited, now() - query->began);
    bool is_slow_dir = S_ISDIR(seen->mode) && kind == DEVICE_REMOTE && session.run->serving &&
                       now() >= query->began + SLOW_LOOK;
    if (!(is_slow_dir || run_may_cache(session.shm, session.run, seen)) || !served() ||
        !path_absolute(query->dirfd, query->path, &full))
        return;
    if (is_slow_dir)
        report_dir(full.text);
    else if (kind != DEVICE_MIXED || run_forces(session.run, full.text))
        report_file(query->name ? query->name : name_add(session.shm, session.run, full.text),
                    seen->size);
}

/* After a real call that succeeded. It sets the answer if the call was made on a copy. */
static void learn(struct query *query, const struct attrs *seen)
{
    if (session.state < SESSION_UNSERVED)
        return;
    const struct slot *slot = is_about_fd(query) ? slot_of(query->dirfd) : NULL;
    /* Whatever the slot's kind: another thread may have gone back since the call. */
    const struct file *file = slot ? file_at(session.shm, slot->file) : NULL;
    if (file && file->state == COPY_WHOLE && copy_matches(file, seen)) {
        query->answer = &file->attrs;
        return;
    }
    bool is_local = run_device_kind(session.run, seen->id.dev) == DEVICE_LOCAL;
    if (!is_local && S_ISREG(seen->mode))
        validate_seen(seen);
    if (is_about_fd(query)) {
        saw_open_file(query->dirfd, seen);
        return;
    }
    saw_name(query->dirfd, query->path, seen);
    if (!is_local)
        report_miss(query, seen);
}

/* After a real call whose attributes are missing or incomplete. Returns `status`. */
static int learn_little(int dirfd, const char *path, int status)
{
    saw_result(dirfd, path, status < 0 ? errno : 0);
    return status;
}

/* After a real call that failed: whether it was made on a copy, and can be made on the original. */
static bool may_repeat(const struct query *query)
{
    const struct slot *slot = is_about_fd(query) ? slot_of(query->dirfd) : NULL;
    return slot && slot->kind == SLOT_COPY && copy_failed(-errno) && !is_vfork_child() &&
           revert_to_origin(query->dirfd) == 0 && slot->kind == SLOT_ORIGINAL;
}

DECLARE(int, fstatat, int, const char *, struct stat *, int);
DECLARE(int, fstat, int, struct stat *);

static int stat_any(int dirfd, const char *path, struct stat *st, int flags)
{
    struct query query = {
        .dirfd = dirfd, .path = path, .flags = flags, .answerable = st && !(flags & ~KNOWN_FLAGS)};
    int status = ask(&query);
    if (status < 0)
        return (int)with_errno(status);
    if (!query.answer) {
        struct attrs seen;
        do {
            if (!path && flags == AT_EMPTY_PATH)
                status = PASS(fstat, (dirfd, st), SYS(SYS_fstat, dirfd, st));
            else
                status = PASS(fstatat, (dirfd, path, st, flags),
                              SYS(SYS_newfstatat, dirfd, path, st, flags));
        } while (status < 0 && may_repeat(&query));
        if (status < 0)
            return learn_little(dirfd, path, status);
        attrs_from_stat(st, &seen);
        learn(&query, &seen);
    }
    if (query.answer)
        attrs_to_stat(query.answer, st);
    return 0;
}

STAND_IN(int, fstatat, int dirfd, const char *path, struct stat *st, int flags)
{
    return stat_any(dirfd, path, st, flags);
}
ALIAS(fstatat64, fstatat);

STAND_IN(int, stat, const char *path, struct stat *st)
{
    return stat_any(AT_FDCWD, path, st, 0);
}
ALIAS(stat64, stat);

STAND_IN(int, lstat, const char *path, struct stat *st)
{
    return stat_any(AT_FDCWD, path, st, AT_SYMLINK_NOFOLLOW);
}
ALIAS(lstat64, lstat);

STAND_IN(int, fstat, int fd, struct stat *st)
{
    return stat_any(fd, NULL, st, AT_EMPTY_PATH);
}
ALIAS(fstat64, fstat);

/* What programs built before glibc 2.33 call. On 64 bits there is only one layout. */
STAND_IN(int, __fxstatat, int layout, int dirfd, const char *path, struct stat *st, int flags)
{
    return layout == 0 || layout == 1 ? stat_any(dirfd, path, st, flags) : (int)with_errno(-EINVAL);
}
ALIAS(__fxstatat64, __fxstatat);

STAND_IN(int, __xstat, int layout, const char *path, struct stat *st)
{
    return wrap___fxstatat(layout, AT_FDCWD, path, st, 0);
}
ALIAS(__xstat64, __xstat);

STAND_IN(int, __lxstat, int layout, const char *path, struct stat *st)
{
    return wrap___fxstatat(layout, AT_FDCWD, path, st, AT_SYMLINK_NOFOLLOW);
}
ALIAS(__lxstat64, __lxstat);

STAND_IN(int, __fxstat, int layout, int fd, struct stat *st)
{
    return wrap___fxstatat(layout, fd, NULL, st, AT_EMPTY_PATH);
}
ALIAS(__fxstat64, __fxstat);

WRAPPER(int, statx, int dirfd, const char *path, int flags, unsigned mask, struct kernel_statx *stx)
{
    bool answerable =
        stx && !(flags & ~(KNOWN_FLAGS | STATX_CACHED)) && !(mask & ~(unsigned)STATX_HELD_FIELDS);
    struct query query = {.dirfd = dirfd, .path = path, .flags = flags, .answerable = answerable};
    int status = ask(&query);
    if (status < 0)
        return (int)with_errno(status);
    if (!query.answer || !query.answer->mask) { /* no mask: this kernel has no statx */
        struct attrs seen;
        if (is_about_fd(&query) && slot_of(dirfd)) /* enough to know a copy by */
            mask |= STATX_VERSION_FIELDS;
        do {
            status = PASS(statx, (dirfd, path, flags, mask, stx),
                          SYS(NR_STATX, dirfd, path, flags, mask, stx));
        } while (status < 0 && errno != ENOSYS && may_repeat(&query));
        if (status < 0)
            return learn_little(dirfd, path, status);
        attrs_from_statx(stx, &seen);
        if ((seen.mask & STATX_VERSION_FIELDS) == STATX_VERSION_FIELDS)
            learn(&query, &seen);
        else
            (void)learn_little(dirfd, path, 0);
    }
    if (query.answer)
        attrs_to_statx(query.answer, stx);
    return 0;
}

/* 0 or a negative errno if the shared index knows, and 1 if it does not. */
static int known_access(int dirfd, const char *path, int mode, int flags)
{
    uint32_t name;
    if (!attached())
        return 1;
    if (sqlite_hides_path(path))
        return -ENOENT;
    revert_if_named(path);
    drop_negative_dentry(dirfd, path);
    if (path && !*path && flags & AT_EMPTY_PATH)
        (void)revert_to_origin(dirfd);
    if (mode & ~R_OK || flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW))
        return 1;
    unsigned needs =
        (mode ? NEED_READABLE : 0U) | (flags & AT_SYMLINK_NOFOLLOW ? NEED_NO_LINK : 0U);
    if (validate_path(dirfd, path, needs, &name))
        return 0;
    (void)post_event(&(struct event){.kind = EVENT_STAT, .flags = EVENT_MISS, .name = name}, false);
    return 1;
}

WRAPPER(int, faccessat, int dirfd, const char *path, int mode, int flags)
{
    int known = known_access(dirfd, path, mode, flags);
    return known <= 0 ? (int)with_errno(known)
                      : learn_little(dirfd, path, NEXT(faccessat)(dirfd, path, mode, flags));
}

WRAPPER(int, access, const char *path, int mode)
{
    int known = known_access(AT_FDCWD, path, mode, 0);
    return known <= 0
               ? (int)with_errno(known)
               : learn_little(AT_FDCWD, path,
                              PASS(access, (path, mode), SYS(SYS_faccessat, AT_FDCWD, path, mode)));
}

WRAPPER(int, euidaccess, const char *path, int mode)
{
    int known = known_access(AT_FDCWD, path, mode, 0);
    return known <= 0 ? (int)with_errno(known)
                      : learn_little(AT_FDCWD, path, NEXT(euidaccess)(path, mode));
}
ALIAS(eaccess, euidaccess);
