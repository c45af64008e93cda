/* The tree is TREE/NAME. TREE/.count says how much it had, in case a cleaner removes some of it.
 * Each file also gets a name among the cache's copies, by which it counts in the quota. No member
 * may land outside the tree. */
#include "archive/unpack.h"

#include "cache/trees.h"
#include "fetch/timestamps.h"
#include "node/kernel.h"
#include "sys/numbers.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "util/paths.h"
#include "util/replace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

/* The state of putting an archive's members into a directory. */
struct extraction {
    struct members *members;
    struct quota *quota;
    int dir;
    uint64_t seed; /* the tree's fingerprint, with which its files' keys start */
    time_t until;  /* of their pins */
    uint64_t files, charged, capacity;
};

/* Where a member goes: an open directory, and a name in it, which is empty for the top itself. */
struct location {
    int dir;
    char name[PATH_MAX];
};

static void location_close(struct location *location)
{
    close_open(&location->dir);
}

static int enter(struct extraction *extraction, struct location *location)
{
    struct stat st;
    if (mkdirat(location->dir, location->name, 0700) == 0)
        extraction->charged += DISK_BLOCK;
    else if (errno != EEXIST)
        return -errno;
    int inner = openat(location->dir, location->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (inner < 0)
        return -errno;
    close(location->dir);
    location->dir = inner;
    return fstat(inner, &st) < 0 ? -errno
           : S_ISDIR(st.st_mode) ? 0
           : S_ISLNK(st.st_mode) ? ARCHIVES_OUTSIDE
                                 : -ENOTDIR;
}

/* Makes the directories on the way, and follows no link. Close the location in any case. */
static int find_location(struct extraction *extraction, const char *path, struct location *location)
{
    *location = (struct location){fcntl(extraction->dir, F_DUPFD_CLOEXEC, 0), ""};
    int error = location->dir < 0          ? -errno
                : *path == '/'             ? ARCHIVES_OUTSIDE
                : strlen(path) >= PATH_MAX ? -ENAMETOOLONG
                                           : 0;
    for (size_t length; !error && *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") >= length) {
            error = length == 2 ? ARCHIVES_OUTSIDE : 0;
            continue;
        }
        error = *location->name ? enter(extraction, location) : 0;
        snprintf(location->name, sizeof location->name, "%.*s", (int)length, path);
    }
    return error;
}

static struct key key_of(const struct extraction *extraction, uint64_t number)
{
    return (struct key){extraction->seed, hash_mix(extraction->seed, number)};
}

static int reserve(struct extraction *extraction, uint64_t *reserved, uint64_t needed)
{
    if (needed <= *reserved)
        return 0;
    extraction->charged += needed - *reserved;
    int error = extraction->charged > extraction->capacity
                    ? -ENOSPC
                    : quota_reserve(extraction->quota, needed - *reserved);
    if (!error)
        *reserved = needed;
    return error;
}

/* A header may lie about the size, so room is reserved as the bytes come. */
static int fill(struct extraction *extraction, struct archive_entry *entry, int fd,
                uint64_t *reserved)
{
    const void *data;
    size_t size;
    uint64_t offset, written = 0, end = 0;
    int error = reserve(extraction, reserved, COPY_OVERHEAD);
    while (!error && (error = members_read(extraction->members, &data, &size, &offset)) == 0 &&
           data) {
        written = offset == end ? written + size : copy_footprint(written) + DISK_BLOCK + size;
        end = offset + size;
        error = reserve(extraction, reserved, COPY_OVERHEAD + copy_footprint(written));
        if (!error)
            error = write_all_at(fd, data, size, offset);
    }
    const struct timespec times[] = {{.tv_sec = extraction->until},
                                     {la.entry_mtime(entry), la.entry_mtime_nsec(entry)}};
    if (!error && la.entry_size(entry) > (la_int64_t)end && ftruncate(fd, la.entry_size(entry)) < 0)
        error = -errno;
    return !error && futimens(fd, times) < 0 ? -errno : error;
}

static int put_file(struct extraction *extraction, struct archive_entry *entry,
                    const struct location *location)
{
    uint64_t reserved = 0;
    struct key key = key_of(extraction, extraction->files++);
    (void)quota_remove(extraction->quota, key, NULL); /* a killed attempt may have left it */
    int fd = openat(location->dir, location->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    la.entry_mode(entry) & S_IXUSR ? 0500 : 0400);
    if (fd < 0)
        return -errno;
    int error = fill(extraction, entry, fd, &reserved);
    if (close(fd) < 0 && !error)
        error = -errno;
    if (!error)
        error = quota_add(extraction->quota, key, location->dir, location->name);
    quota_settle(extraction->quota, reserved, error ? 0 : reserved);
    return error;
}

static bool is_same_file(const struct location *a, const struct location *b)
{
    struct stat left, right;
    return fstatat(a->dir, a->name, &left, AT_SYMLINK_NOFOLLOW) == 0 &&
           fstatat(b->dir, b->name, &right, AT_SYMLINK_NOFOLLOW) == 0 &&
           left.st_ino == right.st_ino;
}

/* tar stores a file that it was given twice as a link to itself. */
static int put_hard_link(struct extraction *extraction, const char *target,
                         const struct location *location)
{
    AUTO(location_close) struct location first = {.dir = -1};
    int error = find_location(extraction, target, &first);
    if (error || is_same_file(&first, location))
        return error;
    (void)unlinkat(location->dir, location->name, 0);
    return linkat(first.dir, first.name, location->dir, location->name, 0) < 0 ? -errno : 0;
}

/* A later member replaces one of the same name, as in tar. Devices and FIFOs are passed over. */
static int put(struct extraction *extraction, struct archive_entry *entry,
               struct location *location)
{
    mode_t mode = la.entry_mode(entry);
    if (S_ISDIR(mode))
        return *location->name ? enter(extraction, location) : 0;
    if (!*location->name)
        return ARCHIVES_OUTSIDE;
    if (!la.entry_hardlink(entry))
        (void)unlinkat(location->dir, location->name, 0);
    if (S_ISREG(mode) && !la.entry_hardlink(entry))
        return put_file(extraction, entry, location);
    extraction->charged += COPY_OVERHEAD;
    if (la.entry_hardlink(entry))
        return put_hard_link(extraction, la.entry_hardlink(entry), location);
    if (S_ISLNK(mode) && !la.entry_symlink(entry))
        return ARCHIVES_DAMAGED;
    return S_ISLNK(mode) && symlinkat(la.entry_symlink(entry), location->dir, location->name) < 0
               ? -errno
               : 0;
}

/* Names the member that has failed, unless the archive as a whole is too large. */
static int extract_all(struct extraction *extraction, char failed[static PATH_MAX])
{
    struct archive_entry *entry;
    int error = members_open(extraction->members);
    extraction->capacity = quota_capacity(extraction->quota);
    while (!error && (error = members_next(extraction->members, &entry)) == 0 && entry) {
        AUTO(location_close) struct location location = {.dir = -1};
        if ((error = find_location(extraction, la.entry_pathname(entry), &location)) == 0)
            error = put(extraction, entry, &location);
        if (!error && extraction->charged > extraction->capacity)
            error = -ENOSPC;
        if (error && error != -ENOSPC && error != -EDQUOT)
            snprintf(failed, PATH_MAX, "%s", la.entry_pathname(entry));
    }
    return error == -ENOSPC || error == -EDQUOT ? ARCHIVES_TOO_LARGE : error;
}

#define COUNT ".count"

enum { LOCK_PAUSE = 50 * MILLISECOND, RATE_POLL = 10 * MILLISECOND, COUNT_TEXT = 64 };
enum { LONGEST_UNPACKING = 24 * 3600 }; /* seconds, for which an unfinished tree is pinned */

/* Shows other runs that this one is alive, and keeps the reading within the rate. */
static bool note_progress(void *context, uint64_t read)
{
    const struct unpacking *unpacking = context;
    const struct cache *cache = unpacking->plan->cache;
    cache->run->helper.alive_at = shm_now(cache->shm);
    while (unpacking->rate &&
           (double)read > (double)unpacking->rate * seconds_since(unpacking->began) &&
           !unpacking->is_stopped())
        usleep(RATE_POLL);
    unpacking->progress(unpacking->context, read);
    return !unpacking->is_stopped();
}

/* The path is kept as it was given, since a link to an archive may have an ending that its target
 * lacks. */
int unpack_open(struct unpacking *unpacking, const char *path)
{
    struct cache *cache = unpacking->plan->cache;
    struct attrs attrs;
    unpacking->began = time_now();
    unpacking->members = (struct members){&unpacking->file, note_progress, .context = unpacking};
    cache->run->helper.alive_at = shm_now(cache->shm);
    unpacking->quota = quota_new(cache, unpacking->plan->limits);
    int error = unpacking->quota ? attrs_fresh(path, true, true, &attrs) : -ENOMEM;
    char *real = error ? NULL : realpath(path, NULL);
    if (!real)
        return error ? error : -errno;
    unpacking->file = (struct found){.real = real,
                                     .id = attrs.id,
                                     .size = attrs.size,
                                     .mtime = attrs.mtime,
                                     .ctime = attrs.ctime,
                                     .mode = attrs.mode};
    return absolute_path(path, &unpacking->file.path);
}

void unpack_close(struct unpacking *unpacking)
{
    quota_free(unpacking->quota);
    free(unpacking->file.path);
    free(unpacking->file.real);
}

/* If another file with the same attributes could have taken the archive's place, no earlier tree
 * can be used, so the salt is one that no other run has. */
static uint64_t salt_for(const struct engine_plan *plan, const char *path)
{
    struct attrs attrs;
    struct device_clocks clocks;
    device_clocks_init(&clocks, plan->cache);
    struct volume volume = volume_of(mounts_find(plan->mounts, path));
    if (attrs_get(AT_FDCWD, path, 0, &attrs) == 0 &&
        timestamps_show_changes(&clocks, volume, path, &attrs))
        return 0;
    return hash_mix(plan->cache->shm->token, plan->cache->run->started);
}

static uint64_t fingerprint_of(const struct unpacking *unpacking)
{
    const struct found *file = &unpacking->file;
    const uint64_t words[] = {file->size,   (uint64_t)file->mtime.sec, file->mtime.nsec,
                              file->id.ino, (uint64_t)file->ctime.sec, file->ctime.nsec};
    uint64_t hash = hash_text(file->path, strlen(file->path)) ^ unpacking->salt;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = hash_mix(hash, words[i]);
    return hash;
}

/* Counts the files, extends their pins, and makes the directories read-only.
 * NOLINTNEXTLINE(misc-no-recursion): as deep as a path is long */
static void seal(struct unpacking *unpacking, int parent, const char *name)
{
    const struct timespec times[] = {{.tv_sec = unpacking->until}, {.tv_nsec = UTIME_OMIT}};
    AUTO_CLOSEDIR DIR *dir = NULL;
    if (open_dir(parent, name, &dir) < 0)
        return;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        struct stat st;
        if (is_dot_or_dots(entry->d_name) ||
            fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISDIR(st.st_mode))
            seal(unpacking, dirfd(dir), entry->d_name);
        else if (S_ISREG(st.st_mode) && st.st_atime < unpacking->until && !unpacking->only_look)
            (void)utimensat(dirfd(dir), entry->d_name, times, AT_SYMLINK_NOFOLLOW);
        unpacking->files += !S_ISDIR(st.st_mode);
        unpacking->bytes += S_ISREG(st.st_mode) ? (uint64_t)st.st_size : 0;
    }
    (void)fchmod(dirfd(dir), 0500);
}

static void count(struct unpacking *unpacking, int parent, const char *name,
                  char out[static COUNT_TEXT])
{
    unpacking->files = unpacking->bytes = 0;
    seal(unpacking, parent, name);
    snprintf(out, COUNT_TEXT, "%" PRIu64 " %" PRIu64, unpacking->files, unpacking->bytes);
}

static bool is_there(struct unpacking *unpacking, const char *path)
{
    char noted[COUNT_TEXT], found[COUNT_TEXT];
    if (kernel_read(noted, sizeof noted, "%s/" COUNT, path) <= 0 ||
        (!unpacking->only_look && tree_keep(path, unpacking->until) < 0))
        return false;
    count(unpacking, AT_FDCWD, unpacking->tree, found);
    return unpacking->was_there = strcmp(noted, found) == 0;
}

/* Returns a locked descriptor of the temporary directory. The previous holder of the lock may have
 * renamed or removed that, so it is checked afterwards. */
static int lock_temp(struct unpacking *unpacking, const char *temp)
{
    for (;; usleep(LOCK_PAUSE)) {
        struct stat held, named;
        if (mkdir(temp, 0700) < 0 && errno != EEXIST)
            return -errno;
        AUTO_CLOSE int fd = open(temp, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 && errno != ENOENT)
            return -errno;
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &held) == 0 &&
            stat(temp, &named) == 0 && held.st_ino == named.st_ino)
            return take_fd(&fd);
        if (!note_progress(unpacking, 0))
            return -EINTR;
    }
}

static int publish(struct unpacking *unpacking, int fd, const char *temp, const char *path)
{
    char text[COUNT_TEXT], file[PATH_MAX + 32];
    count(unpacking, fd, basename(unpacking->tree), text);
    snprintf(file, sizeof file, "%s/" COUNT, temp);
    int error = replace_file(file, text, strlen(text));
    if (error || (error = tree_keep(temp, unpacking->until)))
        return error;
    return rename(temp, path) < 0 ? -errno : 0;
}

static int build(struct unpacking *unpacking, int fd, const char *temp, const char *path)
{
    const char *name = basename(unpacking->tree);
    struct extraction extraction = {&unpacking->members, unpacking->quota, -1,
                                    fingerprint_of(unpacking), .until = unpacking->until};
    remove_tree(AT_FDCWD, path);
    remove_tree(fd, name);
    int error =
        mkdirat(fd, name, 0700) < 0 || (extraction.dir = openat(fd, name, O_PATH | O_CLOEXEC)) < 0
            ? -errno
            : tree_keep(temp, time(NULL) + LONGEST_UNPACKING);
    if (!error && (error = extract_all(&extraction, unpacking->member)) == 0)
        error = publish(unpacking, fd, temp, path);
    if (error) {
        const char *detail = error == ARCHIVES_DAMAGED ? members_detail(&unpacking->members) : NULL;
        snprintf(unpacking->detail, sizeof unpacking->detail, "%s", detail ? detail : "");
        /* The files' names among the copies would outlast the tree. */
        for (uint64_t number = 0; number < extraction.files; number++)
            (void)quota_remove(unpacking->quota, key_of(&extraction, number), NULL);
    }
    members_close(&unpacking->members);
    close_open(&extraction.dir);
    return error;
}

int unpack_tree(struct unpacking *unpacking)
{
    char path[PATH_MAX], temp[PATH_MAX + 8];
    const struct found *file = &unpacking->file;
    const char *name = basename(file->path);
    int length = (int)(strlen(name) - archive_ending(name));
    if (*name == '.')
        length = (int)strlen(name = "archive");
    unpacking->salt = salt_for(unpacking->plan, file->real);
    int error = trees_path(unpacking->plan->cache, fingerprint_of(unpacking), path);
    if (error || snprintf(unpacking->tree, PATH_MAX, "%s/%.*s", path, length, name) >= PATH_MAX)
        return error ? error : -ENAMETOOLONG;
    if (is_there(unpacking, path))
        return 0;
    if (file->size > quota_capacity(unpacking->quota))
        return ARCHIVES_TOO_LARGE;
    if (unpacking->only_look)
        return 0;
    snprintf(temp, sizeof temp, "%s" TREE_DRAFT, path);
    AUTO_CLOSE int fd = lock_temp(unpacking, temp);
    if (fd < 0)
        return fd;
    if (is_there(unpacking, path) || (error = build(unpacking, fd, temp, path)))
        remove_tree(AT_FDCWD, temp);
    return error;
}
