#include "client/frozen.h"

#include "client/changes.h"
#include "client/maps.h"
#include "client/paths.h"
#include "client/revert.h"
#include "shm/frozen_table.h"

handle_t recall_frozen(const char *path, const struct attrs *seen)
{
    return session.run->frozen.count && served()
               ? frozen_recall(session.shm, session.run, path, seen)
               : 0;
}

void recall_frozen_name(handle_t name, const struct attrs *seen)
{
    char path[SHORT_PATH_MAX];
    if (name_path(session.shm, session.run, name, path))
        (void)recall_frozen(path, seen);
}

bool slot_is_frozen(const struct slot *slot, const struct file *file)
{
    return frozen_covers(session.shm, session.run, slot->name, file);
}

/* Finds the path without links of what `path` names. An empty one means `dirfd` itself. */
static int resolve(int dirfd, const char *path, int flags, char out[static SHORT_PATH_MAX])
{
    return *path ? path_resolve(dirfd, path, flags, out) : path_from_fd(dirfd, out);
}

bool path_is_frozen(int dirfd, const char *path)
{
    char real[SHORT_PATH_MAX];
    return session.run->frozen.count && resolve(dirfd, path, 0, real) == 0 &&
           frozen_dir_of(session.run, real);
}

static bool is_on_frozen_device(const struct attrs *attrs)
{
    const struct run_frozen *frozen = &session.run->frozen;
    for (uint32_t i = 0; i < frozen->count; i++)
        if (frozen->dirs[i].id.dev == attrs->id.dev)
            return true;
    return false;
}

/* This process may hold the file's copy under the number that stood in for its inode's. */
static bool has_stand_in(const struct frozen_change *change, struct inode_id *id)
{
    *id = frozen_stand_in(change->id.dev, change->name);
    return change->dirs && change->is_file && files_know_inode(session.shm, *id);
}

static struct frozen_change change_of(int dirfd, const char *path, int flags,
                                      const struct attrs *attrs)
{
    char real[SHORT_PATH_MAX];
    if (!is_on_frozen_device(attrs))
        return (struct frozen_change){0};
    return frozen_change_of(session.run, resolve(dirfd, path, flags, real) == 0 ? real : NULL,
                            attrs);
}

struct frozen_change frozen_will_change(int dirfd, const char *path, int flags,
                                        const struct attrs *attrs)
{
    struct frozen_change change = change_of(dirfd, path, flags, attrs);
    struct inode_id stand_in;
    if (has_stand_in(&change, &stand_in)) {
        revert_inode(stand_in);
        maps_revert(stand_in);
    }
    return change;
}

void frozen_will_write(int dirfd, const char *path, struct inode_id id)
{
    struct frozen_change change =
        change_of(dirfd, path, 0, &(struct attrs){.id = id, .mode = S_IFREG});
    struct inode_id stand_in;
    frozen_forget(session.shm, session.run, &change);
    if (has_stand_in(&change, &stand_in))
        will_write(&(struct attrs){.id = stand_in});
}

bool frozen_other_id(int fd, struct inode_id id, struct inode_id *out)
{
    const struct run_frozen *frozen = &session.run->frozen;
    char real[SHORT_PATH_MAX];
    for (uint32_t i = 0; i < frozen->count; i++) {
        if (frozen->dirs[i].is_renumbered && frozen->dirs[i].id.dev == id.dev &&
            path_from_fd(fd, real) == 0) {
            *out = frozen_stand_in(id.dev, frozen_name_hash(real));
            return true;
        }
    }
    return false;
}

void frozen_entry_changed(int dirfd, const char *path)
{
    struct path full;
    char real[SHORT_PATH_MAX];
    const struct frozen_dir *dir =
        attached() && session.run->frozen.count && path_expand(dirfd, path, &full) == 0
            ? frozen_respell(session.run, full.text, real)
            : NULL;
    if (dir)
        frozen_unstamp(session.shm, dir);
}
