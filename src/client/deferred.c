#include "client/deferred.h"

#include "client/announcements.h"
#include "client/habits.h"
#include "client/paths.h"
#include "client/pending_fds.h"
#include "client/targets.h"
#include "shm/output_notes.h"

#include <errno.h>
#include <unistd.h>

enum {
    MOST_REQUESTS = 16, /* for one call, while other processes keep changing its paths */
    NOREPLACE = 1,      /* the flag of renameat2 */
    TMPFILE_BIT = 020000000,
    /* The only flags with which a local file can stand in for one on the storage. */
    PLAIN_FLAGS = O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_APPEND | O_CLOEXEC | O_NOCTTY |
                  O_NONBLOCK | O_NOFOLLOW | KERNEL_LARGEFILE,
};

static const struct deferral goes_on = {.result = GOES_ON};

/* One call that is being decided. It is large, so only functions that are not inlined hold one. */
struct call {
    struct given {
        int dirfd;
        const char *path; /* NULL if the call has no such path */
        bool follows;
    } given[2];
    bool is_private; /* it makes something that only the user may open */
    int access;      /* see target_examine */
    struct request request;
    struct reply reply;
};

static struct given given_at(int dirfd, const char *path, int flags)
{
    return (struct given){dirfd, path, !(flags & AT_SYMLINK_NOFOLLOW)};
}

static struct deferral after(int status)
{
    pending_fds_catch_up();
    return (struct deferral){.result = note_failure(status) < 0 ? status : GOES_ON};
}

/* For a call of which it is not known what it touches. */
static struct deferral in_doubt(void)
{
    return after(drain_all(DRAIN_DIRECT_CALL));
}

static bool spell(struct call *call)
{
    for (size_t i = 0; i < 2 && call->given[i].path; i++)
        if (!target_spell(&call->request.targets[i], call->given[i].dirfd, call->given[i].path))
            return false;
    return true;
}

/* A path through /proc may lead to a local file that stands in for one on the storage. */
static int resolve(struct call *call)
{
    call->request.began = ++session.write_back->clock;
    for (size_t i = 0; i < 2 && call->given[i].path; i++) {
        const struct given *given = &call->given[i];
        struct target *target = &call->request.targets[i];
        int status = target_resolve(target, given->dirfd, given->path, given->follows);
        if (status < 0 || path_below(target->path, session.write_back->local_dir))
            return status < 0 ? status : -EAGAIN;
        if (call->request.changes && call->request.may_defer)
            target_examine(target, call->access);
    }
    return 0;
}

/* A change to a directory above one of --write-back may move or hide all that is in that. */
static bool concerns_uploader(const struct call *call)
{
    const struct write_back *shared = session.write_back;
    for (size_t i = 0; i < 2 && call->given[i].path; i++) {
        const char *path = call->request.targets[i].path;
        for (uint32_t dir = 0; dir < shared->dir_count; dir++)
            if (path_below(path, shared->dirs[dir].path) ||
                (call->request.changes && path[1] && path_below(shared->dirs[dir].path, path)))
                return true;
    }
    return false;
}

static uint64_t hash_of(const struct target *target)
{
    return hash_text(target->path, strlen(target->path));
}

/* Whether a change is sure to fail, as those do that make sure of a directory. */
static bool is_futile(const struct request *request)
{
    enum finding finding = request->targets[0].finding;
    if (request->verb == ASK_MKDIR)
        return finding != FOUND_PARENT;
    return finding != FOUND_ENTRY && request->verb != ASK_OPEN && request->verb != ASK_CHANGE;
}

/* A private temporary file on a local disk is no announcement, and neither is what becomes of it.
 */
static struct deferral outside(const struct call *call)
{
    const struct target *target = call->request.targets;
    if (!call->request.changes || is_futile(&call->request))
        return goes_on;
    note_contact();
    if (call->is_private && target->finding == FOUND_PARENT &&
        device_kind_of(&target->parent) == DEVICE_LOCAL)
        return (struct deferral){.result = GOES_ON, .own_path = hash_of(target)};
    for (size_t i = 0; i < 2 && call->given[i].path; i++)
        if (path_announces(target[i].path,
                           target[i].finding == FOUND_ENTRY ? target[i].attrs.mode : 0))
            return after(drain(DRAIN_OUTSIDE_FILE));
    return goes_on;
}

static struct deferral to_storage(const struct call *call)
{
    const struct request *request = &call->request;
    const struct target *target = request->targets;
    enum drain_cause cause = request->verb == ASK_LIST ? DRAIN_LISTING : DRAIN_DIRECT_CALL;
    struct deferral deferral = after(call->reply.answer == ANSWER_DIRECT ? drain(cause) : 0);
    memcpy(deferral.cells, call->reply.cells, sizeof deferral.cells);
    if (request->verb == ASK_MKDIR && target->finding != FOUND_UNKNOWN)
        deferral.own_path = hash_of(target);
    if (request->verb == ASK_OPEN && call->request.changes)
        session.write_back->direct_files++;
    return deferral;
}

/* `fd` came with the reply, unless it is negative. An open that finds no room for it is made on the
 * storage, which may need fewer descriptors. */
static struct deferral done(const struct call *call, int fd)
{
    if (call->request.verb != ASK_OPEN || call->reply.status < 0)
        return (struct deferral){.result = call->reply.status};
    if (fd >= 0 && pending_fd_add(fd, call->reply.open_file, call->request.flags))
        return (struct deferral){.result = fd};
    if (fd >= 0)
        sys_close(fd);
    return in_doubt();
}

/* With too few descriptors left, the process could not revert one, so it does that while it can. */
static bool has_descriptors_to_spare(void)
{
    enum { SPARE = 16 };
    struct rlimit limit = {0};
    AUTO_CLOSE int lowest = (int)SYS(SYS_eventfd2, 0, O_CLOEXEC);
    return lowest >= 0 && SYS(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) == 0 &&
           (uint64_t)lowest + SPARE < min_u64(limit.rlim_cur, PENDING_FDS);
}

static struct deferral negotiate(struct call *call)
{
    struct request *request = &call->request;
    bool resolves = !request->local_ino && !spell(call);
    for (unsigned count = 0; count < MOST_REQUESTS; count++) {
        int status = resolves ? resolve(call) : 0;
        if (status < 0)
            return status == -EAGAIN ? in_doubt() : goes_on;
        if (resolves && !concerns_uploader(call))
            return outside(call);
        int fd = ask_uploader(request, &call->reply);
        if (fd < 0 && fd != -ENOENT)
            break;
        if (call->reply.answer == ANSWER_DONE)
            return done(call, fd);
        if (call->reply.answer < ANSWER_RESOLVE)
            return to_storage(call);
        if (call->reply.answer == ANSWER_WAIT && (status = drain(DRAIN_BACKLOG)) < 0)
            return after(status);
        resolves = !request->local_ino;
    }
    call->reply = (struct reply){0};
    return in_doubt();
}

static struct deferral decide(struct call *call)
{
    struct request *request = &call->request;
    if (!served())
        return in_doubt();
    bool is_short = request->verb == ASK_OPEN && !has_descriptors_to_spare();
    if (is_short)
        (void)pending_fds_revert_all();
    request->may_defer &= may_defer() && !is_short;
    request->umask = current_umask();
    request->pid = session.pid;
    request->tid = (pid_t)SYS(SYS_gettid);
    request->knows_of_failure = knows_of_failure();
    return negotiate(call);
}

void deferral_end(const struct deferral *deferral)
{
    for (size_t i = 0; i < 2; i++) {
        if (deferral->cells[i]) {
            struct path_cell *cell = &session.write_back->paths[deferral->cells[i] - 1];
            atomic_raise(&cell->changed, ++session.write_back->clock);
            cell->calls--;
        }
    }
}

int deferral_made(const struct deferral *deferral, int result)
{
    if (result >= 0 && deferral->own_path)
        session.write_back->own_paths[deferral->own_path % PATH_CELLS] = deferral->own_path;
    return result;
}

void deferral_note_own(const char *path)
{
    char real[SHORT_PATH_MAX];
    if (path_resolve(AT_FDCWD, path, 0, real) == 0)
        own_path_add(session.write_back, real);
}

static bool is_path(const char *path)
{
    return path && *path;
}

/* `may_defer` is false for an open that only the storage can take. */
__attribute__((noinline)) static struct deferral decide_any_open(struct given given, int flags,
                                                                 mode_t mode, bool may_defer)
{
    bool is_exclusive = flags & O_CREAT && flags & O_EXCL;
    struct call call = {
        .given = {given},
        .is_private = is_exclusive && !(mode & 077),
        .access = (flags & O_ACCMODE) == O_RDWR ? R_OK | W_OK : W_OK,
        .request = {
            .verb = ASK_OPEN, .may_defer = may_defer, .flags = flags, .mode = mode & 07777}};
    call.request.changes =
        !(flags & (O_PATH | TMPFILE_BIT)) && flags & (O_ACCMODE | O_CREAT | O_TRUNC);
    call.given[0].follows = !is_exclusive && !(flags & O_NOFOLLOW);
    if (!call.request.changes && flags & ~PLAIN_FLAGS)
        call.request.verb = ASK_REACH;
    return is_path(given.path) && (call.request.changes || has_pending()) ? decide(&call) : goes_on;
}

struct deferral deferred_open(int dirfd, const char *path, int flags, mode_t mode, bool is_unique)
{
    int access = flags & O_ACCMODE;
    bool is_plain = is_path(path) && !(flags & ~PLAIN_FLAGS) && access != O_ACCMODE &&
                    (access != O_RDONLY || !(flags & (O_CREAT | O_TRUNC))) &&
                    !(mode & (S_ISUID | S_ISGID | S_ISVTX));
    bool is_lock =
        is_plain && access != O_RDONLY && !is_unique &&
        (flags & O_EXCL ? exclusive_may_be_lock(path, flags, mode) : is_named_as_lock(path));
    return decide_any_open(given_at(dirfd, path, 0), flags, mode,
                           is_plain && !is_lock &&
                               !(flags & (O_TRUNC | O_EXCL) && habit_is_to_wait()));
}

struct deferral direct_open(int dirfd, const char *path, int flags)
{
    return decide_any_open(given_at(dirfd, path, 0), flags, 0666, false);
}

struct deferral deferred_mkdir(int dirfd, const char *path, mode_t mode)
{
    if (!is_path(path))
        return goes_on;
    struct call call = {.given = {given_at(dirfd, path, AT_SYMLINK_NOFOLLOW)},
                        .is_private = !(mode & 077),
                        .request = {.changes = true, .verb = ASK_MKDIR, .mode = mode & 01777}};
    call.request.is_copying = is_copier();
    call.request.may_defer = !dir_may_be_signal(path) && strcmp(path_last_name(path), ".") != 0;
    return decide(&call);
}

struct deferral deferred_rename(int from_dir, const char *from, int to_dir, const char *to,
                                unsigned flags)
{
    if (!is_path(from) || !is_path(to))
        return goes_on;
    struct call call = {
        .given = {given_at(from_dir, from, AT_SYMLINK_NOFOLLOW),
                  given_at(to_dir, to, AT_SYMLINK_NOFOLLOW)},
        .request = {.changes = true, .verb = ASK_RENAME, .flags = (int)(flags & NOREPLACE)}};
    call.request.may_defer = !flags || (flags == NOREPLACE && !exclusive_may_be_lock(to, 0, 0));
    return decide(&call);
}

struct deferral deferred_unlink(int dirfd, const char *path, int flags)
{
    struct call call = {.given = {given_at(dirfd, path, AT_SYMLINK_NOFOLLOW)},
                        .request = {.changes = true, .verb = ASK_UNLINK, .may_defer = !flags}};
    return is_path(path) ? decide(&call) : goes_on;
}

static bool is_of_fd(const char *path, int flags)
{
    return !path || (!*path && flags & AT_EMPTY_PATH);
}

/* A descriptor that is not on a pending file may be on a directory with pending entries. */
struct deferral deferred_set_attrs(struct new_attrs set, int dirfd, const char *path, int flags)
{
    struct call call = {.given = {given_at(dirfd, path, flags)},
                        .request = {.changes = true, .verb = ASK_SET_ATTRS, .set = set}};
    call.request.may_defer = set.which && !(flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH));
    if (!is_of_fd(path, flags))
        return *path ? decide(&call) : goes_on;
    struct fd_link link = fd_link(dirfd < 0 ? 0 : dirfd);
    call.given[0] = given_at(AT_FDCWD, dirfd == AT_FDCWD ? "." : link.text, 0);
    call.request.local_ino = pending_fd_ino(dirfd);
    if (!call.request.local_ino)
        return has_pending() && (dirfd >= 0 || dirfd == AT_FDCWD) ? decide(&call) : goes_on;
    struct deferral deferral = decide(&call);
    return deferral.result == GOES_ON ? after(pending_fd_revert(dirfd)) : deferral;
}

struct deferral direct_change(int dirfd, const char *path, int flags, int other_dir,
                              const char *other)
{
    struct call call = {
        .given = {given_at(dirfd, path, flags), given_at(other_dir, other, AT_SYMLINK_NOFOLLOW)},
        .request = {.verb = ASK_CHANGE, .changes = true}};
    return is_path(path) && (!other || *other) ? decide(&call) : in_doubt();
}

__attribute__((noinline)) static int ask_about(enum request_verb verb, struct given given,
                                               uint64_t local_ino, struct attrs *attrs)
{
    struct call call = {.given = {given}, .request = {.verb = verb, .local_ino = local_ino}};
    int result = decide(&call).result;
    *attrs = call.reply.attrs;
    return result;
}

int deferred_look(int dirfd, const char *path, int flags, struct attrs *attrs)
{
    attrs->mtime.sec = 0;
    if (!attached() || !session.write_back)
        return GOES_ON;
    if (!is_of_fd(path, flags))
        return *path && has_pending() ? ask_about(ASK_LOOK, given_at(dirfd, path, flags), 0, attrs)
                                      : GOES_ON;
    uint64_t ino = pending_fd_ino(dirfd);
    int result = ino ? ask_about(ASK_LOOK, (struct given){0}, ino, attrs) : GOES_ON;
    if (ino && result == GOES_ON)
        (void)pending_fd_revert(dirfd);
    return result;
}

bool deferred_adjust(const struct attrs *looked, struct attrs *attrs)
{
    bool has_changed = writes_back() && identity_apply(session.write_back, attrs);
    if (!looked->mtime.sec || !S_ISDIR(attrs->mode))
        return has_changed;
    attrs->mtime = attrs->ctime = looked->mtime;
    attrs->nlink += attrs->nlink > 1 ? looked->nlink : 0;
    return true;
}

/* The owner of a pending file is the job, unless that is root. What its mode does not allow is left
 * to the storage, and so is running it, which a mount may forbid. */
int deferred_access(int dirfd, const char *path, int mode, int flags)
{
    struct attrs attrs;
    int result = is_path(path) ? deferred_look(dirfd, path, flags, &attrs) : GOES_ON;
    if (result != 0)
        return result;
    unsigned granted = attrs.mode >> 6 & (S_ISDIR(attrs.mode) ? 7U : R_OK | W_OK);
    return (unsigned)mode & ~granted ? after(deferred_reach(dirfd, path, flags)).result : 0;
}

int deferred_readlink(int dirfd, const char *path)
{
    struct attrs attrs;
    int result = is_path(path) ? deferred_look(dirfd, path, AT_SYMLINK_NOFOLLOW, &attrs) : GOES_ON;
    return result ? result : -EINVAL;
}

static int await_path(enum request_verb verb, struct given given)
{
    struct attrs attrs;
    int result = is_path(given.path) && attached() && has_pending()
                     ? ask_about(verb, given, 0, &attrs)
                     : GOES_ON;
    return result == GOES_ON ? 0 : result;
}

int deferred_reach(int dirfd, const char *path, int flags)
{
    return await_path(ASK_REACH, given_at(dirfd, path, flags));
}

int deferred_list(int dirfd, const char *path)
{
    return await_path(ASK_LIST, given_at(dirfd, path && !*path && dirfd >= 0 ? "." : path, 0));
}

static bool is_temporary_name(const char *name)
{
    const char *id = name + strlen(TEMP_PREFIX);
    return strncmp(name, TEMP_PREFIX, strlen(TEMP_PREFIX)) == 0 &&
           strspn(id, "0123456789abcdef") == SPOOL_ID && id[SPOOL_ID] == '-';
}

bool deferred_shows(int fd, struct dirent64 *entry)
{
    struct attrs dir;
    if (!writes_back() || attrs_of_fd(fd, &dir) < 0)
        return true;
    struct attrs attrs = {.id = {dir.id.dev, entry->d_ino}};
    if (identity_apply(session.write_back, &attrs))
        entry->d_ino = attrs.id.ino;
    return !write_back_has_device(session.write_back, dir.id.dev) ||
           !is_temporary_name(entry->d_name);
}
