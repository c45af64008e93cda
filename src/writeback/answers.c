#include "writeback/answers.h"

#include "sys/numbers.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "writeback/changes.h"
#include "writeback/order.h"

#include <unistd.h>

enum {
    MAX_PENDING = 8192,    /* changes; with more, the job waits */
    MAX_LAG = 10 * SECOND, /* of the oldest; the same */
    MAX_COPIED = 64 * MIB, /* of a sealed file that the job goes on writing */
};

/* What the table has at one of a call's paths. */
struct spot {
    const struct target *target;
    const struct write_back_dir *top; /* NULL if it lies outside them all */
    struct pending_path *path;        /* or NULL */
    struct pending *pending;          /* its newest change, or NULL */
    const struct pending *dir;        /* the directory that holds it, if that is pending */
    bool is_in_new_dir;               /* some directory above it is pending */
    bool is_blocked;                  /* it goes through what is no directory for the job */
    bool is_contested;                /* another process is changing it on the storage */
    bool is_outdated;                 /* the storage has changed since the library looked */
};

struct exchange {
    struct backlog *backlog;
    const struct request *request;
    struct reply *reply;
    mode_t umask;
    struct spot spots[2];
    int fd;
};

static size_t cell_of(const char *path, size_t length)
{
    return hash_text(path, length) % PATH_CELLS;
}

static struct spot survey(const struct exchange *exchange, const struct target *target)
{
    const struct write_back *shared = exchange->backlog->shared;
    struct spot spot = {target, .top = write_back_dir_of(shared, target->path)};
    const struct pending *above = NULL;
    for (const char *end = target->path; *end;) {
        end = strchrnul(end + 1, '/');
        size_t length = (size_t)(end - target->path);
        const struct path_cell *cell = &shared->paths[cell_of(target->path, length)];
        spot.is_contested |= cell->calls > 0;
        spot.is_outdated |= target->finding && cell->changed > exchange->request->began;
        spot.is_blocked |= above && above->kind != PENDING_DIR;
        spot.is_in_new_dir |= above != NULL;
        spot.dir = above;
        spot.path = backlog_find(exchange->backlog, target->path, length);
        above = spot.pending = spot.path ? spot.path->newest : NULL;
    }
    if (spot.pending) {
        backlog_check_open(exchange->backlog, spot.pending);
        /* Workers all look at the directories above their own, which tells them nothing. */
        if (spot.pending->process != exchange->request->pid && !spot.path->entries)
            exchange->backlog->shared->contacts++;
        spot.is_blocked |= target->must_be_dir && spot.pending->kind != PENDING_DIR;
    }
    return spot;
}

static enum answer done(struct exchange *exchange, int status)
{
    exchange->reply->status = status;
    return ANSWER_DONE;
}

static bool is_file(const struct pending *pending)
{
    return pending && pending->kind == PENDING_FILE;
}

static bool exists(const struct pending *pending)
{
    return pending && pending->kind != PENDING_REMOVAL;
}

/* Whether the storage has to be asked before anything can be said about a path with no change. */
static bool is_unknown(const struct spot *spot)
{
    return !spot->target->finding && !spot->is_in_new_dir;
}

/* Whether the storage has an entry that the job still sees. */
static bool is_stored(const struct spot *spot)
{
    return !spot->pending && spot->target->finding == FOUND_ENTRY;
}

/* Returns ANSWER_DONE if another change may be deferred, and otherwise what is to happen first. */
static enum answer admit(const struct exchange *exchange)
{
    const struct backlog *backlog = exchange->backlog;
    const struct write_back *shared = backlog->shared;
    if (!exchange->request->may_defer || shared->has_ended || exchange->spots[0].is_contested ||
        exchange->spots[1].is_contested)
        return ANSWER_DIRECT;
    if (shared->error || shared->pending >= MAX_PENDING ||
        (backlog->first && (shared->room <= 0 || time_now() > backlog->first->since + MAX_LAG)))
        return ANSWER_WAIT;
    return shared->room > 0 && !backlog->lacks_record ? ANSWER_DONE : ANSWER_DIRECT;
}

/* The same for a change that adds an entry at this spot, or takes its place. */
static enum answer admit_at(const struct exchange *exchange, const struct spot *spot)
{
    bool is_free = is_file(spot->pending) || spot->dir;
    if (!is_free && !spot->target->finding)
        return spot->is_in_new_dir && !spot->pending ? ANSWER_DIRECT : ANSWER_RESOLVE;
    if (!spot->top || strcmp(spot->target->path, spot->top->path) == 0 ||
        (!is_free && !spot->target->may_add) || (is_stored(spot) && !spot->target->may_replace) ||
        (spot->pending && (spot->pending->open || spot->pending->kind == PENDING_DIR)))
        return ANSWER_DIRECT;
    return admit(exchange);
}

static enum answer look(struct exchange *exchange, const struct spot *spot)
{
    if (spot->pending)
        return done(exchange,
                    exists(spot->pending)
                        ? backlog_attrs(exchange->backlog, spot->pending, &exchange->reply->attrs)
                        : -ENOENT);
    if (spot->path) {
        exchange->reply->attrs.mtime = spot->path->touched;
        exchange->reply->attrs.nlink = spot->path->subdirs;
    }
    return !spot->path && is_unknown(spot) ? ANSWER_RESOLVE : ANSWER_PASS;
}

static enum answer reach(const struct spot *spot, bool lists)
{
    if (spot->pending || spot->dir || (lists && spot->path))
        return ANSWER_DIRECT;
    return !spot->path && is_unknown(spot) ? ANSWER_RESOLVE : ANSWER_PASS;
}

/* What a new file or directory gets from the call, the umask and the directory above. */
static struct pending describe_new(const struct exchange *exchange, const struct spot *spot,
                                   enum pending_kind kind)
{
    const struct request *request = exchange->request;
    const struct write_back_dir *top = spot->top;
    uint32_t above = spot->dir ? spot->dir->mode : spot->target->parent.mode;
    uint32_t group = spot->dir ? spot->dir->gid : spot->target->parent.gid;
    uint32_t allowed = top->acl_mode ? top->acl_mode | S_ISVTX : ~request->umask;
    return (struct pending){
        .kind = kind,
        .flags = !top->acl_mode && request->umask != exchange->umask ? SETS_MODE : 0U,
        .mode = (request->mode & allowed) | (kind == PENDING_DIR ? above & S_ISGID : 0),
        .asked_mode = request->mode,
        .uid = top->uid,
        .gid = above & S_ISGID ? group : top->gid,
        .ino = backlog_new_ino(exchange->backlog)};
}

/* Notes in a change what it takes the place of. */
static void note_replaced(const struct exchange *exchange, const struct spot *spot,
                          struct pending *change)
{
    struct attrs attrs = spot->target->attrs;
    bool replaces = is_file(spot->pending)
                        ? backlog_attrs(exchange->backlog, spot->pending, &attrs) == 0
                        : is_stored(spot);
    change->flags = (change->flags & ~(unsigned)REPLACES) | (replaces ? REPLACES : 0U);
    change->replaced = (struct sighting){attrs.size, attrs.mtime};
}

static enum answer hand_out(struct exchange *exchange, struct pending *file)
{
    exchange->fd = backlog_open_file(exchange->backlog, file, exchange->request->flags);
    if (exchange->fd < 0)
        return ANSWER_DIRECT;
    if (exchange->request->flags & O_ACCMODE)
        file->open->writer = exchange->request->pid;
    else
        file->open->is_watched = true;
    exchange->reply->open_file = (uint32_t)(file->open - exchange->backlog->shared->open_files);
    return done(exchange, 0);
}

/* A file that is written anew keeps its inode number, its mode and its owner. */
static enum answer create(struct exchange *exchange, const struct spot *spot)
{
    enum answer answer = admit_at(exchange, spot);
    if (answer != ANSWER_DONE)
        return answer;
    struct pending model =
        is_file(spot->pending) ? *spot->pending : describe_new(exchange, spot, PENDING_FILE);
    if (is_stored(spot)) {
        struct attrs old = spot->target->attrs;
        (void)identity_apply(exchange->backlog->shared, &old);
        if (old.gid != model.gid)
            return ANSWER_DIRECT;
        model.flags = SETS_MODE;
        model.mode = old.mode & 07777;
        model.ino = old.id.ino;
    }
    model.id = 0;
    model.flags &= ~(unsigned)(WAS_CLOSED | IS_ANOTHER);
    model.flags |= spot->pending && !exists(spot->pending) ? IS_ANOTHER : 0U;
    note_replaced(exchange, spot, &model);
    struct pending *file = backlog_add(exchange->backlog, spot->target->path, &model);
    if (!file)
        return ANSWER_DIRECT;
    changes_record(exchange->backlog, file);
    if ((answer = hand_out(exchange, file)) != ANSWER_DONE)
        backlog_remove(exchange->backlog, file);
    else if (!is_stored(spot) && !is_file(spot->pending))
        backlog_touch_dir(exchange->backlog, file->dir);
    return answer;
}

static int copy_local(const struct backlog *backlog, const struct pending *from,
                      const struct pending *to)
{
    struct stat st;
    AUTO_CLOSE int source = openat(backlog->files, local_name_of(from).text, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int sink = openat(backlog->files, local_name_of(to).text,
                                 O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, MODE_UNFINISHED);
    return source < 0 || sink < 0 || fstat(source, &st) < 0 || copy_bytes(source, sink) < 0 ||
                   futimens(sink, (struct timespec[]){st.st_atim, st.st_mtim}) < 0 ||
                   fchmod(sink, MODE_FINISHED) < 0
               ? -EIO
               : 0;
}

/* Queues a new version of a closed file at `spot`, or returns NULL. If it `shares` the local file,
 * neither may be changed. */
static struct pending *copy_to(struct exchange *exchange, const struct pending *file,
                               const struct spot *spot, bool shares)
{
    struct backlog *backlog = exchange->backlog;
    struct pending model = *file;
    if (file->open ||
        (!shares && file->size > min_u64(MAX_COPIED, (uint64_t)backlog->shared->room)))
        return NULL;
    model.id = 0;
    note_replaced(exchange, spot, &model);
    struct pending *copy = backlog_add(backlog, spot->target->path, &model);
    if (copy && (shares ? linkat(backlog->files, local_name_of(file).text, backlog->files,
                                 local_name_of(copy).text, 0)
                        : copy_local(backlog, file, copy)) < 0) {
        backlog_remove(backlog, copy);
        return NULL;
    }
    if (copy)
        backlog_enqueue(backlog, copy);
    return copy;
}

/* The version of a pending file that may be changed in place, or NULL. */
static struct pending *unsealed(struct exchange *exchange, const struct spot *spot)
{
    struct stat st;
    struct pending *file = spot->pending;
    if (pending_is_recalled(file) ||
        fstatat(exchange->backlog->files, local_name_of(file).text, &st, 0) < 0)
        return NULL;
    return file->state <= STATE_QUEUED && st.st_nlink == 1 ? file
                                                           : copy_to(exchange, file, spot, false);
}

/* A file can be added to only while nothing has been queued behind it, since that may be a marker
 * for its old bytes, or what its new ones tell of. */
static enum answer reopen(struct exchange *exchange, const struct spot *spot)
{
    const int flags = exchange->request->flags;
    struct pending *file = spot->pending;
    uint32_t needed =
        ((flags & O_ACCMODE) != O_WRONLY ? S_IRUSR : 0U) | (flags & O_ACCMODE ? S_IWUSR : 0U);
    if (needed & ~file->mode || pending_is_recalled(file) || file->state == STATE_LEAVING ||
        !exchange->request->may_defer || exchange->backlog->shared->has_ended)
        return ANSWER_DIRECT;
    if (!(flags & O_ACCMODE))
        return hand_out(exchange, file);
    if (flags & O_TRUNC)
        return create(exchange, spot);
    enum answer answer = admit(exchange);
    if (answer != ANSWER_DONE)
        return answer;
    if (file->has_writer || (file->state == STATE_QUEUED && !pending_may_grow(file)) ||
        !(file = unsealed(exchange, spot)))
        return ANSWER_DIRECT;
    if (!(file->flags & WAS_CLOSED)) {
        file->flags |= WAS_CLOSED;
        changes_record(exchange->backlog, file);
    }
    return hand_out(exchange, file);
}

/* A new file that is opened without O_TRUNC or O_EXCL may be one that other nodes add to as well.
 */
static enum answer open_path(struct exchange *exchange, const struct spot *spot)
{
    const int flags = exchange->request->flags;
    bool creates = flags & O_CREAT, is_exclusive = creates && flags & O_EXCL;
    if (exists(spot->pending) && is_exclusive)
        return done(exchange, -EEXIST);
    if (exists(spot->pending))
        return is_file(spot->pending) ? reopen(exchange, spot) : ANSWER_DIRECT;
    if (spot->pending && !creates)
        return done(exchange, -ENOENT);
    if (!spot->pending && is_unknown(spot))
        return ANSWER_RESOLVE;
    if (is_stored(spot) ? is_exclusive || !(flags & (O_ACCMODE | O_TRUNC)) : !creates)
        return ANSWER_PASS;
    if (!spot->pending && !spot->dir && !is_stored(spot) && spot->target->finding != FOUND_PARENT)
        return ANSWER_PASS;
    return flags & (O_TRUNC | O_EXCL) && !spot->target->must_be_dir ? create(exchange, spot)
                                                                    : ANSWER_DIRECT;
}

/* In a directory that other jobs know, the storage decides which of them has made a new one. */
static enum answer make_dir(struct exchange *exchange, const struct spot *spot)
{
    struct write_back *shared = exchange->backlog->shared;
    const struct target *target = spot->target;
    if (spot->pending)
        return exists(spot->pending) ? done(exchange, -EEXIST) : ANSWER_DIRECT;
    if (is_unknown(spot))
        return ANSWER_RESOLVE;
    if (is_stored(spot) || (!spot->dir && target->finding != FOUND_PARENT))
        return ANSWER_PASS;
    size_t above = (size_t)(strrchr(target->path, '/') - target->path);
    if (!spot->dir && !exchange->request->is_copying && !path_is_own(shared, target->path, above))
        return exchange->request->may_defer ? ANSWER_PASS : ANSWER_DIRECT;
    enum answer answer = admit_at(exchange, spot);
    if (answer != ANSWER_DONE)
        return answer;
    struct pending model = describe_new(exchange, spot, PENDING_DIR), *dir = NULL;
    if ((model.mode & S_IRWXU) != S_IRWXU ||
        !(dir = backlog_add(exchange->backlog, target->path, &model)))
        return ANSWER_DIRECT;
    backlog_enqueue(exchange->backlog, dir);
    backlog_touch_dir(exchange->backlog, dir->dir);
    own_path_add(shared, target->path);
    return done(exchange, 0);
}

/* Whether a file can be taken back without a trace. Otherwise its removal has to follow it. Other
 * threads' changes may have come between the close and the rename of a temporary file, but none
 * that gives up older data, as the removal of the checkpoint before does. */
static bool is_retractable(const struct pending *file, pid_t thread)
{
    if (file->state > STATE_QUEUED || pending_is_last(file))
        return file->state <= STATE_QUEUED;
    for (const struct pending *at = file->next; at; at = at->next)
        if (at->thread == thread || at->kind == PENDING_REMOVAL)
            return false;
    return file->thread == thread && !file->older && !(file->flags & REPLACES);
}

/* Queues the removal of what the storage has, or will have, at the path of `model`. */
static bool add_removal(struct backlog *backlog, const char *path, struct pending model)
{
    model.id = 0;
    model.kind = PENDING_REMOVAL;
    struct pending *removal = backlog_add(backlog, path, &model);
    if (removal) {
        backlog_touch_dir(backlog, removal->dir);
        backlog_enqueue(backlog, removal);
    }
    return removal;
}

/* With nothing pending, a file is removed at once, and another job that removes it too fails. A
 * process that knows the storage to be full may remove what it likes. */
static enum answer remove_file(struct exchange *exchange, const struct spot *spot)
{
    struct backlog *backlog = exchange->backlog;
    struct pending *file = spot->pending, model = {0};
    if (file && !exists(file))
        return done(exchange, -ENOENT);
    if (!file && is_unknown(spot))
        return ANSWER_RESOLVE;
    if (!file && !is_stored(spot))
        return ANSWER_PASS;
    bool makes_room = backlog->shared->error && exchange->request->knows_of_failure &&
                      (!file || (is_file(file) && !file->open));
    if (makes_room)
        backlog->may_have_room = true;
    if (makes_room && !file)
        return ANSWER_PASS;
    enum answer answer = makes_room       ? ANSWER_DONE
                         : backlog->first ? admit_at(exchange, spot)
                                          : ANSWER_DIRECT;
    if (answer != ANSWER_DONE)
        return answer;
    if (file && is_retractable(file, exchange->request->tid) && !(file->flags & REPLACES)) {
        backlog_touch_dir(backlog, file->dir);
        backlog_remove(backlog, file);
        return done(exchange, 0);
    }
    note_replaced(exchange, spot, &model);
    return add_removal(backlog, spot->target->path, model) ? done(exchange, 0) : ANSWER_DIRECT;
}

static enum answer rename_file(struct exchange *exchange, const struct spot *from,
                               const struct spot *to)
{
    struct backlog *backlog = exchange->backlog;
    struct pending *file = from->pending;
    if (!file && (is_unknown(from) || is_unknown(to)))
        return ANSWER_RESOLVE;
    if (!is_file(file) || file == to->pending || pending_is_recalled(file) ||
        to->target->must_be_dir || (file->state == STATE_UNQUEUED && file->flags & REPLACES) ||
        (exchange->request->flags && (exists(to->pending) || is_stored(to))))
        return ANSWER_DIRECT;
    enum answer answer = admit_at(exchange, to);
    if (answer != ANSWER_DONE || from->top->attrs.id.dev != to->top->attrs.id.dev)
        return answer != ANSWER_DONE ? answer : ANSWER_DIRECT;
    struct pending left = *file; /* says what stays behind at the old path */
    if (is_retractable(file, exchange->request->tid)) {
        backlog_touch_dir(backlog, file->dir);
        if (backlog_move(backlog, file, to->target->path) < 0)
            return ANSWER_DIRECT;
        note_replaced(exchange, to, file);
    } else if ((file = copy_to(exchange, file, to, true))) {
        note_replaced(exchange, from, &left);
    } else {
        return ANSWER_DIRECT;
    }
    file->flags |= IS_ANOTHER | SETS_OWNER; /* the new directory may give it another group */
    backlog_touch_dir(backlog, file->dir);
    if (file->state == STATE_UNQUEUED)
        changes_record(backlog, file);
    else
        backlog_enqueue(backlog, file);
    return done(exchange, left.flags & REPLACES && !add_removal(backlog, from->target->path, left)
                              ? -ENOMEM
                              : 0);
}

static bool is_valid_time(struct timespec time)
{
    return time.tv_nsec == UTIME_NOW || time.tv_nsec == UTIME_OMIT ||
           (time.tv_nsec >= 0 && time.tv_nsec < 1000000000 && time.tv_sec >= 0 &&
            time.tv_sec <= INT32_MAX);
}

/* Whether the storage is sure to allow this, and it leaves the uploader able to do its work. */
static bool is_simple(const struct pending *pending, const struct new_attrs *set,
                      const struct write_back_dir *top)
{
    bool is_dir = pending->kind == PENDING_DIR;
    if (set->which == SET_TIMES)
        return is_valid_time(set->times[0]) && is_valid_time(set->times[1]);
    if (set->which == SET_OWNER)
        return !top->uid || ((set->uid == (uint32_t)-1 || set->uid == pending->uid) &&
                             (set->gid == (uint32_t)-1 || set->gid == pending->gid));
    return is_dir ? (set->mode & S_IRWXU) == S_IRWXU &&
                        !((set->mode ^ pending->mode) & (S_ISUID | S_ISGID))
                  : !(set->mode & ~0777U);
}

/* Entries that arrived after a directory would move its times again. */
static bool set_dir_times(struct backlog *backlog, struct pending *dir,
                          const struct timespec *times)
{
    struct attrs attrs;
    struct timespec now = {0};
    for (uint32_t i = 0; i < backlog->open_end; i++)
        if (backlog->open[i] && backlog->open[i]->dir == dir->path && backlog->open[i]->has_writer)
            return false;
    (void)backlog_attrs(backlog, dir, &attrs);
    (void)clock_gettime(CLOCK_REALTIME, &now);
    const struct file_time old[] = {attrs.atime, attrs.mtime};
    for (size_t i = 0; i < 2; i++)
        dir->times[i] = times[i].tv_nsec == UTIME_NOW ? now
                        : times[i].tv_nsec == UTIME_OMIT
                            ? (struct timespec){old[i].sec, old[i].nsec}
                            : times[i];
    dir->flags |= SETS_TIMES;
    backlog->whole_until = backlog->shared->clock;
    return true;
}

static enum answer set_attrs(struct exchange *exchange, const struct spot *spot)
{
    struct backlog *backlog = exchange->backlog;
    const struct new_attrs *set = &exchange->request->set;
    struct pending *pending = spot->pending;
    if (pending && !exists(pending))
        return done(exchange, -ENOENT);
    if (!pending)
        return is_unknown(spot) ? ANSWER_RESOLVE : is_stored(spot) ? ANSWER_DIRECT : ANSWER_PASS;
    if (!exchange->request->may_defer || backlog->shared->has_ended ||
        !is_simple(pending, set, spot->top) ||
        !(pending = is_file(pending) ? unsealed(exchange, spot) : pending) ||
        pending->state > STATE_QUEUED)
        return ANSWER_DIRECT;
    if (set->which == SET_TIMES && is_file(pending))
        return done(
            exchange,
            utimensat(backlog->files, local_name_of(pending).text, set->times, 0) < 0 ? -errno : 0);
    if (set->which == SET_TIMES && !set_dir_times(backlog, pending, set->times))
        return ANSWER_DIRECT;
    if (set->which == SET_MODE) {
        backlog_set_mode(backlog, pending, set->mode);
        pending->flags |= SETS_MODE;
    } else if (set->which == SET_OWNER) {
        pending->uid = set->uid == (uint32_t)-1 ? pending->uid : set->uid;
        pending->gid = set->gid == (uint32_t)-1 ? pending->gid : set->gid;
        pending->flags |= SETS_OWNER;
    }
    changes_record(backlog, pending);
    return done(exchange, 0);
}

/* The first writer that asks sets the offset for all that share its description. A writer waits
 * until what it wrote past the wrappers has followed the rest, unless it has waited too often. */
static enum answer give_original(struct exchange *exchange, struct pending *file)
{
    const struct request *request = exchange->request;
    struct stat st;
    bool writes = request->flags & O_ACCMODE;
    if (file->state != STATE_HANDED_OVER ||
        (writes && request->may_defer && fstat(file->local, &st) == 0 &&
         (uint64_t)st.st_size > file->size))
        return ANSWER_WAIT;
    if (writes && !file->is_taken) {
        (void)lseek(file->written, request->offset, SEEK_SET);
        (void)fcntl(file->written, F_SETFL, request->flags);
        file->is_taken = true;
    }
    exchange->fd = fcntl(writes ? file->written : file->anchor, F_DUPFD_CLOEXEC, 0);
    return done(exchange, exchange->fd < 0 ? -ESTALE : 0);
}

static enum answer answer_for_fd(struct exchange *exchange)
{
    const struct backlog *backlog = exchange->backlog;
    struct pending *file = NULL;
    for (uint32_t i = 0; i < backlog->open_end; i++)
        if (backlog->open[i] && backlog->open[i]->open->ino == exchange->request->local_ino)
            file = backlog->open[i];
    if (file && exchange->request->verb == ASK_ORIGINAL)
        return give_original(exchange, file);
    if (!file || file->state == STATE_HANDED_OVER)
        return ANSWER_PASS;
    struct spot spot = {exchange->request->targets,
                        write_back_dir_of(backlog->shared, file->path->text), file->path,
                        .pending = file};
    return exchange->request->verb == ASK_LOOK ? look(exchange, &spot) : set_attrs(exchange, &spot);
}

static enum answer answer_for_path(struct exchange *exchange)
{
    const struct spot *spot = exchange->spots, *other = spot + 1;
    if (spot->is_blocked || other->is_blocked)
        return ANSWER_DIRECT;
    if (spot->is_outdated || other->is_outdated)
        return ANSWER_RESOLVE;
    switch (exchange->request->verb) {
    case ASK_LOOK:
        return look(exchange, spot);
    case ASK_REACH:
    case ASK_LIST:
        return reach(spot, exchange->request->verb == ASK_LIST);
    case ASK_OPEN:
        return open_path(exchange, spot);
    case ASK_MKDIR:
        return make_dir(exchange, spot);
    case ASK_RENAME:
        return rename_file(exchange, spot, other);
    case ASK_UNLINK:
        return remove_file(exchange, spot);
    case ASK_SET_ATTRS:
        return set_attrs(exchange, spot);
    default:
        return spot->target->finding ? ANSWER_DIRECT : ANSWER_RESOLVE;
    }
}

/* The open files that a direct call may touch have to arrive with the rest. */
static void recall_at(const struct backlog *backlog, const char *path, bool only_entries)
{
    for (uint32_t i = 0; *path && i < backlog->open_end; i++) {
        const struct pending *file = backlog->open[i];
        if (file && file->path &&
            (only_entries
                 ? strcmp(file->dir->text, path) == 0
                 : path_below(file->path->text, path) || path_below(path, file->path->text)))
            file->open->is_recalled = true;
    }
}

/* Until a change on the storage has ended, no other process's change at or below its paths is
 * deferred, since that would arrive on top of it. */
static void prepare_direct(const struct exchange *exchange, enum answer answer)
{
    const struct request *request = exchange->request;
    for (size_t i = 0; i < 2 && *request->targets[i].path; i++) {
        const struct spot *spot = &exchange->spots[i];
        const char *path = request->targets[i].path;
        if (answer == ANSWER_DIRECT &&
            (request->changes || spot->is_blocked || is_file(spot->pending)))
            recall_at(exchange->backlog, path, false);
        if (answer == ANSWER_DIRECT && request->verb == ASK_LIST)
            recall_at(exchange->backlog, path, true);
        if (request->changes && (answer == ANSWER_DIRECT || !is_stored(spot))) {
            size_t cell = cell_of(path, strlen(path));
            exchange->backlog->shared->paths[cell].calls++;
            exchange->reply->cells[i] = (uint32_t)cell + 1;
        }
    }
}

int answer_request(struct backlog *backlog, const struct request *request, mode_t umask,
                   struct reply *reply)
{
    struct exchange exchange = {backlog, request, reply, umask, .fd = -1};
    *reply = (struct reply){0};
    backlog->asking_process = request->pid;
    backlog->asking_thread = request->tid;
    backlog_check_all(backlog, request->verb == ASK_ROOM || backlog->shared->room <= 0 ||
                                   backlog->open_end == backlog->max_open);
    if (request->verb == ASK_ROOM)
        return -1;
    for (size_t i = 0; i < 2; i++)
        exchange.spots[i] = survey(&exchange, &request->targets[i]);
    reply->answer = request->local_ino ? answer_for_fd(&exchange) : answer_for_path(&exchange);
    if (!request->local_ino && (reply->answer == ANSWER_PASS || reply->answer == ANSWER_DIRECT))
        prepare_direct(&exchange, reply->answer);
    return exchange.fd < 0 ? -1 : exchange.fd;
}

void backlog_note_arrival(struct backlog *backlog, const struct pending *pending)
{
    const char *path = pending->path->text;
    atomic_raise(&backlog->shared->paths[cell_of(path, strlen(path))].changed,
                 ++backlog->shared->clock);
}
