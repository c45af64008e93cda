#include "client/open.h"

#include "client/blocks.h"
#include "client/bypass.h"
#include "client/changes.h"
#include "client/copies.h"
#include "client/external.h"
#include "client/frozen.h"
#include "client/maps.h"
#include "client/observations.h"
#include "client/output.h"
#include "client/revert.h"
#include "client/sqlite.h"
#include "client/validate.h"
#include "shm/runs.h"
#include "sys/raw.h"

#include <errno.h>
#include <unistd.h>

/* What the kernel adds to every descriptor's flags; glibc's O_LARGEFILE is 0 on 64 bits. */
#if defined(__aarch64__)
enum { KERNEL_LARGEFILE = 0400000 };
#else
enum { KERNEL_LARGEFILE = 0100000 };
#endif

enum {
    COPY_FLAGS = O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW | KERNEL_LARGEFILE,
    MOST_ABSENCES = 2,
    STREAM_MAY_MAP = 1,              /* _IO_FLAGS2_MMAP, which outlasts a freopen */
    LOWEST_COPY = STDERR_FILENO + 1, /* libc and /dev/stdin reach the standard three unseen */
};

static bool writes(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
}

struct file *opening_begin(struct opening *opening, int dirfd, const char *path, int flags)
{
    *opening = (struct opening){.dirfd = dirfd, .path = path, .flags = flags};
    revert_if_named(path);
    drop_negative_dentry(dirfd, path);
    struct file *file = NULL;
    if (!(flags & ~COPY_FLAGS)) {
        unsigned needs = NEED_READABLE | NEED_COPY | (flags & O_NOFOLLOW ? NEED_NO_LINK : 0);
        file = validate_path(dirfd, path, needs, &opening->name);
    }
    if (flags & O_TRUNC && session.run->frozen.count) /* it may not live to return from the call */
        will_write_path(dirfd, path);
    if (flags & O_CREAT)
        entry_change_begin(dirfd, path, false);
    opening->began = now();
    return file;
}

static bool may_be_copy(int fd)
{
    return fd >= LOWEST_COPY && fd < FD_TABLE_SIZE && !is_vfork_child();
}

static void describe_copy(int fd, uint32_t name, struct file *file)
{
    (void)fd_table_add(fd, &(struct description){SLOT_COPY, WRITING_NEVER, name,
                                                 file_id(session.shm, file), file->attrs.id});
}

/* Makes `fd` the program's descriptor on the copy, from `copy`, which may be `fd` itself. A thread
 * that takes a POSIX lock marks the inode and then locks the table. So it finds the slot, or else
 * the mark is seen here, before anything has been done that would take a close of the original to
 * undo. */
static bool hand_out(int fd, int copy, uint32_t name, struct file *file)
{
    if (session.maps_unseen)
        maps_note(file);
    fd_table_enter();
    bool is_given =
        may_hand_out(file) &&
        (copy == fd || SYS(SYS_dup3, copy, fd, SYS(SYS_fcntl, fd, F_GETFD) ? O_CLOEXEC : 0) >= 0);
    if (is_given)
        describe_copy(fd, name, file);
    fd_table_leave();
    /* Another thread may have written it, and looked through the table just too soon. */
    if (is_given && file->dead)
        (void)revert_to_origin(fd);
    else if (is_given)
        limit_copies_held(fd);
    return is_given;
}

bool opening_take_copy(const struct opening *opening, struct file *file, int fd)
{
    if (!may_be_copy(fd) || !hand_out(fd, fd, opening->name, file))
        return false;
    COUNT(opens, 1);
    (void)post_event(
        &(struct event){.kind = EVENT_OPEN, .name = opening->name, .offset = file->attrs.size},
        false);
    return true;
}

static uint32_t name_of(const struct opening *opening)
{
    struct path full;
    if (opening->name)
        return opening->name;
    if (!path_absolute(opening->dirfd, opening->path, &full))
        return 0;
    return name_add(session.shm, session.run, full.text);
}

/* Has the helper look at the name. For a file of some size it is worth waiting to hear whether the
 * cache holds it already, unless it has held none of the last few. */
static void introduce(uint32_t name, const struct attrs *attrs, uint32_t flags, bool must_hear)
{
    struct binding before = name_binding(session.shm, name);
    const struct file *file = file_at(session.shm, before.file);
    struct event event = {EVENT_OPEN, EVENT_MISS | flags, name, attrs->size, 0, 0};
    if (before.flags & NAME_IGNORED && !must_hear)
        return;
    session.run->serving = true;
    bool news_likely = !before.checked || (file && file->dead);
    if (post_event(&event, true) && news_likely &&
        (must_hear || (attrs->size > SMALL_FILE && session.run->absences < MOST_ABSENCES &&
                       !(flags & EVENT_UNSEEN))))
        await_binding(name, before);
}

static bool on_remote_storage(const struct opening *opening, int fd, const struct attrs *attrs)
{
    char path[SHORT_PATH_MAX];
    if (run_device_kind(session.run, attrs->id.dev) == DEVICE_UNKNOWN) {
        uint32_t name = name_of(opening);
        if (name)
            introduce(name, attrs, EVENT_UNSEEN, true);
    }
    switch (run_device_kind(session.run, attrs->id.dev)) {
    case DEVICE_LOCAL:
        return false;
    case DEVICE_MIXED:
        return path_of_fd(fd, path) && run_forces(session.run, path);
    default:
        return true;
    }
}

/* SQLite opens its files for writing even to read them, and writes only by calls that we see. */
static enum writing writing_of(int flags, int fd, const struct attrs *attrs)
{
    if (!writes(flags))
        return WRITING_NEVER;
    bool like_sqlite =
        (flags & (O_ACCMODE | O_TRUNC | O_APPEND | O_CLOEXEC)) == (O_RDWR | O_CLOEXEC);
    return like_sqlite && fd < FD_TABLE_SIZE && attrs->size > 0 && is_database(fd, attrs)
               ? WRITING_NOT_YET
               : WRITING_MAYBE;
}

static void trade_for_copy(struct slot *slot, int fd, int flags)
{
    bool has_asked;
    struct file *file = validate_slot_anew(slot, fd, &has_asked);
    if (!file || flags & ~COPY_FLAGS || !may_hand_out(file) || !may_be_copy(fd))
        return;
    int copy = copy_open(file, flags | O_CLOEXEC);
    if (copy < 0)
        return;
    (void)hand_out(fd, copy, slot->name, file);
    sys_close(copy);
}

static struct slot *track(const struct opening *opening, int fd, const struct attrs *attrs)
{
    if ((opening->flags & O_ACCMODE) == O_WRONLY || !served() || is_vfork_child() ||
        !on_remote_storage(opening, fd, attrs))
        return NULL;
    COUNT(opens, 1);
    run_note_device(session.run, attrs->id.dev);
    if (opening->flags & O_DIRECT)
        return NULL;
    COUNT(waited, now() - opening->began);
    if (!(run_device_traits(session.run, attrs->id.dev) & FS_LAZY_SIZE))
        validate_seen(attrs);
    enum writing writing = writing_of(opening->flags, fd, attrs);
    struct description description = {
        .kind = SLOT_ORIGINAL,
        .writing = writing,
        /* A database stays open for long, and may come to rest meanwhile. */
        .name = run_may_cache(session.shm, session.run, attrs) || writing == WRITING_NOT_YET
                    ? name_of(opening)
                    : 0,
        .id = attrs->id,
    };
    return fd_table_add(fd, &description);
}

static struct slot *take_original(const struct opening *opening, int fd, const struct attrs *attrs)
{
    if (opening->flags & O_PATH || !S_ISREG(attrs->mode) ||
        run_device_kind(session.run, attrs->id.dev) == DEVICE_LOCAL)
        return NULL;
    struct slot *slot = track(opening, fd, attrs);
    if (writes(opening->flags) && !(slot && slot->writing == WRITING_NOT_YET)) {
        will_write(attrs->id);
        frozen_will_write(fd, "", attrs->id);
        note_shared_memory_file(opening->dirfd, opening->path);
    } else if (slot && slot->name) {
        (void)recall_frozen(name_path(session.shm, slot->name), attrs);
    }
    if (slot && slot->name)
        introduce(slot->name, attrs, slot->writing == WRITING_MAYBE ? EVENT_UNSEEN : 0, false);
    return slot;
}

/* An open of a FIFO returns once another process has opened it too. A file that the job overwrites
 * tells it nothing. */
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
    else if ((flags & O_ACCMODE) != O_WRONLY || !(flags & O_CREAT))
        saw_name(opening->dirfd, opening->path, attrs);
    bypass_note_open(opening->path, flags);
}

void opening_failed(const struct opening *opening)
{
    saw_result(opening->dirfd, opening->path, errno);
}

void opening_end(const struct opening *opening, int fd)
{
    struct attrs attrs;
    closing(fd);
    if (attrs_of_fd(fd, &attrs) < 0)
        return;
    note_what_was_found(opening, fd, &attrs);
    if (writes(opening->flags))
        output_opened(fd, &attrs);
    struct slot *slot = take_original(opening, fd, &attrs);
    if (slot && slot->name)
        trade_for_copy(slot, fd, opening->flags);
}

void opening_inherit(int fd, FILE *stream)
{
    char path[SHORT_PATH_MAX];
    struct attrs attrs;
    if (attrs_of_fd(fd, &attrs) < 0 || !S_ISREG(attrs.mode))
        return;
    struct file *stranded = copy_identify(fd, &attrs); /* its last holder found no way back */
    if (stranded) {
        describe_copy(fd, 0, stranded);
    } else if (run_device_kind(session.run, attrs.id.dev) != DEVICE_LOCAL) {
        struct opening opening = {AT_FDCWD, path, (int)SYS(SYS_fcntl, fd, F_GETFL), 0, now()};
        if (run_may_cache(session.shm, session.run, &attrs) &&
            (opening.flags & O_ACCMODE) != O_WRONLY && path_of_fd(fd, path))
            (void)take_original(&opening, fd, &attrs);
        else if (writes(opening.flags))
            will_write(attrs.id);
    }
    if (stream)
        opening_attach_stream(fd, stream, false);
}

void opening_attach_stream(int fd, FILE *stream, bool maps)
{
    struct slot *slot = slot_of(fd);
    if (!slot)
        return;
    if (slot->writing == WRITING_NOT_YET)
        will_write_slot(slot);
    if (maps || stream->_flags2 & STREAM_MAY_MAP) {
        (void)revert_to_origin(fd);
        return;
    }
    fd_table_enter();
    slot->stream_start = (uint64_t)SYS(SYS_lseek, fd, 0, SEEK_CUR);
    slot->stream_thread = pthread_self();
    slot->stream = stream;
    fd_table_leave();
    if (slot->kind == SLOT_ORIGINAL)
        (void)post_event(
            &(struct event){EVENT_STREAM, 0, slot->name, (uint64_t)session.pid, (uint32_t)fd, 0},
            false);
}

void closing(int fd)
{
    struct slot *slot = slot_of(fd);
    note_closing(fd);
    output_closing(fd);
    if (!slot || is_vfork_child())
        return;
    fd_table_enter();
    if (slot->stream && !slot->bytes_read) { /* read by lines or characters, if at all */
        long end = SYS(SYS_lseek, fd, 0, SEEK_CUR);
        if (end > (long)slot->stream_start)
            blocks_count(slot, (uint64_t)end - slot->stream_start, slot->kind == SLOT_COPY);
    }
    struct event event = {.kind = EVENT_CLOSE, .name = slot->name, .offset = slot->bytes_read};
    struct inode_id id = slot_inode(slot);
    bool missed = atomic_exchange(&slot->kind, SLOT_EMPTY) == SLOT_ORIGINAL;
    fd_table_leave();
    sqlite_closed(id);
    (void)post_event(&event, missed);
}
