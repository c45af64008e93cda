#include "why/places.h"

#include "node/kernel.h"
#include "node/resolve.h"
#include "util/clock.h"
#include "util/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAMESPACES = 4, NAMESPACE_NAME = 32 };

/* Seconds for which a table is believed. An automount point is about to be covered. */
static const double table_life = 5, automount_life = 0.1;

struct table {
    char name[NAMESPACE_NAME]; /* of its namespace */
    struct mounts *mounts;
    double read_at;
};

struct places {
    struct table tables[NAMESPACES];
    char own[NAMESPACE_NAME];
};

struct places *places_create(void)
{
    struct places *places = calloc(1, sizeof *places);
    if (places)
        (void)kernel_link(places->own, sizeof places->own, "/proc/self/ns/mnt");
    return places;
}

void places_free(struct places *places)
{
    for (size_t i = 0; places && i < NAMESPACES; i++)
        mounts_free(places->tables[i].mounts);
    free(places);
}

static bool is_own(const struct places *places, const struct table *table)
{
    return strcmp(table->name, places->own) == 0;
}

static void refresh(const struct places *places, struct table *table, pid_t pid, double life)
{
    char path[64];
    struct mounts *mounts;
    if (table->mounts && clock_now() < table->read_at + life)
        return;
    table->read_at = clock_now();
    snprintf(path, sizeof path, "/proc/%d/mountinfo", pid);
    if (mounts_read(is_own(places, table) ? NULL : path, &mounts) == 0) {
        mounts_free(table->mounts);
        table->mounts = mounts;
    }
}

static struct table *table_of(struct places *places, pid_t pid)
{
    char name[NAMESPACE_NAME];
    if (kernel_link(name, sizeof name, "/proc/%d/ns/mnt", pid) < 0)
        memcpy(name, places->own, sizeof name);
    struct table *table = places->tables;
    for (size_t i = 1; i < NAMESPACES && strcmp(table->name, name) != 0; i++)
        if (strcmp(places->tables[i].name, name) == 0 || places->tables[i].read_at < table->read_at)
            table = &places->tables[i];
    if (strcmp(table->name, name) != 0) {
        mounts_free(table->mounts);
        table->mounts = NULL;
        memcpy(table->name, name, sizeof name);
    }
    refresh(places, table, pid, table_life);
    return table;
}

static const struct mount *mount_in(const struct places *places, struct table *table, pid_t pid,
                                    const char *path)
{
    const struct mount *mount = table->mounts ? mounts_find(table->mounts, path) : NULL;
    if (!mount || strcmp(mount->type, "autofs") != 0)
        return mount;
    refresh(places, table, pid, automount_life);
    return mounts_find(table->mounts, path);
}

const struct mount *places_mount(struct places *places, pid_t pid, const char *path)
{
    return mount_in(places, table_of(places, pid), pid, path);
}

/* Cuts off the last part, or as many as it takes to fit a record. */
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

bool places_find(struct places *places, pid_t pid, const char *path, bool is_dir, struct place *out)
{
    char resolved[PATH_MAX];
    struct table *table = table_of(places, pid);
    if (*path != '/' || !table->mounts)
        return false;
    snprintf(resolved, sizeof resolved, "%s", path);
    if (is_own(places, table))
        (void)resolve_locally(table->mounts, path, resolved);
    tidy(resolved);
    const struct mount *mount = mount_in(places, table, pid, resolved);
    if (!mount || (mount->kind == MOUNT_VIRTUAL && strcmp(mount->type, "autofs") != 0) ||
        (starts_with(resolved, "/dev/") && !starts_with(resolved, "/dev/shm/")))
        return false;
    to_dir(resolved, is_dir || strcmp(resolved, mount->point) == 0);
    *out = (struct place){.remote = mount->kind == MOUNT_REMOTE || mount->kind == MOUNT_VIRTUAL};
    memcpy(out->path, resolved, strlen(resolved));
    snprintf(out->mount, sizeof out->mount, "%s", mount->point);
    snprintf(out->type, sizeof out->type, "%s", mount->type);
    return true;
}
