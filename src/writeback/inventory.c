#include "writeback/inventory.h"

#include "shm/shm.h"
#include "util/array.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/paths.h"
#include "util/strings.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Seconds. A temporary name is gone by then, and the next change is sure to move the ctime. */
static const double settling = 1, coarse_settling = 2;

struct scan {
    struct inventory *inventory;
    char path[PATH_MAX + NAME_MAX + 1];
    int error;
    char *culprit;
};

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct parcel *)left)->path, ((const struct parcel *)right)->path);
}

struct parcel *inventory_find(const struct inventory *inventory, const char *path)
{
    void *const *node = tfind(&(struct parcel){.path = path}, &inventory->by_path, by_path);
    return node ? *node : NULL;
}

static struct parcel *add(struct inventory *inventory, struct parcel *parent, const char *path)
{
    size_t size = strlen(path) + 1;
    struct parcel *parcel = calloc(1, sizeof *parcel + size);
    if (parcel)
        parcel->path = memcpy(parcel + 1, path, size);
    if (!parcel || !ARRAY_RESERVE(inventory->parcels, inventory->capacity, inventory->count + 1) ||
        !tsearch(parcel, &inventory->by_path, by_path)) {
        free(parcel);
        return NULL;
    }
    if ((parcel->parent = parent)) {
        parent->children++;
        parcel->depth = (uint16_t)(parent->depth + 1);
    }
    for (size_t i = 0; parent && i < inventory->last->count; i++)
        parcel->is_last |= path_matches(inventory->last->items[i], path);
    return inventory->parcels[inventory->count++] = parcel;
}

bool inventory_init(struct inventory *inventory, const struct string_list *last)
{
    *inventory = (struct inventory){.last = last};
    struct parcel *root = add(inventory, NULL, "");
    if (root)
        root->local.mode = root->sent.mode = S_IFDIR;
    return root;
}

void inventory_free(struct inventory *inventory)
{
    tdestroy(inventory->by_path, free);
    free(inventory->parcels);
    *inventory = (struct inventory){0};
}

struct parcel *inventory_get(struct inventory *inventory, const char *path)
{
    char part[PATH_MAX];
    struct parcel *parcel = inventory_find(inventory, path);
    if (parcel)
        return parcel;
    parcel = inventory->parcels[0];
    for (const char *end = path; parcel && *end;) {
        end = strchrnul(end + 1, '/');
        snprintf(part, sizeof part, "%.*s", (int)(end - path), path);
        struct parcel *child = inventory_find(inventory, part);
        parcel = child ? child : add(inventory, parcel, part);
    }
    return parcel;
}

static uint64_t hash_stamp(uint64_t hash, int64_t sec, uint64_t nsec)
{
    return hash_mix(hash_mix(hash, (uint64_t)sec), nsec);
}

struct version version_of(const struct stat *st)
{
    uint64_t hash = hash_mix(hash_mix(st->st_mode, st->st_ino), (uint64_t)st->st_size);
    hash = hash_stamp(hash, st->st_mtim.tv_sec, (uint64_t)st->st_mtim.tv_nsec);
    hash = hash_stamp(hash, st->st_ctim.tv_sec, (uint64_t)st->st_ctim.tv_nsec);
    return (struct version){hash | 1, st->st_mode};
}

uint64_t trace_of(const struct attrs *attrs)
{
    uint64_t hash = hash_mix(attrs->mode & S_IFMT, attrs->size);
    return S_ISDIR(attrs->mode) ? DIR_TRACE
                                : hash_stamp(hash, attrs->mtime.sec, attrs->mtime.nsec) | 1;
}

bool parcel_is_traced(const struct parcel *parcel, const struct attrs *there)
{
    return trace_of(there) == parcel->trace || trace_of(there) == parcel->tried ||
           (parcel->tried == ANY_TRACE && !S_ISDIR(there->mode));
}

bool parcel_has_changed_kind(const struct parcel *parcel)
{
    return parcel->local.mode && parcel->sent.mode &&
           S_ISDIR(parcel->local.mode) != S_ISDIR(parcel->sent.mode);
}

bool parcel_is_pending(const struct parcel *parcel)
{
    if (S_ISDIR(parcel->local.mode))
        return !S_ISDIR(parcel->sent.mode);
    return parcel->local.mode && parcel->local.fingerprint != parcel->sent.fingerprint;
}

void parcel_forget(struct parcel *parcel)
{
    parcel->sent = (struct version){0};
    parcel->landing.ino = parcel->trace = parcel->tried = parcel->digest = 0;
    parcel->is_ours = parcel->is_exclusive = false;
    parcel->verdict = VERDICT_NONE;
}

/* What the job removes or replaces while we look is simply not there. */
static void note_failure(struct scan *scan, int error)
{
    if (scan->error || error == ENOENT || error == ENOTDIR || error == ELOOP)
        return;
    scan->error = -error;
    snprintf(scan->culprit, PATH_MAX, "%.*s", PATH_MAX - 1, scan->path);
}

static void note_change(const struct scan *scan, struct parcel *parcel, int dir,
                        const struct stat *st)
{
    struct attrs attrs;
    parcel->ino = st->st_ino;
    parcel->changed =
        nanoseconds_of((struct stamp){st->st_ctim.tv_sec, (uint32_t)st->st_ctim.tv_nsec, 0});
    parcel->changed_in = scan->inventory->scans;
    parcel->settled_at = clock_now() + (st->st_ctim.tv_nsec ? settling : coarse_settling);
    if (!parcel->failures)
        parcel->retry_at = 0;
    if (parcel->verdict > VERDICT_KNOWN || (parcel->local.mode ^ st->st_mode) & S_IFMT)
        parcel->verdict = VERDICT_NONE;
    if (parcel->local.mode)
        return;
    bool has_birth =
        attrs_get(dir, basename(parcel->path), AT_SYMLINK_NOFOLLOW, &attrs) == 0 && attrs.btime.sec;
    parcel->born = has_birth ? nanoseconds_of(attrs.btime) : parcel->changed;
    parcel->appeared_in = scan->inventory->scans;
}

static struct parcel *observe(struct scan *scan, struct parcel *parent, int dir,
                              const struct stat *st)
{
    struct inventory *inventory = scan->inventory;
    if (!S_ISREG(st->st_mode) && !S_ISDIR(st->st_mode) && !S_ISLNK(st->st_mode)) {
        inventory->specials++;
        return NULL;
    }
    struct parcel *parcel = inventory_find(inventory, scan->path);
    if (!parcel && !(parcel = add(inventory, parent, scan->path))) {
        note_failure(scan, ENOMEM);
        return NULL;
    }
    struct version version = version_of(st);
    if (version.fingerprint != parcel->local.fingerprint)
        note_change(scan, parcel, dir, st);
    parcel->local = version;
    parcel->size = S_ISREG(st->st_mode) ? (uint64_t)st->st_size : 0;
    parcel->seen = inventory->scans;
    return parcel;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a path is long */
static void scan_dir(struct scan *scan, struct parcel *parent, int above, const char *name)
{
    size_t length = strlen(scan->path);
    DIR *dir = open_dir(above, name);
    for (const struct dirent *entry; dir && (errno = 0, entry = readdir(dir));
         scan->path[length] = '\0') {
        struct stat st;
        struct parcel *parcel;
        if (is_dot_or_dots(entry->d_name))
            continue;
        int added = sprintf(scan->path + length, "%s%s", length ? "/" : "", entry->d_name);
        if (length + (size_t)added >= PATH_MAX)
            note_failure(scan, ENAMETOOLONG);
        else if (fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            note_failure(scan, errno);
        else if ((parcel = observe(scan, parent, dirfd(dir), &st)) && S_ISDIR(st.st_mode))
            scan_dir(scan, parcel, dirfd(dir), entry->d_name);
    }
    if (errno)
        note_failure(scan, errno);
    if (dir)
        closedir(dir);
}

static bool is_void(const struct parcel *parcel)
{
    return !parcel->local.mode && !parcel->sent.mode && !parcel->tried && !parcel->children &&
           !parcel->file_upload;
}

/* Children first, so that a directory can go with them. */
static void drop_unseen(struct inventory *inventory)
{
    size_t kept = 1;
    for (size_t i = inventory->count - 1; i > 0; i--) {
        struct parcel *parcel = inventory->parcels[i];
        if (parcel->seen != inventory->scans && (parcel->local.mode || inventory->scans == 1)) {
            parcel->local = (struct version){0};
            parcel->verdict = VERDICT_NONE;
            if (parcel->sent.mode)
                inventory->vanished_at = clock_now();
        }
        if (is_void(parcel)) {
            parcel->parent->children--;
            (void)tdelete(parcel, &inventory->by_path, by_path);
            free(parcel);
            inventory->parcels[i] = NULL;
        }
    }
    for (size_t i = 1; i < inventory->count; i++)
        if (inventory->parcels[i])
            inventory->parcels[kept++] = inventory->parcels[i];
    inventory->count = kept;
}

int inventory_scan(struct inventory *inventory, const char *dir, char culprit[static PATH_MAX])
{
    struct scan scan = {inventory, .culprit = culprit};
    inventory->scans++;
    inventory->specials = 0;
    scan_dir(&scan, inventory->parcels[0], AT_FDCWD, dir);
    if (!scan.error)
        drop_unseen(inventory);
    return scan.error;
}
