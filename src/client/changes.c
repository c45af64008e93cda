#include "client/changes.h"

#include "client/announcements.h"
#include "client/maps.h"
#include "client/observations.h"
#include "client/output.h"
#include "client/paths.h"
#include "client/revert.h"
#include "client/sharing.h"
#include "client/sqlite.h"
#include "client/write_back.h"
#include "client/writers.h"
#include "shm/mappers.h"
#include "shm/marks.h"
#include "shm/moves.h"
#include "shm/removal.h"
#include "shm/runs.h"
#include "sys/raw.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { NOREPLACE = 1, EXCHANGE = 2 }; /* the flags of renameat2 */

/* The mark must have been set. A helper makes its record and then looks for the mark, so at least
 * one of the two sees what the other did. */
static void invalidate(struct inode_id id)
{
    files_kill_written(session.shm, id);
    revert_inode(id);
    maps_revert(id);
    mappers_alert(session.shm, id);
}

/* One file may be under two mounts, and so have two device numbers. This finds the next other
 * number under which `id` has a record, if there is one. Start with `*cursor` 0. */
static bool next_alias(struct inode_id id, uint32_t *cursor, struct inode_id *alias)
{
    *alias = id;
    while (run_next_remote_device(session.run, cursor, &alias->dev))
        if (alias->dev != id.dev && files_know_inode(session.shm, *alias))
            return true;
    return false;
}

static void forget_aliases(const struct attrs *attrs)
{
    struct attrs alias = {.ctime = attrs->ctime};
    for (uint32_t cursor = 0; next_alias(attrs->id, &cursor, &alias.id);) {
        mark_set(session.shm, session.run_id, &alias, MARK_WRITTEN);
        invalidate(alias.id);
    }
}

void forget_written(const struct attrs *attrs)
{
    invalidate(attrs->id);
    forget_aliases(attrs);
}

void will_write(const struct attrs *attrs)
{
    mark_set(session.shm, session.run_id, attrs, MARK_WRITTEN);
    forget_written(attrs);
}

/* A mapper sets FILE_MAPPED and then looks for FILE_WATCHED, so one of the two sees the other. */
void watch_writable(const struct attrs *attrs)
{
    bool is_mapped = files_are_forgotten(session.shm); /* a forgotten record may have maps */
    struct file file;
    for (uint32_t cursor = 0; file_next_of_inode(session.shm, attrs->id, &cursor, &file);)
        is_mapped |= file_set_flags(&file, FILE_WATCHED) & FILE_MAPPED;
    if (is_mapped)
        invalidate(attrs->id);
    forget_aliases(attrs);
}

static void kill_everywhere(struct inode_id id)
{
    struct inode_id alias;
    files_kill_inode(session.shm, id);
    for (uint32_t cursor = 0; next_alias(id, &cursor, &alias);)
        files_kill_inode(session.shm, alias);
}

void kill_by_name(int dirfd, const char *path)
{
    struct path full;
    if (!session.run->hints.serving || path_expand_file(dirfd, path, &full) < 0)
        return;
    handle_t name = name_find(session.shm, session.run, full.text);
    struct file *file =
        file_load(session.shm, name_binding(session.shm, name).file, &(struct file){0});
    if (file)
        file_kill(file);
}

void will_write_path(int dirfd, const char *path)
{
    struct attrs attrs;
    revert_if_named(path);
    if (attrs_get(dirfd, path, STATX_CACHED, &attrs) == 0 && S_ISREG(attrs.mode) &&
        device_kind_of(&attrs) != DEVICE_LOCAL) {
        writer_add_for_life(&attrs);
        frozen_will_write(dirfd, path, attrs.id);
        kill_by_name(dirfd, path);
    }
}

void will_write_slot(struct slot *slot)
{
    writer_add((int)(slot - fd_table), &(struct attrs){.id = slot_inode(slot)});
    frozen_will_write((int)(slot - fd_table), "", slot_inode(slot));
    slot->writing = WRITING_MAYBE;
}

/* Whether some run may hold a record of a directory, in the shared index or in a frozen table. A
 * helper sets the flag before its check, so a change that does not see the flag shows in that. */
static bool dirs_are_cached(void)
{
    return attached() && (session.shm->has_dirs || session.run->frozen.count);
}

/* The directory is marked as a file that is written is, and so is not cached until this process
 * ends. */
static void forget_dir_of(int dirfd, char *path)
{
    struct attrs attrs;
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    while (length && path[length - 1] != '/')
        length--;
    path[length] = '\0';
    const char *dir = length ? path : ".";
    if (attrs_get(dirfd, dir, STATX_CACHED, &attrs) < 0 || device_kind_of(&attrs) == DEVICE_LOCAL)
        return;
    struct inode_id alias;
    mark_set_for_process(session.shm, session.run_id, &attrs, MARK_WRITTEN);
    for (uint32_t cursor = 0; next_alias(attrs.id, &cursor, &alias);)
        mark_set(session.shm, session.run_id, &(struct attrs){.id = alias, .ctime = attrs.ctime},
                 MARK_WRITTEN);
    kill_everywhere(attrs.id);
    frozen_will_write(dirfd, dir, attrs.id);
}

/* To be called before and after a call that makes or removes the entry `path`. */
__attribute__((noinline)) static void dir_changes(int dirfd, const char *path)
{
    char copy[SHORT_PATH_MAX];
    if (!path || !dirs_are_cached())
        return;
    size_t length = strnlen(path, sizeof copy);
    if (length == sizeof copy) {
        shm_move_epoch(session.shm);
        return;
    }
    forget_dir_of(dirfd, memcpy(copy, path, length + 1));
}

/* No call follows that could make up for a directory which is not cached yet. */
void will_make_path(const char *path)
{
    session.shm->has_dirs = true;
    dir_changes(AT_FDCWD, path);
    frozen_entry_changed(AT_FDCWD, path);
}

/* The open may have followed a link, so only the descriptor knows the directory. */
__attribute__((noinline)) void may_have_made(int fd, const struct attrs *attrs)
{
    char path[SHORT_PATH_MAX];
    if (!S_ISREG(attrs->mode) || device_kind_of(attrs) == DEVICE_LOCAL || !dirs_are_cached())
        return;
    if (path_from_fd(fd, path) == 0)
        forget_dir_of(AT_FDCWD, path);
    else
        shm_move_epoch(session.shm);
}

/* Whether names that pass through this directory or link may now lead elsewhere, or nowhere. */
static bool breaks_names(const struct change *change)
{
    if (change->type == S_IFLNK)
        return change->kind >= CHANGE_MOVE;
    switch (change->kind) {
    case CHANGE_MOVE:
        return true;
    case CHANGE_REMOVE:
        return session.shm->climbing_names;
    case CHANGE_RIGHTS:
        return SYS(SYS_faccessat, change->dirfd, *change->path ? change->path : ".", X_OK) < 0;
    default:
        return false;
    }
}

/* change_begin calls this too, in case the process does not live to return from the call. */
void change_end(const struct change *change)
{
    struct frozen_change frozen = change->frozen;
    if (change->type && change->type != S_IFREG && breaks_names(change))
        shm_move_epoch(session.shm);
    else if (change->type)
        frozen.is_file |= frozen.name != 0; /* only its own record is affected */
    else
        return;
    if (change->remote)
        kill_everywhere(change->id);
    frozen_forget(session.shm, session.run, &frozen);
}

int change_begin(struct change *change, enum change_kind kind, int dirfd, const char *path,
                 int flags)
{
    struct attrs attrs;
    *change = (struct change){.kind = kind, .dirfd = dirfd, .path = path ? path : ""};
    if (!attached())
        return 0;
    if (*change->path)
        announce_entry(path);
    flags = path ? flags & (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) : AT_EMPTY_PATH;
    if (!*change->path && flags & AT_EMPTY_PATH && revert_to_origin(dirfd) < 0)
        return -ESTALE;
    revert_if_named(path);
    if (attrs_get(dirfd, change->path, flags | STATX_CACHED, &attrs) < 0)
        return 0;
    change->id = attrs.id;
    if (session.write_back)
        identity_note_change(session.write_back, attrs.id.ino);
    change->remote = device_kind_of(&attrs) != DEVICE_LOCAL;
    change->frozen = frozen_will_change(dirfd, change->path, flags, &attrs);

    if (S_ISDIR(attrs.mode) || S_ISLNK(attrs.mode)) {
        change->type = attrs.mode & S_IFMT;
        if (change->remote && S_ISDIR(attrs.mode) && (kind == CHANGE_MOVE || kind == CHANGE_RIGHTS))
            revert_all(REVERT_ALL, REASON_NEEDS_ORIGINAL);
        else if (change->remote)
            revert_inode(attrs.id);
    } else if (S_ISREG(attrs.mode) && change->remote) {
        change->type = S_IFREG;
        kill_by_name(dirfd, path);
        revert_inode(attrs.id);
        if (kind != CHANGE_TIMES) /* afterwards the original may be out of reach */
            maps_revert(attrs.id);
        if (kind == CHANGE_REMOVE)
            helpers_release(session.shm, session.run, attrs.id);
    }
    change_end(change);
    return 0;
}

static int naming_begin(struct naming *naming, enum change_kind kind, int dirfd, const char *path,
                        int flags)
{
    const struct change *source = &naming->source;
    int status = change_begin(&naming->source, kind, dirfd, path ? path : "", flags);
    /* A descriptor on a copy can outlast its record. */
    naming->is_recorded = source->remote && files_exist(session.shm) &&
                          (source->type == S_IFDIR || files_know_inode(session.shm, source->id) ||
                           files_are_forgotten(session.shm)) &&
                          path_resolve(dirfd, source->path, AT_SYMLINK_NOFOLLOW, naming->from) == 0;
    return status;
}

void rename_begin(struct naming *naming, int from_dir, const char *from, int to_dir, const char *to,
                  unsigned flags)
{
    *naming = (struct naming){.to_dir = to_dir, .to = to, .is_exclusive = flags & NOREPLACE};
    (void)naming_begin(naming, CHANGE_MOVE, from_dir, from, AT_SYMLINK_NOFOLLOW);
    (void)change_begin(&naming->target, flags & EXCHANGE ? CHANGE_MOVE : CHANGE_REMOVE, to_dir,
                       to ? to : "", AT_SYMLINK_NOFOLLOW);
    entry_change_begin(from_dir, from, true);
    dir_changes(from_dir, from);
    entry_change_begin(to_dir, to, false);
    dir_changes(to_dir, to);
}

int link_begin(struct naming *naming, int from_dir, const char *from, int to_dir, const char *to,
               int flags)
{
    announce_entry(to);
    *naming = (struct naming){.to_dir = to_dir, .to = to, .is_exclusive = true};
    int how = (flags & AT_EMPTY_PATH) | (flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW);
    if (naming_begin(naming, CHANGE_TIMES, from_dir, from, how) < 0)
        return -ENOENT;
    entry_change_begin(to_dir, to, false);
    dir_changes(to_dir, to);
    return 0;
}

void naming_end(const struct naming *naming, int status)
{
    char resolved[SHORT_PATH_MAX];
    if (status == 0 && naming->is_recorded &&
        path_resolve(naming->to_dir, naming->to, AT_SYMLINK_NOFOLLOW, resolved) == 0) {
        move_record(session.shm, naming->from, resolved);
        if (naming->target.kind == CHANGE_MOVE)
            move_record(session.shm, resolved, naming->from);
    }
    if (status == 0 && naming->source.kind == CHANGE_MOVE)
        dir_changes(naming->source.dirfd, naming->source.path);
    if (status == 0)
        dir_changes(naming->to_dir, naming->to);
    change_end(&naming->source);
    change_end(&naming->target);
    /* Any failure but ENOENT may tell the job that the source is there. */
    if (status < 0 || naming->source.kind == CHANGE_MOVE)
        entry_change_end(naming->source.dirfd, naming->source.path, false,
                         status < 0 && status != -ENOENT ? -EEXIST : status);
    if (status == 0 || status == -EEXIST || status == -ENOTEMPTY)
        entry_change_end(naming->to_dir, naming->to, naming->is_exclusive, status);
    if (status == 0)
        output_named(naming->to_dir, naming->to);
}

struct change remove_begin(int dirfd, const char *path)
{
    struct change change;
    sqlite_note_removal(path);
    (void)change_begin(&change, CHANGE_REMOVE, dirfd, path ? path : "", AT_SYMLINK_NOFOLLOW);
    entry_change_begin(dirfd, path, true);
    if (change.remote)
        dir_changes(dirfd, path);
    return change;
}

void remove_end(const struct change *change, int status)
{
    if (status == 0 && (change->remote || !change->id.ino))
        dir_changes(change->dirfd, change->path);
    change_end(change);
    sharing_unlinked();
    entry_change_end(change->dirfd, change->path, false, status);
}

/* Programs make directories that exist all the time, so only a success changes anything. Until then
 * the kernel shows the new name to whoever looks for it (missing.c). */
void create_end(int dirfd, const char *path, int status)
{
    if (status == 0) {
        announce_entry(path);
        dir_changes(dirfd, path);
    }
    entry_change_end(dirfd, path, true, status);
    if (status == 0)
        output_named(dirfd, path);
}
