#include "archive/extract.h"

#include "util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Where a member goes: an open directory, and a name in it. The name is empty for the top itself.
 */
struct spot {
    int dir;
    char name[PATH_MAX];
};

static int enter(struct extraction *extraction, struct spot *spot)
{
    struct stat st;
    if (mkdirat(spot->dir, spot->name, 0700) == 0)
        extraction->charged += DISK_BLOCK;
    else if (errno != EEXIST)
        return -errno;
    int inner = openat(spot->dir, spot->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (inner < 0)
        return -errno;
    close(spot->dir);
    spot->dir = inner;
    return fstat(inner, &st) < 0 ? -errno
           : S_ISDIR(st.st_mode) ? 0
           : S_ISLNK(st.st_mode) ? ARCHIVES_OUTSIDE
                                 : -ENOTDIR;
}

/* Makes the directories on the way, and follows no link. Closing the spot's directory is always
 * due. */
static int find_spot(struct extraction *extraction, const char *path, struct spot *spot)
{
    *spot = (struct spot){fcntl(extraction->dir, F_DUPFD_CLOEXEC, 0), ""};
    int error = spot->dir < 0              ? -errno
                : *path == '/'             ? ARCHIVES_OUTSIDE
                : strlen(path) >= PATH_MAX ? -ENAMETOOLONG
                                           : 0;
    for (size_t length; !error && *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") >= length) {
            error = length == 2 ? ARCHIVES_OUTSIDE : 0;
            continue;
        }
        error = *spot->name ? enter(extraction, spot) : 0;
        snprintf(spot->name, sizeof spot->name, "%.*s", (int)length, path);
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

/* What a header says of the size may be false, so room is taken as the bytes come. */
static int fill(struct extraction *extraction, struct archive_entry *entry, int fd,
                uint64_t *reserved)
{
    const void *data;
    size_t size;
    uint64_t offset, written = 0, end = 0;
    int error = reserve(extraction, reserved, COPY_OVERHEAD);
    while (!error && (error = members_read(extraction->members, &data, &size, &offset)) == 0 &&
           data) {
        written = offset == end ? written + size : copy_charge(written) + DISK_BLOCK + size;
        end = offset + size;
        error = reserve(extraction, reserved, COPY_OVERHEAD + copy_charge(written));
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
                    const struct spot *spot)
{
    char name[KEY_TEXT + 1];
    uint64_t reserved = 0;
    struct key key = key_of(extraction, extraction->files++);
    key_format(key, name);
    (void)quota_remove(extraction->quota, key, NULL); /* of a try that was killed */
    int fd = openat(spot->dir, spot->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    la.entry_mode(entry) & S_IXUSR ? 0500 : 0400);
    if (fd < 0)
        return -errno;
    int error = fill(extraction, entry, fd, &reserved);
    if ((close(fd) < 0 ||
         (!error && linkat(spot->dir, spot->name, extraction->cache->copies, name, 0) < 0)) &&
        !error)
        error = -errno;
    quota_settle(extraction->quota, reserved, error ? 0 : reserved);
    return error;
}

static bool is_same_file(const struct spot *a, const struct spot *b)
{
    struct stat left, right;
    return fstatat(a->dir, a->name, &left, AT_SYMLINK_NOFOLLOW) == 0 &&
           fstatat(b->dir, b->name, &right, AT_SYMLINK_NOFOLLOW) == 0 &&
           left.st_ino == right.st_ino;
}

/* tar stores a file that it was given twice as a link to itself. */
static int put_hard_link(struct extraction *extraction, const char *target, const struct spot *spot)
{
    struct spot first;
    int error = find_spot(extraction, target, &first);
    if (!error && !is_same_file(&first, spot)) {
        (void)unlinkat(spot->dir, spot->name, 0);
        error = linkat(first.dir, first.name, spot->dir, spot->name, 0) < 0 ? -errno : 0;
    }
    close_open(&first.dir);
    return error;
}

/* A later member replaces one of the same name, as in tar. Devices and FIFOs are passed over. */
static int put(struct extraction *extraction, struct archive_entry *entry, struct spot *spot)
{
    mode_t mode = la.entry_mode(entry);
    if (S_ISDIR(mode))
        return *spot->name ? enter(extraction, spot) : 0;
    if (!*spot->name)
        return ARCHIVES_OUTSIDE;
    if (!la.entry_hardlink(entry))
        (void)unlinkat(spot->dir, spot->name, 0);
    if (S_ISREG(mode) && !la.entry_hardlink(entry))
        return put_file(extraction, entry, spot);
    extraction->charged += COPY_OVERHEAD;
    if (la.entry_hardlink(entry))
        return put_hard_link(extraction, la.entry_hardlink(entry), spot);
    if (S_ISLNK(mode) && !la.entry_symlink(entry))
        return ARCHIVES_DAMAGED;
    return S_ISLNK(mode) && symlinkat(la.entry_symlink(entry), spot->dir, spot->name) < 0 ? -errno
                                                                                          : 0;
}

int extract_all(struct extraction *extraction)
{
    struct archive_entry *entry;
    int error = members_open(extraction->members);
    extraction->capacity = quota_capacity(extraction->quota);
    while (!error) {
        struct spot spot;
        *extraction->member = '\0';
        if ((error = members_next(extraction->members, &entry)) || !entry)
            break;
        snprintf(extraction->member, PATH_MAX, "%s", la.entry_pathname(entry));
        if ((error = find_spot(extraction, la.entry_pathname(entry), &spot)) == 0)
            error = put(extraction, entry, &spot);
        close_open(&spot.dir);
        if (!error && extraction->charged > extraction->capacity)
            error = -ENOSPC;
    }
    return error == -ENOSPC || error == -EDQUOT ? ARCHIVES_TOO_LARGE : error;
}

void extraction_undo(const struct extraction *extraction)
{
    for (uint64_t number = 0; number < extraction->files; number++)
        (void)quota_remove(extraction->quota, key_of(extraction, number), NULL);
}
