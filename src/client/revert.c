#include "client/revert.h"

#include "client/copies.h"
#include "client/maps.h"
#include "client/original.h"
#include "client/pending_fds.h"
#include "client/report.h"
#include "client/validate.h"
#include "shm/marks.h"
#include "sys/cleanup.h"

#include <errno.h>
#include <unistd.h>

enum {
    MOST_HELD = 32,          /* descriptors on copies for each thread; see limit_copies_held */
    STREAM_TIMEOUT = SECOND, /* for another thread to unlock a stream */
    RETRY_DELAY = SECOND,    /* after a search for an original has failed */
};

enum reason revert_reason(const struct file *file)
{
    struct inode_id id = file->attrs.id;
    if (mark_is_set(session.shm, id, MARK_WRITTEN))
        return REASON_WRITTEN;
    if (file_is_dead(file))
        return file_flags(file) & FILE_EVICTED ? REASON_CACHE_FULL : REASON_CHANGED;
    if (mark_is_set(session.shm, id, MARK_LOCKED) || mark_is_set(session.shm, id, MARK_FLOCKED))
        return REASON_LOCKED;
    return session.is_bypassed ? REASON_BYPASSED : REASON_NEEDS_ORIGINAL;
}

static int open_despite_limit(const struct slot *slot, const struct file *file, int flags)
{
    struct rlimit limit;
    int fd = original_open_held(slot, file, flags);
    if (fd == -EMFILE && fd_limit_lift(&limit) == 0) {
        fd = original_open_held(slot, file, flags);
        fd_limit_restore(&limit);
    }
    return fd;
}

static bool in_group(int fd, uint32_t group)
{
    return fd_table[fd].kind == SLOT_COPY && fd_table[fd].group == group;
}

static FILE *stream_in_group(int fd, uint32_t group)
{
    return fd_table[fd].kind != SLOT_EMPTY && fd_table[fd].group == group ? fd_table[fd].stream
                                                                          : NULL;
}

static void unlock_streams(uint32_t group, int end)
{
    for (int fd = 0; fd < end; fd++) {
        FILE *stream = stream_in_group(fd, group);
        if (stream)
            funlockfile(stream);
    }
}

/* stdio reads without passing a wrapper, but it holds the stream's lock while it does. Returns
 * whether all streams of the group could be locked. If not, none is. */
static bool lock_streams(uint32_t group, int end)
{
    for (int fd = 0; fd < end; fd++) {
        FILE *stream = stream_in_group(fd, group);
        if (stream && ftrylockfile(stream) != 0) {
            unlock_streams(group, fd);
            return false;
        }
    }
    return true;
}

/* A revert of one group of descriptors. */
struct swap {
    const struct file *file;
    uint32_t group;
    int original;
    enum reason reason;
    bool is_vfork_child;
};

/* Nothing more is served through a descriptor on a directory, so that needs no slot. */
static enum slot_kind kind_after_revert(const struct file *file)
{
    return S_ISDIR(file->attrs.mode) ? SLOT_EMPTY : SLOT_ORIGINAL;
}

static void swap_one(const struct swap *swap, int fd)
{
    if (!copy_has_left(swap->file, fd) && sys_replace_fd(fd, swap->original) < 0)
        return;
    if (swap->is_vfork_child)
        return;
    fd_table[fd].refusal = swap->reason;
    fd_table[fd].kind = kind_after_revert(swap->file);
    if (fd_table[fd].stream)
        announce_stream(fd);
}

/* Returns false if another thread holds a stream's lock. After _Fork or a raw clone, which leave
 * stdio's locks as they are, the holder may be a thread that exists only in the parent. */
static bool try_swap(const struct swap *swap, int fd)
{
    uint64_t signals = fd_table_lock();
    int end = fd_table_end;
    bool has_streams = lock_streams(swap->group, end);
    bool is_ready = has_streams || fd_table_is_unshared();
    if (is_ready && in_group(fd, swap->group)) {
        (void)SYS(SYS_lseek, swap->original, SYS(SYS_lseek, fd, 0, SEEK_CUR), SEEK_SET);
        for (int member = 0; member < end; member++)
            if (in_group(member, swap->group))
                swap_one(swap, member);
    }
    if (has_streams)
        unlock_streams(swap->group, end);
    fd_table_unlock(signals);
    return is_ready;
}

static bool has_duplicates(int fd)
{
    for (int other = 0; other < fd_table_end; other++)
        if (other != fd && in_group(other, fd_table[fd].group))
            return true;
    return false;
}

/* For a process with no descriptor to spare: closes `fd` first, so that the open of the original
 * gets its number, which is the only free one. That is safe only if no other thread can take it. */
__attribute__((noinline)) static int revert_in_place(struct slot *slot, int fd, int flags,
                                                     enum reason reason)
{
    const struct file *file = slot_held_file(slot, &(struct file){0});
    char path[SHORT_PATH_MAX];
    if (!is_only_thread() || is_vfork_child() || !fd_is_below_limit(fd) || has_duplicates(fd))
        return -EMFILE;
    uint64_t signals = fd_table_lock();
    long offset = SYS(SYS_lseek, fd, 0, SEEK_CUR);
    flags |= SYS(SYS_fcntl, fd, F_GETFD) ? O_CLOEXEC : 0;
    sys_close(fd);
    int status = original_open_held(slot, file, flags);
    if (status < 0) {
        copy_path(file, path);
        (void)sys_open(path, flags);
    } else {
        slot->refusal = reason;
        slot->kind = kind_after_revert(file);
    }
    (void)SYS(SYS_lseek, fd, offset, SEEK_SET);
    fd_table_unlock(signals);
    return status < 0 ? status : 0;
}

static int replace_copy(struct slot *slot, int fd, struct swap *swap)
{
    int flags = (int)SYS(SYS_fcntl, fd, F_GETFL);
    if (flags >= 0 && S_ISDIR(swap->file->attrs.mode))
        flags |= O_DIRECTORY | O_NONBLOCK; /* as opendir has them */
    AUTO_CLOSE int original =
        flags < 0 ? flags : open_despite_limit(slot, swap->file, flags | O_CLOEXEC);
    if (original == -EMFILE)
        return revert_in_place(slot, fd, flags, swap->reason);
    if (original < 0)
        return original;
    swap->original = original;
    for (usec_t deadline = now() + STREAM_TIMEOUT; !try_swap(swap, fd); sleep_briefly())
        if (now() > deadline)
            return -EBUSY;
    return 0;
}

int revert_for(int fd, enum reason reason)
{
    struct slot *slot = slot_of(fd);
    if (slot)
        slot->reopen_stamp = 0;
    if (!slot || slot->kind != SLOT_COPY)
        return pending_fd_revert(fd);
    AUTO_RELEASE bool taken = origin_lock();
    uint32_t group = slot->group;
    if (slot->kind != SLOT_COPY) /* another thread has reverted it meanwhile */
        return 0;
    const struct file *file = slot_held_file(slot, &(struct file){0});
    if (!in_group(fd, group)) /* another thread has closed it, and may be holding another file */
        return 0;
    if (copy_has_left(file, fd)) {
        if (slot->group == group)
            fd_table_remove(slot);
        return 0;
    }
    usec_t began = now();
    struct swap swap = {file, group, -1, reason ? reason : revert_reason(file), is_vfork_child()};
    int status = replace_copy(slot, fd, &swap);
    report("revert", status == 0 ? ACTION_REVERT : ACTION_REFUSE, swap.reason,
           (struct subject){file->path, fd, NULL}, now() - began);
    return status;
}

void revert_inode(struct inode_id id)
{
    for (int fd = 0; fd < fd_table_end; fd++)
        if (fd_table[fd].kind == SLOT_COPY && same_inode(slot_inode(&fd_table[fd]), id))
            (void)revert_to_origin(fd);
}

/* The table is locked, or another thread might move a descriptor to where the search has been. */
static int find_copy_of(struct inode_id id)
{
    uint64_t signals = fd_table_lock();
    int fd = fd_table_end - 1;
    while (fd >= 0 &&
           (fd_table[fd].kind != SLOT_COPY || !same_inode(slot_inode(&fd_table[fd]), id)))
        fd--;
    fd_table_unlock(signals);
    return fd;
}

void revert_permanently(struct inode_id id)
{
    AUTO_RELEASE bool taken = origin_lock();
    revert_inode(id);
    for (int fd; (fd = find_copy_of(id)) >= 0 && revert_to_origin(fd) == 0 && !is_vfork_child();)
        continue;
    maps_revert(id);
}

static bool is_in_scope(int fd, enum revert_scope scope)
{
    if (scope == REVERT_INHERITABLE)
        return SYS(SYS_fcntl, fd, F_GETFD) == 0;
    return scope == REVERT_ALL || !fd_table[fd].stream ||
           fd_table[fd].stream_thread == pthread_self();
}

void revert_all(enum revert_scope scope, enum reason reason)
{
    for (int fd = 0; fd < fd_table_end; fd++)
        if (fd_table[fd].kind == SLOT_COPY && is_in_scope(fd, scope))
            (void)revert_for(fd, reason);
}

/* Streams do not count, since most of their reads can be served only on a copy. */
void limit_copies_held(int fd)
{
    static _Thread_local struct {
        int fd;
        uint32_t group;
    } held[MOST_HELD];
    static _Thread_local unsigned oldest;
    unsigned place = 0;
    while (place < MOST_HELD && held[place].fd != fd &&
           in_group(held[place].fd, held[place].group) && !fd_table[held[place].fd].stream)
        place++;
    if (place == MOST_HELD) {
        place = oldest++ % MOST_HELD;
        (void)revert_to_origin(held[place].fd);
    }
    held[place].fd = fd;
    held[place].group = fd_table[fd].group;
}

void revert_if_named(const char *path)
{
    if ((fd_table_end > 0 || writes_back()) && path_names_descriptor(path)) {
        revert_all(REVERT_ALL, REASON_NEEDS_ORIGINAL);
        (void)pending_fds_revert_all();
    }
}

/* The original cannot be opened, but its attributes may still show that it has been written. */
static void note_original_lost(struct slot *slot, const struct file *file)
{
    struct attrs seen;
    if (original_attrs(slot, &seen) == 0 && !attrs_same_bytes(&seen, &file->attrs)) {
        files_kill_written(session.shm, seen.id);
        slot->is_outdated = true;
    }
    slot->retry_after = now() + RETRY_DELAY;
}

static int keep_copy_current(struct slot *slot, int fd)
{
    struct file file;
    if (now() >= slot->retry_after) {
        int status = validate_slot(slot, fd, &file) ? 0 : revert_to_origin(fd);
        slot->lacks_spare_fd = status == -EMFILE;
        if (status != -ENOENT)
            return status == -EBUSY ? 0 : status;
        note_original_lost(slot, slot_held_file(slot, &file));
    }
    /* A record that was forgotten no longer says whether the file was written, but the mark does.
     */
    uint32_t flags = file_flags(slot_held_file(slot, &file));
    if (flags & FILE_WRITTEN ||
        (flags & FILE_EVICTED && mark_may_be_set(session.shm, file.attrs.id, NULL, MARK_WRITTEN)))
        slot->is_outdated = true;
    /* That is the error which NFS gives for a file that another client has removed. */
    return slot->is_outdated ? -ESTALE : 0;
}

int keep_current(struct slot *slot, int fd)
{
    int status = slot->kind == SLOT_COPY ? keep_copy_current(slot, fd) : 0;
    if (slot->kind == SLOT_ORIGINAL && maps_exist() && !validate_slot(slot, fd, &(struct file){0}))
        maps_catch_up(fd, slot_inode(slot));
    return status;
}

int keep_stream_current(struct slot *slot, FILE *stream)
{
    int status = keep_current(slot, stream->_fileno);
    if (status < 0) {
        stream->_flags |= _IO_ERR_SEEN;
        errno = -status;
    }
    return status;
}

bool stream_recover(FILE *stream)
{
    int fd = stream->_fileno;
    const struct slot *slot = slot_of(fd);
    if (!slot || slot->kind != SLOT_COPY)
        return false;
    bool failed = ferror(stream)
                      ? copy_failed(-errno)
                      : feof(stream) && !copy_is_at(slot_held_file(slot, &(struct file){0}), fd);
    if (!failed || revert_for(fd, REASON_CACHE_FAILED) < 0)
        return false;
    clearerr(stream);
    return true;
}
