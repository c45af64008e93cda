/* The tree is TREE/NAME, and TREE/.count says how much it had, in case a cleaner takes some. */
#include "archive/unpack.h"

#include "archive/extract.h"
#include "cache/trees.h"
#include "node/kernel.h"
#include "util/files.h"
#include "util/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define COUNT ".count"

enum { LOCK_PAUSE = 50 * MILLISECOND, COUNT_TEXT = 64, LONGEST_UNPACKING = 24 * 3600 };

static uint64_t fingerprint_of(const struct unpacking *unpacking)
{
    const struct found *file = unpacking->members.file;
    const uint64_t words[] = {file->size,   (uint64_t)file->mtime.sec, file->mtime.nsec,
                              file->id.ino, (uint64_t)file->ctime.sec, file->ctime.nsec};
    uint64_t hash = hash_text(file->path, strlen(file->path)) ^ unpacking->salt;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = hash_mix(hash, words[i]);
    return hash;
}

/* Counts the files, lengthens their pins, and makes the directories read-only.
 * NOLINTNEXTLINE(misc-no-recursion): as deep as a path is long */
static void seal(struct unpacking *unpacking, int parent, const char *name)
{
    const struct timespec times[] = {{.tv_sec = unpacking->until}, {.tv_nsec = UTIME_OMIT}};
    DIR *dir = open_dir(parent, name);
    if (!dir)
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
    closedir(dir);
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

/* Returns the draft, locked, or a negative errno. Its last holder may rename or remove it. */
static int lock_draft(const struct members *members, const char *draft)
{
    for (;; usleep(LOCK_PAUSE)) {
        struct stat held, named;
        if (mkdir(draft, 0700) < 0 && errno != EEXIST)
            return -errno;
        int fd = open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 && errno != ENOENT)
            return -errno;
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &held) == 0 &&
            stat(draft, &named) == 0 && held.st_ino == named.st_ino)
            return fd;
        close_open(&fd);
        if (!members->progress(members->context, 0))
            return -EINTR;
    }
}

static int publish(struct unpacking *unpacking, int fd, const char *draft, const char *path)
{
    char text[COUNT_TEXT], file[PATH_MAX + 32];
    count(unpacking, fd, basename(unpacking->tree), text);
    snprintf(file, sizeof file, "%s/" COUNT, draft);
    int error = replace_file(file, text, strlen(text));
    if (error || (error = tree_keep(draft, unpacking->until)))
        return error;
    return rename(draft, path) < 0 ? -errno : 0;
}

static int build(struct unpacking *unpacking, int fd, const char *draft, const char *path)
{
    const char *name = basename(unpacking->tree);
    struct extraction extraction = {&unpacking->members,       unpacking->cache,
                                    unpacking->quota,          -1,
                                    fingerprint_of(unpacking), .until = unpacking->until};
    remove_tree(AT_FDCWD, path);
    remove_tree(fd, name);
    int error =
        mkdirat(fd, name, 0700) < 0 || (extraction.dir = openat(fd, name, O_PATH | O_CLOEXEC)) < 0
            ? -errno
            : tree_keep(draft, time(NULL) + LONGEST_UNPACKING);
    if (!error && (error = extract_all(&extraction)) == 0)
        error = publish(unpacking, fd, draft, path);
    if (error) {
        const char *complaint =
            error == ARCHIVES_DAMAGED ? members_complaint(&unpacking->members) : NULL;
        snprintf(unpacking->complaint, sizeof unpacking->complaint, "%s",
                 complaint ? complaint : "");
        if (error != ARCHIVES_TOO_LARGE)
            memcpy(unpacking->member, extraction.member, PATH_MAX);
        extraction_undo(&extraction);
    }
    members_close(&unpacking->members);
    close_open(&extraction.dir);
    return error;
}

int unpack_tree(struct unpacking *unpacking)
{
    char path[PATH_MAX], draft[PATH_MAX + 8];
    const struct found *file = unpacking->members.file;
    const char *name = basename(file->path);
    int length = (int)(strlen(name) - archive_ending(name));
    if (*name == '.')
        length = (int)strlen(name = "archive");
    int error = trees_path(unpacking->cache, fingerprint_of(unpacking), path);
    if (error || snprintf(unpacking->tree, PATH_MAX, "%s/%.*s", path, length, name) >= PATH_MAX)
        return error ? error : -ENAMETOOLONG;
    if (is_there(unpacking, path))
        return 0;
    if (file->size > quota_capacity(unpacking->quota))
        return ARCHIVES_TOO_LARGE;
    if (unpacking->only_look)
        return 0;
    snprintf(draft, sizeof draft, "%s" TREE_DRAFT, path);
    int fd = lock_draft(&unpacking->members, draft);
    if (fd < 0)
        return fd;
    if (is_there(unpacking, path) || (error = build(unpacking, fd, draft, path)))
        remove_tree(AT_FDCWD, draft);
    close(fd);
    return error;
}
