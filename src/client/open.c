#include "client/open.h"

#include "client/announcements.h"
#include "client/bypass.h"
#include "client/changes.h"
#include "client/copies.h"
#include "client/drafting.h"
#include "client/epolls.h"
#include "client/external.h"
#include "client/frozen.h"
#include "client/listings.h"
#include "client/lmdb.h"
#include "client/loaded.h"
#include "client/maps.h"
#include "client/missing.h"
#include "client/observations.h"
#include "client/output.h"
#include "client/pending_fds.h"
#include "client/reopen.h"
#include "client/report.h"
#include "client/resident.h"
#include "client/revert.h"
#include "client/scouting.h"
#include "client/sqlite.h"
#include "client/writers.h"
#include "shm/blocks.h"
#include "shm/runs.h"
#include "sys/check.h"
#include "sys/cleanup.h"
#include "sys/sqlite_format.h"

#include <errno.h>
#include <unistd.h>

enum {
    /* The only flags with which a copy may be opened in place of its original. */
    COPY_FLAGS = O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW | KERNEL_LARGEFILE,
    MOST_ABSENCES = 2,               /* see announce_open */
    STREAM_MAY_MAP = 1,              /* _IO_FLAGS2_MMAP, which outlasts a freopen */
    LOWEST_COPY = STDERR_FILENO + 1, /* libc and /dev/stdin reach the standard three unseen */
};

static bool writes(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
}

struct opening opening_undecided(int dirfd, const char *path, int flags)
{
    return (struct opening){dirfd, path, flags, .reason = REASON_FLAGS, .began = now()};
}

/* The name's first open in this run. If the cache has held the last few files, the helper is asked
 * for this one's copy before the storage is asked to open anything. The lookup that a real open
 * would begin with is made here, and on FUSE is all that the check needs. */
__attribute__((noinline)) static bool look_for_copy(struct opening *opening)
{
    struct path full;
    struct attrs attrs;
    struct run *run = session.run;
    if (run->helper.absences >= MOST_ABSENCES || run_lacks_room(run) || session.is_bypassed ||
        path_expand_file(opening->dirfd, opening->path, &full) < 0 ||
        !stats_is_remote_path(&run->stats, full.text) || !served() || is_vfork_child() ||
        !run_has_helper(run, now()))
        return false;
    usec_t began = shm_begin_check(session.shm);
    bool is_fresh = check_by_lookup(full.text, &attrs);
    if (attrs_get(opening->dirfd, opening->path, STATX_CACHED, &attrs) < 0 ||
        !attrs_at_rest(&attrs) || device_kind_of(&attrs) != DEVICE_REMOTE)
        return false;
    handle_t name = opening->name = name_add(session.shm, run, full.text);
    if (!name || name_binding(session.shm, name).flags & NAME_IGNORED)
        return false;
    report("open", ACTION_ORIGIN, REASON_FIRST_LOOKUP, about_name(name), storage_wait(began, 0));
    if (is_fresh && run_device_traits(run, attrs.id.dev) & FS_FUSE)
        run_note_lookup(run, name, began);
    run->hints.serving = true;
    opening->will_draft = may_draft(&attrs);
    name_begin_check(session.shm, name, run); /* the helper ends it */
    opening->is_announced = post_event(
        &(struct event){EVENT_OPEN,
                        EVENT_MISS | EVENT_AWAITED | (opening->will_draft ? EVENT_WILL_DRAFT : 0U),
                        name, attrs.size, 0, 0},
        true);
    if (opening->is_announced)
        (void)await_check(name, "check", REASON_FIRST_LOOKUP);
    name_end_check(session.shm, name);
    return opening->is_announced;
}

struct verdict decide_open(struct opening *opening, int dirfd, const char *path, int flags)
{
    *opening = (struct opening){.dirfd = dirfd, .path = path, .flags = flags};
    if (flags & O_DIRECT)
        scouting_note_direct_io();
    revert_if_named(path);
    drop_negative_dentry(dirfd, path);
    unsigned needs =
        NEED_READABLE | NEED_OPEN | NEED_COPY | (flags & O_NOFOLLOW ? NEED_NO_LINK : 0);
    struct verdict verdict =
        flags & ~COPY_FLAGS ? refuse(REASON_FLAGS)
                            : validate_path(dirfd, path, needs, &opening->name, &opening->file);
    /* Other flags may make a file, or be refused for themselves. */
    opening->is_missing = !verdict.file && !(flags & ~(COPY_FLAGS | O_DIRECTORY | O_RDWR)) &&
                          name_is_missing(dirfd, path);
    usec_t began = verdict.file ? 0 : now();
    if (verdict.reason == REASON_FIRST_LOOKUP && !opening->is_missing && look_for_copy(opening)) {
        verdict = validate_path(dirfd, path, needs, &opening->name, &opening->file);
        began = now();
    }
    /* A frozen file's entry is erased first, in case the process dies in the call. */
    if (flags & O_TRUNC && session.run->frozen.count)
        will_write_path(dirfd, path);
    if (flags & O_CREAT && (flags & (O_TRUNC | O_EXCL) || (flags & O_ACCMODE) == O_WRONLY))
        announce_entry(path); /* which leaves out SQLite's own opens */
    if (flags & O_CREAT)
        entry_change_begin(dirfd, path, false);
    opening->reason = verdict.reason;
    opening->began = began ? began : now();
    return verdict;
}

/* Why this descriptor must not be on a copy, or REASON_NONE if it may. */
static enum reason why_not_copy(int fd)
{
    if (fd < LOWEST_COPY)
        return REASON_LOW_DESCRIPTOR;
    if (fd >= FD_TABLE_SIZE)
        return REASON_HIGH_DESCRIPTOR;
    return is_vfork_child() ? REASON_CHILD : REASON_NONE;
}

static void describe_copy(int fd, handle_t name, struct file *file)
{
    struct description copy = {
        .kind = SLOT_COPY, .name = name, .file = file->id, .id = file->attrs.id};
    (void)fd_table_add(fd, &copy);
}

/* A thread that takes a POSIX lock marks the inode and then locks the fd table. So either it finds
 * the new slot, or the mark is seen here, before anything has been done that would take a close of
 * the original to undo. */
static enum reason install_copy(int fd, int copy, handle_t name, struct file *file)
{
    AUTO_RELEASE bool taken = session.maps_unseen && origin_lock();
    if (session.maps_unseen && !maps_note(file, fd, true))
        return REASON_BYPASSED;
    fd_table_enter();
    enum reason reason = why_not_hand_out(file);
    if (!reason && copy != fd && sys_replace_fd(fd, copy) < 0)
        reason = REASON_HIGH_DESCRIPTOR;
    if (!reason)
        describe_copy(fd, name, file);
    fd_table_leave();
    return reason;
}

/* Makes `fd` the program's descriptor on the copy, from `copy`, which may be `fd` itself. Returns
 * why not, or REASON_NONE. */
static enum reason hand_out(int fd, int copy, handle_t name, struct file *file)
{
    if (!fd_table_hold(fd, file))
        return file_is_dead(file) ? REASON_CHANGED : REASON_HIGH_DESCRIPTOR;
    enum reason reason = install_copy(fd, copy, name, file);
    /* Another thread may have written the file, and searched the fd table just too soon. */
    if (!reason && file_is_dead(file))
        (void)revert_to_origin(fd);
    else if (!reason)
        limit_copies_held(fd);
    return reason;
}

int opening_take_copy(struct opening *opening, struct file *file, int opened)
{
    int status = copy_accept(file, opened);
    if (status < 0) {
        opening->reason = status == -ESTALE ? REASON_CHANGED : REASON_HIGH_DESCRIPTOR;
        return status;
    }
    opening->reason = why_not_copy(opened);
    if (!opening->reason)
        opening->reason = hand_out(opened, opened, opening->name, file);
    if (opening->reason)
        return -EAGAIN;
    pending_fd_forget(opened);
    writer_closed(writer_remove(opened));
    fd_note_original(opened, file->attrs.id);
    COUNT(opens, 1);
    report_served("open", about_name(opening->name));
    if (!opening->is_announced)
        (void)post_event(
            &(struct event){.kind = EVENT_OPEN, .name = opening->name, .offset = file->attrs.size},
            false);
    return 0;
}

/* Enters the path in the shared index if need be. Returns its name, or 0 and sets the reason. */
static handle_t name_of(struct opening *opening)
{
    struct path full;
    if (opening->name)
        return opening->name;
    bool is_short = path_expand_file(opening->dirfd, opening->path, &full) == 0;
    opening->name = is_short ? name_add(session.shm, session.run, full.text) : 0;
    if (!opening->name)
        opening->reason = is_short ? REASON_INDEX_FULL : REASON_LONG_PATH;
    return opening->name;
}

/* Has the helper look at the name. For a file of some size it is worth waiting to learn whether the
 * cache holds it already, unless the cache has held none of the last few. */
static void announce_open(handle_t name, const struct attrs *attrs, uint32_t flags, bool must_wait)
{
    struct binding before = name_binding(session.shm, name);
    const struct file *file = file_load(session.shm, before.file, &(struct file){0});
    struct event event = {EVENT_OPEN, EVENT_MISS | flags, name, attrs->size, 0, 0};
    if (before.flags & NAME_IGNORED && !must_wait)
        return;
    session.run->hints.serving = true;
    bool will_be_rebound = !before.checked || (before.file && (!file || file_is_dead(file)));
    bool is_worth_waiting = attrs->size > SMALL_FILE &&
                            session.run->helper.absences < MOST_ABSENCES && !(flags & EVENT_UNSEEN);
    if (post_event(&event, true) && will_be_rebound && (must_wait || is_worth_waiting))
        await_binding(name, before, false);
}

/* The helper is asked about a device that the run does not know yet. */
static bool is_on_remote_storage(struct opening *opening, int fd, const struct attrs *attrs)
{
    char path[SHORT_PATH_MAX];
    if (device_kind_of(attrs) == DEVICE_UNKNOWN) {
        handle_t name = name_of(opening);
        if (name)
            announce_open(name, attrs, EVENT_UNSEEN, true);
    }
    switch (device_kind_of(attrs)) {
    case DEVICE_LOCAL:
        return false;
    case DEVICE_MIXED:
        return path_from_fd(fd, path) == 0 && run_forces(session.run, path);
    default:
        return true;
    }
}

/* A small file gains little, and may be a counter under a lock, which no late timestamp may hide.
 */
static bool may_only_be_read(const struct opening *opening, int fd, const struct attrs *attrs)
{
    return (opening->flags & (O_ACCMODE | O_TRUNC | O_APPEND)) == O_RDWR && fd >= LOWEST_COPY &&
           attrs->size > SMALL_FILE && attrs_at_rest(attrs) && !session.is_bypassed &&
           (!(run_device_traits(session.run, attrs->id.dev) & FS_LATE_TIMES) ||
            path_is_frozen(fd, ""));
}

static enum writing writing_of(const struct opening *opening, int fd, const struct attrs *attrs)
{
    if (!writes(opening->flags))
        return WRITING_NEVER;
    if (sqlite_has_opened(fd, opening->flags, attrs) ||
        lmdb_has_opened(fd, opening->dirfd, opening->path, opening->flags))
        return WRITING_NOT_YET;
    return may_only_be_read(opening, fd, attrs) ? WRITING_UNPROVEN : WRITING_MAYBE;
}

/* Whether this is one of the two files that SQLite keeps beside a WAL database that it has open. */
static bool is_of_wal_mode(const char *path)
{
    enum sqlite_side_file kind = sqlite_side_file_of(path, &(size_t){0});
    return (kind == SQLITE_WAL || kind == SQLITE_SHM) && sqlite_owns_side_file(path);
}

bool put_on_copy(int fd, handle_t name, struct file *file, int flags)
{
    AUTO_CLOSE int copy =
        why_not_hand_out(file) || why_not_copy(fd) ? -1 : copy_open(file, flags | O_CLOEXEC);
    return copy >= 0 && !hand_out(fd, copy, name, file);
}

/* Swaps a new descriptor on the original for one on the copy, if that is allowed. */
static void swap_for_copy(struct slot *slot, int fd, int flags)
{
    bool has_asked;
    struct file *file = validate_slot_anew(slot, fd, &has_asked, &(struct file){0});
    if (file && !(flags & ~COPY_FLAGS))
        (void)put_on_copy(fd, slot->name, file, flags);
}

/* Gives a descriptor on a regular file its slot, if it is remote and its reads can be served. */
static struct slot *track(struct opening *opening, int fd, const struct attrs *attrs)
{
    if ((opening->flags & O_ACCMODE) == O_WRONLY)
        return NULL;
    if (!served() || is_vfork_child()) {
        opening->reason = session.state == SESSION_UNSERVED ? REASON_OTHER_RIGHTS : REASON_CHILD;
        return NULL;
    }
    if (!is_on_remote_storage(opening, fd, attrs))
        return NULL;
    COUNT(opens, 1);
    run_note_device(session.run, attrs->id.dev);
    if (opening->flags & O_DIRECT) {
        opening->reason = REASON_DIRECT_IO;
        return NULL;
    }
    if (!(run_device_traits(session.run, attrs->id.dev) & FS_LAZY_SIZE))
        validate_seen(attrs);
    if (fd >= FD_TABLE_SIZE)
        opening->reason = REASON_HIGH_DESCRIPTOR;
    enum writing writing = writing_of(opening, fd, attrs);
    if (writing == WRITING_NOT_YET)
        opening->reason = REASON_DATABASE_OPEN;
    /* A database or a large file may stay open for long, and come to rest meanwhile. */
    bool is_changing = !run_may_cache(session.shm, session.run, attrs);
    handle_t name = !is_changing || writing == WRITING_NOT_YET || attrs->size > SMALL_FILE
                        ? name_of(opening)
                        : 0;
    enum reason refusal =
        name && !is_changing ? REASON_NONE : why_not_found(opening->reason, attrs);
    if (writing == WRITING_MAYBE && is_of_wal_mode(opening->path))
        refusal = REASON_LIVE_DATABASE; /* see report */
    return fd_table_add(fd, &(struct description){SLOT_ORIGINAL, writing, name, 0, attrs->id,
                                                  refusal, is_changing});
}

static void note_writer(const struct opening *opening, int fd, const struct attrs *attrs,
                        enum writing writing)
{
    (writing == WRITING_UNPROVEN ? writer_add_unproven : writer_add)(fd, attrs);
    frozen_will_write(fd, "", attrs->id);
    if (writing == WRITING_MAYBE)
        kill_by_name(opening->dirfd, opening->path);
    lmdb_note_lock_file(opening->dirfd, opening->path);
}

static void announce_original(struct opening *opening, const struct slot *slot,
                              const struct attrs *attrs)
{
    opening->will_draft = slot->writing == WRITING_NEVER && !opening->is_from_store &&
                          opening->reason == REASON_FIRST_LOOKUP && may_draft(attrs);
    announce_open(slot->name, attrs,
                  slot->writing == WRITING_MAYBE || slot->is_changing ? EVENT_UNSEEN
                  : opening->will_draft                               ? EVENT_WILL_DRAFT
                                                                      : 0,
                  false);
}

/* Takes in a descriptor on an original. Returns its slot, or NULL if it gets none. */
static struct slot *take_original(struct opening *opening, int fd, const struct attrs *attrs)
{
    if (opening->flags & O_PATH || !S_ISREG(attrs->mode) || device_kind_of(attrs) == DEVICE_LOCAL ||
        lmdb_has_reopened(opening->flags, attrs->id))
        return NULL;
    struct slot *slot = track(opening, fd, attrs);
    if (writes(opening->flags) && !(slot && slot->writing == WRITING_NOT_YET))
        note_writer(opening, fd, attrs, slot ? slot->writing : WRITING_MAYBE);
    else if (slot && slot->name && session.run->frozen.count)
        recall_frozen_name(slot->name, attrs);
    if (slot)
        sqlite_note_open(fd, opening->path, slot);
    if (!slot || !slot->name)
        return slot;
    if (!opening->is_announced)
        announce_original(opening, slot, attrs);
    resident_note_open(slot, attrs);
    if (opening->will_draft)
        drafting_begin(slot, fd, attrs);
    return slot;
}

/* Notes what the open may have told the job of the world outside. An open of a FIFO returns only
 * once another process has opened it too, while a file that the job overwrites tells it nothing. */
static void note_what_was_found(const struct opening *opening, int fd, const struct attrs *attrs)
{
    int flags = opening->flags;
    bool is_made = flags & O_CREAT && S_ISREG(attrs->mode) && !attrs->size;
    if (is_made)
        entry_change_end(opening->dirfd, opening->path, flags & O_EXCL, 0);
    if (is_made || (S_ISREG(attrs->mode) && (flags & O_TRUNC || !attrs->nlink) && writes(flags)))
        note_own_file(fd, attrs);
    else if (S_ISFIFO(attrs->mode))
        note_external_input();
    else if (((flags & O_ACCMODE) != O_WRONLY || !(flags & O_CREAT)) &&
             !is_of_wal_mode(opening->path))
        observe_name(opening->dirfd, opening->path, attrs);
    bypass_note_open(opening->path, flags);
}

static void opening_failed(const struct opening *opening, int status)
{
    if (opening->path && status != -EFAULT)
        report_failed_lookup("open", opening->dirfd, opening->path, status,
                             storage_wait(opening->began, 0));
    observe_lookup(opening->dirfd, opening->path, status);
}

static void report_real_open(const struct opening *opening, const struct slot *slot,
                             const struct attrs *attrs, usec_t waited)
{
    struct subject subject = {opening->name, opening->dirfd, opening->path};
    enum reason reason = why_not_found(opening->reason, attrs);
    if (S_ISFIFO(attrs->mode) || S_ISCHR(attrs->mode)) /* those wait for a peer, not for storage */
        return;
    if (sqlite_is_wal_file(slot))
        reason = REASON_DATABASE_OPEN;
    if (opening->is_from_store)
        report("open", ACTION_REUSE, reason, subject, 0);
    else if (slot || (reason == REASON_WRITTEN && device_kind_of(attrs) == DEVICE_REMOTE))
        report("open", ACTION_ORIGIN, reason, subject, waited);
    else
        report_lookup("open", reason, subject, attrs, waited);
}

void opening_end(struct opening *opening, int fd)
{
    if (fd < 0) {
        opening_failed(opening, fd);
        return;
    }
    struct attrs attrs;
    usec_t waited = storage_wait(opening->began, 0);
    fd_forget(fd);
    writer_closed(writer_remove(fd));
    if (attrs_of_fd(fd, &attrs) < 0)
        return;
    if (S_ISDIR(attrs.mode))
        listing_note_open(fd);
    else
        fd_note_original(fd, attrs.id);
    if (opening->flags & O_CREAT && (!attrs.size || !attrs_are_old(&attrs)))
        may_have_made(fd, &attrs);
    if (opening->path && !(opening->flags & O_PATH))
        loaded_disguise_maps(opening->path, fd);
    note_what_was_found(opening, fd, &attrs);
    if (writes(opening->flags))
        output_opened(fd, &attrs);
    struct slot *slot = take_original(opening, fd, &attrs);
    if (device_kind_of(&attrs) != DEVICE_LOCAL)
        report_real_open(opening, slot, &attrs, waited);
    if (slot && slot->name) {
        slot->is_from_store = opening->is_from_store;
        reopen_note_open(slot, opening->flags, &attrs);
        swap_for_copy(slot, fd, opening->flags);
    }
}

/* O_DIRECT stands for "leave this descriptor alone", so only its writing is noted. */
void note_opened(int dirfd, const char *path, int flags, int fd)
{
    if (!attached())
        return;
    struct opening opening = opening_undecided(dirfd, path, flags | O_DIRECT);
    opening_end(&opening, fd);
}

void opening_inherit(int fd, FILE *stream)
{
    char path[SHORT_PATH_MAX];
    struct attrs attrs;
    if (attrs_of_fd(fd, &attrs) < 0 || !S_ISREG(attrs.mode))
        return;
    if (!attrs.size && !attrs_are_old(&attrs)) /* posix_spawn opens files past the wrappers */
        may_have_made(fd, &attrs);
    struct file held; /* a copy that its last holder could not revert */
    if (fd < FD_TABLE_SIZE && copy_identify(fd, &attrs, &held) && fd_table_hold(fd, &held)) {
        describe_copy(fd, 0, &held);
    } else if (device_kind_of(&attrs) != DEVICE_LOCAL) {
        struct opening opening =
            opening_undecided(AT_FDCWD, path, (int)SYS(SYS_fcntl, fd, F_GETFL));
        if ((run_may_cache(session.shm, session.run, &attrs) || attrs.size > SMALL_FILE) &&
            (opening.flags & O_ACCMODE) != O_WRONLY && path_from_fd(fd, path) == 0)
            (void)take_original(&opening, fd, &attrs);
        else if (writes(opening.flags))
            writer_add(fd, &attrs);
    }
    if (stream)
        opening_attach_stream(fd, stream, false);
}

void opening_attach_stream(int fd, FILE *stream, bool maps)
{
    struct slot *slot = slot_of(fd);
    if (!slot)
        return;
    if (slot_is_unwritten(slot))
        will_write_slot(slot);
    if (maps || stream->_flags2 & STREAM_MAY_MAP) {
        (void)revert_for(fd, REASON_FLAGS);
        return;
    }
    fd_table_enter();
    slot->stream_thread = pthread_self();
    slot->stream = stream;
    fd_table_leave();
    if (slot->kind == SLOT_ORIGINAL)
        announce_stream(fd);
}

void fd_forget(int fd)
{
    struct slot *slot = slot_of(fd);
    note_closing(fd);
    output_closing(fd);
    pending_fd_forget(fd);
    epoll_forget(fd);
    if (!slot || is_vfork_child())
        return;
    fd_table_enter();
    struct event event = {.kind = EVENT_CLOSE,
                          .flags = slot->residence == RESIDENCE_SEEN ? EVENT_RESIDENT : 0U,
                          .name = slot->name,
                          .offset = slot->bytes_read};
    struct inode_id id = slot_inode(slot);
    bool missed = atomic_exchange(&slot->kind, SLOT_EMPTY) == SLOT_ORIGINAL;
    fd_table_leave();
    sqlite_closed(id);
    observe_close(event.name);
    (void)post_event(&event, missed);
}
