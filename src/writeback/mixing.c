#include "writeback/mixing.h"

#include "shm/shm.h"
#include "util/files.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What the search for arrays may cost every job that finds its destination in use. */
enum { MOST_DIRS = 16, MOST_ENTRIES = 512 };

/* The next name that is not a temporary one. At the end errno is 0 unless the listing failed. */
static const struct dirent *next_entry(DIR *dir)
{
    const struct dirent *entry;
    do
        errno = 0, entry = readdir(dir);
    while (entry && (is_dot_or_dots(entry->d_name) || starts_with(entry->d_name, DRAFT_PREFIX)));
    return entry;
}

bool dir_is_empty(int parent, const char *name)
{
    DIR *dir = open_dir(parent, name);
    bool is_empty = dir && !next_entry(dir) && !errno;
    if (dir)
        closedir(dir);
    return is_empty;
}

/* Zarr 3 gives groups and arrays the same file, and only an array has a grid. */
static bool describes_array(int dir, const char *path)
{
    char text[64 * KIB];
    if (strcmp(basename(path), "zarr.json") != 0)
        return strcmp(basename(path), ".zarray") == 0;
    int fd = openat(dir, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read_fully(fd, text, sizeof text);
    close_open(&fd);
    static const char key[] = "\"chunk_grid\"";
    return got == sizeof text || (got > 0 && memmem(text, (size_t)got, key, sizeof key - 1));
}

/* Tells a local directory from a later one of its name, which may well get the same inode number:
 * the handle holds a generation too. 0 if there is none. */
static uint64_t identity_of(int parent, const char *path)
{
    struct {
        struct file_handle head;
        char bytes[MAX_HANDLE_SZ];
    } handle = {.head.handle_bytes = MAX_HANDLE_SZ};
    struct attrs attrs;
    int mount;
    if (attrs_get(parent, path, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, &attrs) < 0)
        return 0;
    (void)name_to_handle_at(parent, path, &handle.head, &mount, AT_EMPTY_PATH);
    uint64_t hash = hash_mix(hash_text(handle.bytes, sizeof handle.bytes), attrs.id.ino);
    return hash_mix(hash, (uint64_t)nanoseconds_of(attrs.btime)) | 1;
}

static int add_stand_in(struct spool *spool, const char *path)
{
    char local[PATH_MAX];
    if (snprintf(local, sizeof local, "%s/%s", spool->local, path) >= PATH_MAX)
        return -ENAMETOOLONG;
    int error = make_shared_dirs(local);
    if (!error && !string_list_addf(&spool->order.stand_ins, "%" PRIx64 " %s",
                                    identity_of(AT_FDCWD, local), path))
        error = -ENOMEM;
    return error;
}

/* Adds the directories in `path` to the queue, unless it is an array. Returns whether it is. */
static bool search_dir(struct order *order, int top, const char *path, struct string_list *queue)
{
    struct string_list below = {0};
    bool is_array = false, is_whole = true;
    DIR *dir = open_dir(top, *path ? path : ".");
    const struct dirent *entry = NULL;
    for (size_t seen = 0; dir && !is_array && seen < MOST_ENTRIES; seen++) {
        if (!(entry = next_entry(dir)))
            break;
        is_array = describes_array(dirfd(dir), entry->d_name);
        if (entry->d_type == DT_DIR)
            is_whole &= string_list_addf(&below, "%s%s%s", path, *path ? "/" : "", entry->d_name);
        is_whole &= entry->d_type != DT_UNKNOWN && entry->d_type != DT_LNK;
    }
    is_whole &= dir && !entry && !errno;
    if (entry && !is_array) /* the listing was too long */
        is_array = faccessat(dirfd(dir), ".zarray", F_OK, 0) == 0 ||
                   describes_array(dirfd(dir), "zarr.json");
    for (size_t i = 0; !is_array && i < below.count; i++)
        is_whole &= queue->count < MOST_DIRS && string_list_add(queue, below.items[i]);
    order->may_hide_arrays |= !is_array && !is_whole;
    string_list_clear(&below);
    if (dir)
        closedir(dir);
    return is_array;
}

int mixing_prepare(struct spool *spool)
{
    struct order *order = &spool->order;
    struct string_list queue = {0};
    int top = open(order->destination, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int error = top < 0 ? -errno : string_list_add(&queue, "") ? add_stand_in(spool, "") : -ENOMEM;
    for (size_t i = 0; !error && i < queue.count; i++)
        if (search_dir(order, top, queue.items[i], &queue) && i > 0)
            error = add_stand_in(spool, queue.items[i]);
    string_list_clear(&queue);
    close_open(&top);
    return error;
}

/* Looks below `path` at the destination for a file that is not the job's, and leaves its name in
 * `path`. Returns 1 if there is one, 0 if not, or a negative errno.
 * NOLINTNEXTLINE(misc-no-recursion): as deep as a path is long */
static int find_leftover(const struct upload *upload, char path[static PATH_MAX])
{
    size_t length = strlen(path);
    struct stat st;
    int fd = openat(upload->to, length ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        int error = errno;
        close_open(&fd);
        return error == ENOENT || error == ENOTDIR ? 0 : -error;
    }
    int found = 0;
    const struct dirent *entry;
    while (!found && (entry = next_entry(dir))) {
        snprintf(path + length, PATH_MAX - length, "%s%s", length ? "/" : "", entry->d_name);
        const struct parcel *parcel = inventory_find(&upload->inventory, path);
        if (entry->d_type == DT_DIR ||
            (entry->d_type == DT_UNKNOWN &&
             fstatat(fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode)))
            found = strlen(path) < PATH_MAX - 1 ? find_leftover(upload, path) : -ENAMETOOLONG;
        else
            found = !parcel || !(parcel->local.mode || parcel->is_ours || parcel->tried);
    }
    found = found ? found : -errno;
    closedir(dir);
    return found;
}

/* A directory that has been found free of old files is not searched again. */
static int check_dir(struct upload *upload, const char *path)
{
    char leftover[PATH_MAX];
    struct tracking *tracking = upload->tracking;
    struct parcel *parcel = inventory_find(&upload->inventory, path);
    if (*tracking->mixed.file || (parcel && (parcel->is_unmixed || parcel->is_ours)))
        return 0;
    snprintf(leftover, sizeof leftover, "%s", path);
    int error = upload_reach(upload);
    int found = error ? 0 : find_leftover(upload, leftover);
    if (error || found < 0)
        return upload_fail(upload, error ? error : found, upload->spool->order.destination, path);
    if (found) {
        snprintf(tracking->mixed.dir, PATH_MAX, "%s", path);
        snprintf(tracking->mixed.file, PATH_MAX, "%s", leftover);
    } else if (parcel) {
        parcel->is_unmixed = true;
    }
    return 0;
}

static bool has_stand_in(const struct order *order, const char *path)
{
    for (size_t i = 0; i < order->stand_ins.count; i++)
        if (strcmp(strchr(order->stand_ins.items[i], ' ') + 1, path) == 0)
            return true;
    return false;
}

/* A job that removes its whole directory for good is cleaning up, and has nothing to mix. */
int mixing_find(struct upload *upload)
{
    const struct order *order = &upload->spool->order;
    const struct inventory *inventory = &upload->inventory;
    int error = 0;
    *upload->tracking->mixed.file = '\0';
    for (size_t i = 0; !error && upload->from >= 0 && i < order->stand_ins.count; i++) {
        char *path;
        uint64_t identity = strtoull(order->stand_ins.items[i], &path, 16);
        if (identity_of(upload->from, path + 1) != identity)
            error = check_dir(upload, path + 1);
    }
    for (size_t i = 1; !error && order->stand_ins.count && i < inventory->count; i++) {
        const struct parcel *parcel = inventory->parcels[i];
        const struct parcel *dir = parcel->parent;
        bool was_missed = parcel->verdict == VERDICT_FREE ||
                          (parcel->verdict >= VERDICT_SAME && order->may_hide_arrays);
        if (was_missed && parcel_is_pending(parcel) && !has_stand_in(order, dir->path) &&
            describes_array(upload->from, parcel->path))
            error = check_dir(upload, dir->path);
    }
    return error;
}
