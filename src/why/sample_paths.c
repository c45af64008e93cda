#include "why/sample_paths.h"

#include "node/kernel.h"
#include "util/text.h"

#include <stdio.h>
#include <string.h>

/* How long a mount table is used before it is read again. That is much shorter for a path on an
 * automount point, which is about to be covered by a mount. */
static const usec_t table_life = 5 * SECOND, automount_life = SECOND / 10;

void mount_tables_free(struct mount_tables *tables)
{
    for (size_t i = 0; i < NAMESPACES; i++)
        mounts_free(tables->each[i].mounts);
}

static void refresh(struct mount_table *table, pid_t pid, usec_t life)
{
    char path[64];
    struct mounts *mounts;
    if (table->mounts && time_now() < table->read_at + life)
        return;
    table->read_at = time_now();
    snprintf(path, sizeof path, "/proc/%d/mountinfo", pid);
    if (mounts_read(table->is_own ? NULL : path, &mounts) == 0) {
        mounts_free(table->mounts);
        table->mounts = mounts;
    }
}

/* The table of the process's namespace. It replaces the oldest if it is not cached. */
static struct mount_table *table_of(struct mount_tables *tables, pid_t pid)
{
    char name[NAMESPACE_NAME];
    if (!*tables->own)
        (void)kernel_link(tables->own, sizeof tables->own, "/proc/self/ns/mnt");
    if (kernel_link(name, sizeof name, "/proc/%d/ns/mnt", pid) < 0)
        memcpy(name, tables->own, sizeof name);
    struct mount_table *table = tables->each;
    for (size_t i = 1; i < NAMESPACES && strcmp(table->name, name) != 0; i++)
        if (strcmp(tables->each[i].name, name) == 0 || tables->each[i].read_at < table->read_at)
            table = &tables->each[i];
    if (strcmp(table->name, name) != 0) {
        mounts_free(table->mounts);
        table->mounts = NULL;
        memcpy(table->name, name, sizeof name);
    }
    table->is_own = strcmp(name, tables->own) == 0;
    refresh(table, pid, table_life);
    return table;
}

static const struct mount *mount_in(struct mount_table *table, pid_t pid, const char *path)
{
    const struct mount *mount = table->mounts ? mounts_find(table->mounts, path) : NULL;
    if (!mount || strcmp(mount->type, "autofs") != 0)
        return mount;
    refresh(table, pid, automount_life);
    return mounts_find(table->mounts, path);
}

const struct mount *locate_mount(struct mount_tables *tables, pid_t pid, const char *path)
{
    return mount_in(table_of(tables, pid), pid, path);
}

/* Cuts off the last component unless the path `is_dir`, and as many more as it takes to fit in a
 * record. */
static void to_dir(char *path, bool is_dir)
{
    for (bool cut = !is_dir; cut || strlen(path) >= RECORD_PATH; cut = false) {
        char *slash = strrchr(path, '/');
        slash[slash == path] = '\0';
    }
}

/* Drops the "." and empty parts that are left where links could not be resolved. */
static void tidy(char *path)
{
    char *to = path;
    for (const char *from = path; *from;) {
        size_t length = 1 + strcspn(from + 1, "/");
        if (length > 2 || (length == 2 && from[1] != '.'))
            to = (char *)memmove(to, from, length) + length;
        from += length;
    }
    to[to == path] = '\0';
}

bool locate_path(struct mount_tables *tables, pid_t pid, const char *path, bool is_dir,
                 struct location *out)
{
    char resolved[PATH_MAX];
    struct mount_table *table = table_of(tables, pid);
    if (*path != '/' || !table->mounts)
        return false;
    snprintf(resolved, sizeof resolved, "%s", path);
    if (table->is_own)
        (void)resolve_locally(table->mounts, path, resolved);
    tidy(resolved);
    const struct mount *mount = mount_in(table, pid, resolved);
    if (!mount || (mount->kind == MOUNT_VIRTUAL && strcmp(mount->type, "autofs") != 0) ||
        (starts_with(resolved, "/dev/") && !starts_with(resolved, "/dev/shm/")))
        return false;
    to_dir(resolved, is_dir || strcmp(resolved, mount->point) == 0);
    *out = (struct location){.remote = mount->kind == MOUNT_REMOTE || mount->kind == MOUNT_VIRTUAL,
                             .keeps_listings = mount->traits & FS_DIR_TIMES};
    memcpy(out->path, resolved, strlen(resolved));
    snprintf(out->mount, sizeof out->mount, "%s", mount->point);
    snprintf(out->type, sizeof out->type, "%s", mount->type);
    return true;
}

bool is_remote_device(const struct mount_tables *tables, uint64_t device)
{
    for (const struct mount_table *table = tables->each; table < tables->each + NAMESPACES; table++)
        for (size_t i = 0; table->mounts && i < mounts_count(table->mounts); i++)
            if (mounts_at(table->mounts, i)->device == device)
                return mounts_at(table->mounts, i)->kind == MOUNT_REMOTE;
    return false;
}
