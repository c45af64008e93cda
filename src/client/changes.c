#include "client/changes.h"

#include "client/maps.h"
#include "client/revert.h"
#include "client/validate.h"
#include "shm/mappers.h"
#include "shm/marks.h"
#include "shm/runs.h"
#include "sys/raw.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { RELEASE_PATIENCE = 5 * SECOND };

/* The mark goes first. A helper makes its record and then looks for the mark, so one sees the
 * other. */
static void give_up(struct inode_id id)
{
    mark_set(session.shm, session.run_id, id, MARK_WRITTEN);
    files_kill_written(session.shm, id);
    revert_inode(id);
    maps_revert(id);
    mappers_alert(session.shm, id);
}

/* One file may be under two mounts, with two device numbers. Start with `*cursor` 0. */
static bool next_alias(struct inode_id id, uint32_t *cursor, struct inode_id *alias)
{
    *alias = id;
    while (run_next_remote_device(session.run, cursor, &alias->dev))
        if (alias->dev != id.dev && file_next_of_inode(session.shm, *alias, NULL))
            return true;
    return false;
}

void will_write(struct inode_id id)
{
    struct inode_id alias;
    give_up(id);
    for (uint32_t cursor = 0; next_alias(id, &cursor, &alias);)
        give_up(alias);
}

static void kill_everywhere(struct inode_id id)
{
    struct inode_id alias;
    files_kill_inode(session.shm, id);
    for (uint32_t cursor = 0; next_alias(id, &cursor, &alias);)
        files_kill_inode(session.shm, alias);
}

static bool is_remote(const struct attrs *attrs)
{
    return run_device_kind(session.run, attrs->id.dev) != DEVICE_LOCAL;
}

/* Where inode numbers are not stable, the record may be under one that the file no longer has. */
static void kill_by_name(int dirfd, const char *path)
{
    struct path full;
    if (!session.run->serving || !path_absolute(dirfd, path, &full))
        return;
    uint32_t name = name_find(session.shm, session.run, full.text);
    struct file *file = name ? file_at(session.shm, name_binding(session.shm, name).file) : NULL;
    if (file)
        file_kill(session.shm, file);
}

void will_write_path(int dirfd, const char *path)
{
    struct attrs attrs;
    revert_if_named(path);
    if (attrs_get(dirfd, path, STATX_CACHED, &attrs) == 0 && S_ISREG(attrs.mode) &&
        is_remote(&attrs)) {
        will_write(attrs.id);
        frozen_will_write(dirfd, path, attrs.id);
        kill_by_name(dirfd, path);
    }
}

void will_write_slot(struct slot *slot)
{
    will_write(slot_inode(slot));
    frozen_will_write((int)(slot - fd_table), "", slot_inode(slot));
    slot->writing = WRITING_MAYBE;
}

void note_shared_memory_file(int dirfd, const char *path)
{
    static const struct {
        const char *companion, *database;
    } pairs[] = {{"-shm", ""}, {"-lock", ""}, {"lock.mdb", "data.mdb"}};

    kill_by_name(dirfd, path);
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs && !session.run->never_rechecks; i++) {
        char database[SHORT_PATH_MAX];
        const char *suffix = path_suffix(path, pairs[i].companion);
        if (!suffix || strlen(path) >= sizeof database)
            continue;
        size_t stem = (size_t)(suffix - path);
        memcpy(database, path, stem);
        memcpy(database + stem, pairs[i].database, strlen(pairs[i].database) + 1);
        if (!path_is_frozen(dirfd, database))
            will_write_path(dirfd, database);
    }
}

/* NFS leaves a hidden file in place of one that is removed while a helper has it open, and then the
 * directory cannot be removed in turn. */
static void await_release(struct inode_id id)
{
    mark_set(session.shm, session.run_id, id, MARK_REMOVED);
    uint64_t deadline = now() + RELEASE_PATIENCE;
    while (runs_hold_open(session.shm, id) && now() < deadline) {
        event_wake(session.run);
        nap();
    }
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

/* Done before the call too, in case the process does not live to return from it. */
void change_end(const struct change *change)
{
    if (change->type == S_IFREG)
        kill_everywhere(change->id);
    else if (change->type && breaks_names(change))
        shm_move_epoch(session.shm);
    else
        return;
    frozen_forget(session.shm, session.run, &change->frozen);
}

int change_begin(struct change *change, enum change_kind kind, int dirfd, const char *path,
                 int flags)
{
    struct attrs attrs;
    *change = (struct change){.kind = kind, .dirfd = dirfd, .path = path ? path : ""};
    if (!attached())
        return 0;
    flags = path ? flags & (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) : AT_EMPTY_PATH;
    if (!*change->path && flags & AT_EMPTY_PATH && revert_to_origin(dirfd) < 0)
        return -ESTALE;
    revert_if_named(path);
    if (attrs_get(dirfd, change->path, flags | STATX_CACHED, &attrs) < 0)
        return 0;
    change->id = attrs.id;
    change->remote = is_remote(&attrs);
    change->frozen = frozen_will_change(dirfd, change->path, flags, &attrs);

    if (S_ISDIR(attrs.mode) || S_ISLNK(attrs.mode)) {
        change->type = attrs.mode & S_IFMT;
        if (change->remote && S_ISDIR(attrs.mode) && (kind == CHANGE_MOVE || kind == CHANGE_RIGHTS))
            revert_all(LEAVING_ALL);
    } else if (S_ISREG(attrs.mode) && change->remote) {
        change->type = S_IFREG;
        kill_by_name(dirfd, path);
        revert_inode(attrs.id);
        if (kind != CHANGE_TIMES) /* later there may be no way back */
            maps_revert(attrs.id);
        if (kind == CHANGE_REMOVE)
            await_release(attrs.id);
    }
    change_end(change);
    return 0;
}
