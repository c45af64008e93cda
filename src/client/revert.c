#include "client/revert.h"

#include "client/copies.h"
#include "client/fd_limit.h"
#include "client/maps.h"
#include "client/validate.h"
#include "shm/moves.h"
#include "sys/raw.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { MOVE_DEPTH = 4, SAMPLE = 512, MOST_HELD = 32, STREAM_PATIENCE = SECOND, RETRY = SECOND };

/* sshfs gives a file a new inode number once the kernel has forgotten it. Most servers give a
 * removed file's number to the next that is made, which only a birth time shows. */
static bool may_be_same(const struct attrs *found, const struct attrs *was)
{
    if (!same_inode(found->id, was->id))
        return attrs_same_content(found, was);
    return !(found->mask & was->mask & STATX_BIRTH_FIELD) || same_stamp(found->btime, was->btime);
}

static int open_if_same(const struct file *file, const char *path, int flags)
{
    struct attrs attrs;
    /* Look first: opening and closing some other file could block, or drop its locks. */
    int status = attrs_get(AT_FDCWD, path, STATX_CACHED, &attrs);
    int fd = -1;
    for (int look = 0; status == 0; look++) {
        if (!may_be_same(&attrs, &file->attrs))
            status = -ENOENT;
        else if (look > 0)
            return fd;
        else
            status = (fd = sys_open(path, flags)) < 0 ? fd : attrs_of_fd(fd, &attrs);
    }
    if (fd >= 0)
        sys_close(fd);
    return status == -ENOTDIR || status == -EACCES || status == -ELOOP ? -ENOENT : status;
}

// NOLINTNEXTLINE(misc-no-recursion): to MOVE_DEPTH at most
static int open_moved(const struct file *file, const char *path, uint32_t move, int flags,
                      int depth)
{
    char moved[SHORT_PATH_MAX];
    int fd = -ENOENT;
    for (; fd == -ENOENT && depth < MOVE_DEPTH && move != session.shm->moves_made; move++) {
        if (!move_apply(session.shm, move, path, moved))
            continue;
        fd = open_if_same(file, moved, flags);
        if (fd == -ENOENT)
            fd = open_moved(file, moved, move + 1, flags, depth + 1);
    }
    return fd;
}

static bool agree_at(int fd, int copy, uint64_t offset, size_t size)
{
    char found[SAMPLE] = {0}, expected[SAMPLE] = {0};
    return SYS(SYS_pread64, fd, found, size, offset) == (long)size &&
           SYS(SYS_pread64, copy, expected, size, offset) == (long)size &&
           memcmp(found, expected, size) == 0;
}

/* Whether `fd` is on the file as it was, or as it is after appends. */
static bool continues(const struct file *file, int fd)
{
    struct attrs attrs;
    char path[SHORT_PATH_MAX];
    if (attrs_of_fd(fd, &attrs) < 0)
        return false;
    if (attrs.size <= file->attrs.size)
        return attrs_same_bytes(&attrs, &file->attrs);
    copy_path(file, path);
    int copy = sys_open(path, O_RDONLY | O_CLOEXEC);
    if (copy < 0)
        return false;
    size_t size = min_u64(file->attrs.size, SAMPLE);
    bool agree = agree_at(fd, copy, 0, size) && agree_at(fd, copy, file->attrs.size - size, size);
    sys_close(copy);
    return agree;
}

/* Under a name that nobody is known to have given it, an inode number proves too little. */
static int open_if_continued(const struct file *file, const char *path, int flags)
{
    int fd = open_if_same(file, path, flags);
    if (fd < 0 || continues(file, fd))
        return fd;
    sys_close(fd);
    return -ENOENT;
}

/* Looks for the inode under another name in its directory, where a rotated log is. */
static int open_renamed(const struct file *file, const char *old, int flags)
{
    char path[SHORT_PATH_MAX];
    _Alignas(struct dirent64) char entries[1024] = {0};
    size_t length = (size_t)(strrchr(old, '/') + 1 - old);
    memcpy(path, old, length);
    path[length] = '\0';
    int dir = sys_open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int fd = -ENOENT;
    for (long got;
         fd == -ENOENT && (got = SYS(SYS_getdents64, dir, entries, sizeof entries)) > 0;) {
        for (long at = 0; fd == -ENOENT && at < got;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            const char *name = entries + at + offsetof(struct dirent64, d_name);
            at += entry->d_reclen;
            if (entry->d_ino == file->attrs.id.ino && length + strlen(name) < sizeof path) {
                memcpy(path + length, name, strlen(name) + 1);
                fd = open_if_continued(file, path, flags);
            }
        }
    }
    if (dir >= 0)
        sys_close(dir);
    return fd;
}

int original_open(const struct file *file, uint32_t name, uint32_t first_move, int flags)
{
    const char *path = shm_text(session.shm, file->path);
    uint64_t began = now();
    int fd = name ? open_if_same(file, name_path(session.shm, name), flags) : -ENOENT;
    if (fd == -ENOENT)
        fd = open_if_same(file, path, flags);
    uint32_t last = session.shm->moves_made;
    if (fd == -ENOENT)
        fd = open_moved(file, path, last - (uint32_t)min_u64(last - first_move, SHM_MOVES), flags,
                        0);
    if (fd == -ENOENT)
        fd = open_renamed(file, path, flags);
    COUNT(waited, now() - began);
    return fd;
}

static int open_despite_limit(const struct slot *slot, const struct file *file, int flags)
{
    struct rlimit limit;
    int fd = original_open(file, slot->name, slot->first_move, flags);
    if (fd == -EMFILE && limit_lift(&limit)) {
        fd = original_open(file, slot->name, slot->first_move, flags);
        limit_restore(&limit);
    }
    return fd;
}

static bool in_group(int fd, uint32_t group)
{
    return fd_table[fd].kind == SLOT_COPY && fd_table[fd].group == group;
}

static void unlock_streams(uint32_t group, int end)
{
    for (int fd = 0; fd < end; fd++)
        if (fd_table[fd].kind != SLOT_EMPTY && fd_table[fd].group == group && fd_table[fd].stream)
            funlockfile(fd_table[fd].stream);
}

/* stdio reads unseen, but under the stream's lock. */
static bool lock_streams(uint32_t group, int end)
{
    for (int fd = 0; fd < end; fd++) {
        if (fd_table[fd].kind != SLOT_EMPTY && fd_table[fd].group == group && fd_table[fd].stream &&
            ftrylockfile(fd_table[fd].stream) != 0) {
            unlock_streams(group, fd);
            return false;
        }
    }
    return true;
}

static void swap_one(int fd, int original, const struct file *file, bool guest)
{
    if (!copy_has_left(file, fd)) {
        bool cloexec = SYS(SYS_fcntl, fd, F_GETFD) & FD_CLOEXEC;
        if (SYS(SYS_dup3, original, fd, cloexec ? O_CLOEXEC : 0) < 0)
            return;
    }
    if (guest)
        return;
    fd_table[fd].kind = SLOT_ORIGINAL;
    if (fd_table[fd].stream && !fd_table[fd].bytes_read) { /* read by lines or characters so far */
        uint64_t offset = (uint64_t)SYS(SYS_lseek, fd, 0, SEEK_CUR);
        COUNT(cached_bytes, offset - min_u64(offset, fd_table[fd].stream_start));
        fd_table[fd].stream_start = offset;
    }
    if (fd_table[fd].stream)
        (void)post_event(&(struct event){EVENT_STREAM, 0, fd_table[fd].name, (uint64_t)session.pid,
                                         (uint32_t)fd, 0},
                         false);
}

static bool try_swap(int fd, uint32_t group, int original, const struct file *file)
{
    bool guest = is_vfork_child();
    uint64_t signals = fd_table_lock();
    int end = fd_table_end;
    bool ready = lock_streams(group, end);
    if (ready) {
        if (in_group(fd, group)) {
            (void)SYS(SYS_lseek, original, SYS(SYS_lseek, fd, 0, SEEK_CUR), SEEK_SET);
            for (int member = 0; member < end; member++)
                if (in_group(member, group))
                    swap_one(member, original, file, guest);
        }
        unlock_streams(group, end);
    }
    fd_table_unlock(signals);
    return ready;
}

static int revert_in_turn(struct slot *slot, int fd)
{
    const struct file *file = file_at(session.shm, slot->file);
    uint32_t group = slot->group;
    if (slot->kind != SLOT_COPY)
        return 0;
    if (copy_has_left(file, fd)) {
        if (slot->group == group)
            fd_table_remove(slot);
        return 0;
    }
    int flags = (int)SYS(SYS_fcntl, fd, F_GETFL);
    int original = flags < 0 ? flags : open_despite_limit(slot, file, flags | O_CLOEXEC);
    if (original == -EMFILE)
        return revert_in_place(slot, fd, flags);
    if (original < 0)
        return original;
    int status = 0;
    for (uint64_t deadline = now() + STREAM_PATIENCE; !try_swap(fd, group, original, file); nap()) {
        if (now() > deadline) {
            status = -EBUSY;
            break;
        }
    }
    sys_close(original);
    return status;
}

int revert_to_origin(int fd)
{
    struct slot *slot = slot_of(fd);
    if (!slot || slot->kind != SLOT_COPY)
        return 0;
    bool turn = turn_take();
    int status = revert_in_turn(slot, fd);
    turn_end(turn);
    return status;
}

void revert_inode(struct inode_id id)
{
    for (int fd = 0; fd < fd_table_end; fd++)
        if (fd_table[fd].kind == SLOT_COPY && same_inode(slot_inode(&fd_table[fd]), id))
            (void)revert_to_origin(fd);
}

/* With the other threads kept out, since one might move a descriptor behind the search. */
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

void revert_for_good(struct inode_id id)
{
    bool turn = turn_take();
    revert_inode(id);
    for (int fd; (fd = find_copy_of(id)) >= 0 && revert_to_origin(fd) == 0 && !is_vfork_child();)
        continue;
    maps_revert(id);
    turn_end(turn);
}

static bool must_leave(int fd, enum leaving which)
{
    if (which == LEAVING_INHERITABLE)
        return SYS(SYS_fcntl, fd, F_GETFD) == 0;
    return which == LEAVING_ALL || !fd_table[fd].stream ||
           fd_table[fd].stream_thread == pthread_self();
}

void revert_all(enum leaving which)
{
    for (int fd = 0; fd < fd_table_end; fd++)
        if (fd_table[fd].kind == SLOT_COPY && must_leave(fd, which))
            (void)revert_to_origin(fd);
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
    if (fd_table_end > 0 && path_names_descriptor(path))
        revert_all(LEAVING_ALL);
}

bool stranded_attrs(const struct slot *slot, struct attrs *out)
{
    const char *path = shm_text(session.shm, file_at(session.shm, slot->file)->path);
    int status = attrs_fresh(path, false, false, out);
    if (status == -ENOSYS)
        status = attrs_get(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, out);
    return status == 0 && same_inode(out->id, slot_inode(slot));
}

static void strand(struct slot *slot)
{
    const struct attrs *was = &file_at(session.shm, slot->file)->attrs;
    struct attrs is;
    if (stranded_attrs(slot, &is) && !attrs_same_bytes(&is, was))
        files_kill_written(session.shm, is.id);
    slot->impatient_until = now() + RETRY;
}

static int keep_copy_current(struct slot *slot, int fd)
{
    if (now() >= slot->impatient_until) {
        int status = validate_slot(slot, fd) ? 0 : revert_to_origin(fd);
        slot->lacks_room = status == -EMFILE;
        if (status != -ENOENT)
            return status == -EBUSY ? 0 : status;
        strand(slot);
    }
    /* As NFS says of a file that another client has removed. */
    return file_at(session.shm, slot->file)->flags & FILE_WRITTEN ? -ESTALE : 0;
}

int keep_current(struct slot *slot, int fd)
{
    int status = slot->kind == SLOT_COPY ? keep_copy_current(slot, fd) : 0;
    if (slot->kind == SLOT_ORIGINAL && maps_exist() && !validate_slot(slot, fd))
        maps_catch_up(fd, slot_inode(slot));
    return status;
}

bool keep_stream_current(struct slot *slot, FILE *stream)
{
    int status = keep_current(slot, stream->_fileno);
    if (status < 0) {
        stream->_flags |= _IO_ERR_SEEN;
        errno = -status;
    }
    return status == 0;
}

bool stream_recover(FILE *stream)
{
    int fd = stream->_fileno;
    const struct slot *slot = slot_of(fd);
    if (!slot || slot->kind != SLOT_COPY)
        return false;
    bool failed = ferror(stream)
                      ? copy_failed(-errno)
                      : feof(stream) && !copy_is_at(file_at(session.shm, slot->file), fd);
    if (!failed || revert_to_origin(fd) < 0)
        return false;
    clearerr(stream);
    return true;
}
