#include "writeback/entries.h"
#include "shm/shm.h"
#include "sys/path.h"
#include "util/array.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/paths.h"
#include "util/strings.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

/* Seconds. A temporary name is gone by then, and the next change is sure to move the ctime. */
static const double settling = 1, coarse_settling = 2;

struct scan {
    struct entries *entries;
    char path[PATH_MAX + NAME_MAX + 1];
    int error;
    char *failed_path;
};

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct spool_entry *)left)->path,
                  ((const struct spool_entry *)right)->path);
}

struct spool_entry *entries_find(const struct entries *entries, const char *path)
{
    void *const *node = tfind(&(struct spool_entry){.path = path}, &entries->by_path, by_path);
    return node ? *node : NULL;
}

static struct spool_entry *add(struct entries *entries, struct spool_entry *parent,
                               const char *path)
{
    size_t size = strlen(path) + 1;
    struct spool_entry *entry = calloc(1, sizeof *entry + size);
    if (entry)
        entry->path = memcpy(entry + 1, path, size);
    if (!entry || !ARRAY_RESERVE(entries->list, entries->capacity, entries->count + 1) ||
        !tsearch(entry, &entries->by_path, by_path)) {
        free(entry);
        return NULL;
    }
    if ((entry->parent = parent)) {
        parent->children++;
        entry->depth = (uint16_t)(parent->depth + 1);
    }
    for (size_t i = 0; parent && i < entries->last->count; i++)
        entry->is_last |= path_matches(entries->last->items[i], path);
    return entries->list[entries->count++] = entry;
}

bool entries_init(struct entries *entries, const struct string_list *last)
{
    *entries = (struct entries){.last = last};
    struct spool_entry *root = add(entries, NULL, "");
    if (root)
        root->local.mode = root->sent.mode = S_IFDIR;
    return root;
}

void entries_free(struct entries *entries)
{
    tdestroy(entries->by_path, free);
    free(entries->list);
    *entries = (struct entries){0};
}

struct spool_entry *entries_get(struct entries *entries, const char *path)
{
    char part[PATH_MAX];
    struct spool_entry *entry = entries_find(entries, path);
    if (entry)
        return entry;
    entry = entries->list[0];
    for (const char *end = path; entry && *end;) {
        end = strchrnul(end + 1, '/');
        snprintf(part, sizeof part, "%.*s", (int)(end - path), path);
        struct spool_entry *child = entries_find(entries, part);
        entry = child ? child : add(entries, entry, part);
    }
    return entry;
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

uint64_t signature_of(const struct attrs *attrs)
{
    uint64_t hash = hash_mix(attrs->mode & S_IFMT, attrs->size);
    return S_ISDIR(attrs->mode) ? DIR_SIGNATURE
                                : hash_stamp(hash, attrs->mtime.sec, attrs->mtime.nsec) | 1;
}

bool entry_matches(const struct spool_entry *entry, const struct attrs *there)
{
    return signature_of(there) == entry->signature || signature_of(there) == entry->attempted ||
           (entry->attempted == ANY_SIGNATURE && !S_ISDIR(there->mode));
}

bool entry_has_changed_type(const struct spool_entry *entry)
{
    return entry->local.mode && entry->sent.mode &&
           S_ISDIR(entry->local.mode) != S_ISDIR(entry->sent.mode);
}

bool entry_is_pending(const struct spool_entry *entry)
{
    if (S_ISDIR(entry->local.mode))
        return !S_ISDIR(entry->sent.mode);
    return entry->local.mode && entry->local.fingerprint != entry->sent.fingerprint;
}

void entry_forget(struct spool_entry *entry)
{
    entry->sent = (struct version){0};
    entry->arrival.ino = entry->signature = entry->attempted = entry->digest = 0;
    entry->is_ours = entry->is_exclusive = false;
    entry->verdict = VERDICT_NONE;
}

/* What the job removes or replaces while we look is simply not there. */
static void note_failure(struct scan *scan, int error)
{
    if (scan->error || error == ENOENT || error == ENOTDIR || error == ELOOP)
        return;
    scan->error = -error;
    snprintf(scan->failed_path, PATH_MAX, "%.*s", PATH_MAX - 1, scan->path);
}

static void note_change(const struct scan *scan, struct spool_entry *entry, int dir,
                        const struct stat *st)
{
    struct attrs attrs;
    entry->ino = st->st_ino;
    entry->changed =
        nanoseconds_of((struct stamp){st->st_ctim.tv_sec, (uint32_t)st->st_ctim.tv_nsec, 0});
    entry->changed_in = scan->entries->scans;
    entry->settled_at = clock_now() + (st->st_ctim.tv_nsec ? settling : coarse_settling);
    if (!entry->failures)
        entry->retry_at = 0;
    if (entry->verdict > VERDICT_KNOWN || (entry->local.mode ^ st->st_mode) & S_IFMT)
        entry->verdict = VERDICT_NONE;
    if (entry->local.mode)
        return;
    bool has_birth =
        attrs_get(dir, basename(entry->path), AT_SYMLINK_NOFOLLOW, &attrs) == 0 && attrs.btime.sec;
    entry->born = has_birth ? nanoseconds_of(attrs.btime) : entry->changed;
    entry->appeared_in = scan->entries->scans;
}

static struct spool_entry *observe(struct scan *scan, struct spool_entry *parent, int dir,
                                   const struct stat *st)
{
    struct entries *entries = scan->entries;
    if (!S_ISREG(st->st_mode) && !S_ISDIR(st->st_mode) && !S_ISLNK(st->st_mode)) {
        entries->specials++;
        return NULL;
    }
    struct spool_entry *entry = entries_find(entries, scan->path);
    if (!entry && !(entry = add(entries, parent, scan->path))) {
        note_failure(scan, ENOMEM);
        return NULL;
    }
    struct version version = version_of(st);
    if (version.fingerprint != entry->local.fingerprint)
        note_change(scan, entry, dir, st);
    entry->local = version;
    entry->size = S_ISREG(st->st_mode) ? (uint64_t)st->st_size : 0;
    entry->seen = entries->scans;
    return entry;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a path is long */
static void scan_dir(struct scan *scan, struct spool_entry *parent, int above, const char *name)
{
    size_t length = strlen(scan->path);
    DIR *dir = open_dir(above, name);
    for (const struct dirent *dirent; dir && (errno = 0, dirent = readdir(dir));
         scan->path[length] = '\0') {
        struct stat st;
        struct spool_entry *entry;
        if (is_dot_or_dots(dirent->d_name))
            continue;
        int added = sprintf(scan->path + length, "%s%s", length ? "/" : "", dirent->d_name);
        if (length + (size_t)added >= PATH_MAX)
            note_failure(scan, ENAMETOOLONG);
        else if (fstatat(dirfd(dir), dirent->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            note_failure(scan, errno);
        else if ((entry = observe(scan, parent, dirfd(dir), &st)) && S_ISDIR(st.st_mode))
            scan_dir(scan, entry, dirfd(dir), dirent->d_name);
    }
    if (errno)
        note_failure(scan, errno);
    if (dir)
        closedir(dir);
}

static bool is_void(const struct spool_entry *entry)
{
    return !entry->local.mode && !entry->sent.mode && !entry->attempted && !entry->children &&
           !entry->sender;
}

/* Children first, so that a directory can go with them. */
static void drop_unseen(struct entries *entries)
{
    size_t kept = 1;
    for (size_t i = entries->count - 1; i > 0; i--) {
        struct spool_entry *entry = entries->list[i];
        if (entry->seen != entries->scans && (entry->local.mode || entries->scans == 1)) {
            entry->local = (struct version){0};
            entry->verdict = VERDICT_NONE;
            if (entry->sent.mode)
                entries->vanished_at = clock_now();
        }
        if (is_void(entry)) {
            entry->parent->children--;
            (void)tdelete(entry, &entries->by_path, by_path);
            free(entry);
            entries->list[i] = NULL;
        }
    }
    for (size_t i = 1; i < entries->count; i++)
        if (entries->list[i])
            entries->list[kept++] = entries->list[i];
    entries->count = kept;
}

int entries_scan(struct entries *entries, const char *dir, char failed_path[static PATH_MAX])
{
    struct scan scan = {entries, .failed_path = failed_path};
    entries->scans++;
    entries->specials = 0;
    scan_dir(&scan, entries->list[0], AT_FDCWD, dir);
    if (!scan.error)
        drop_unseen(entries);
    return scan.error;
}

#define FILE_NAME "journal"

enum kind { KIND_ATTEMPTED = 'T', KIND_OURS = 'S', KIND_THEIRS = 'F' };
enum field { MODE, FINGERPRINT, DIGEST, SIGNATURE, LENGTH, FIELDS };

int journal_open(const struct spool *spool)
{
    int fd = openat(spool->fd, FILE_NAME, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : fd;
}

static void append(int journal, enum kind kind, struct version version, uint64_t signature,
                   const struct spool_entry *entry)
{
    char text[PATH_MAX + 128];
    int length =
        snprintf(text, sizeof text, "%c%c %" PRIx32 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %zx %s",
                 0, kind, version.mode, version.fingerprint, entry->digest, signature,
                 strlen(entry->path), entry->path);
    (void)!write(journal, text, (size_t)length + 1);
}

void journal_attempt(int journal, const struct spool_entry *entry)
{
    append(journal, KIND_ATTEMPTED, entry->local, entry->attempted, entry);
}

void journal_sent(int journal, const struct spool_entry *entry)
{
    append(journal, entry->is_ours ? KIND_OURS : KIND_THEIRS, entry->sent, entry->signature, entry);
}

/* A damaged entry must not lead out of the destination. */
static bool is_inside(const char *path)
{
    for (const char *part = path; *path; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length)
            return false;
        if (!*(part += length))
            break;
    }
    return true;
}

/* False if memory runs out. */
static bool take_entry(struct entries *entries, char *text)
{
    uint64_t fields[FIELDS];
    char *at = text + 1;
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = strtoull(at, &at, 16);
    if (*at++ != ' ' || strlen(at) != fields[LENGTH] || fields[LENGTH] >= PATH_MAX ||
        !is_inside(at))
        return true;
    struct spool_entry *entry = entries_get(entries, at);
    if (!entry)
        return false;
    if (*text == KIND_ATTEMPTED) {
        entry->attempted = fields[SIGNATURE];
    } else if (entry->parent && (*text == KIND_OURS || *text == KIND_THEIRS)) {
        entry->sent = (struct version){fields[FINGERPRINT], (uint32_t)fields[MODE]};
        entry->digest = fields[DIGEST];
        entry->signature = fields[SIGNATURE];
        entry->attempted = 0;
        entry->is_ours = *text == KIND_OURS;
    }
    return true;
}

int journal_load(const struct spool *spool, struct entries *entries)
{
    int fd = openat(spool->fd, FILE_NAME, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : -errno;
    FILE *file = fdopen(fd, "r");
    if (!file) {
        close(fd);
        return -ENOMEM;
    }
    char *text = NULL;
    size_t size = 0;
    bool fine = true;
    while (fine && getdelim(&text, &size, '\0', file) > 0)
        fine = !*text || take_entry(entries, text);
    free(text);
    (void)fclose(file);
    return fine ? 0 : -ENOMEM;
}

/* The kernel gives no read lease on a file that is open for writing. The signal that comes if one
 * is opened in the moment that we hold it must be blocked. */
int file_has_writer(int dir, const char *path)
{
    int fd = openat(dir, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -1;
    int answer = fcntl(fd, F_SETLEASE, F_RDLCK) == 0 ? 0 : errno == EAGAIN ? 1 : -1;
    close(fd);
    return answer;
}

uint64_t file_digest(int dir, const char *path)
{
    char piece[64 * KIB];
    uint64_t digest = 1;
    ssize_t got = -1;
    int fd = openat(dir, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    while (fd >= 0 && (got = read_fully(fd, piece, sizeof piece)) > 0)
        digest = XXH3_64bits_withSeed(piece, (size_t)got, digest);
    close_open(&fd);
    return got < 0 ? 0 : digest;
}

int link_moved(int dir, const char *path, const char *from, const char *to,
               char out[static PATH_MAX])
{
    char target[PATH_MAX] = "";
    if (readlinkat(dir, path, target, sizeof target - 1) < 0)
        return -errno;
    const char *rest = path_below(target, from);
    return snprintf(out, PATH_MAX, "%s%s", rest ? to : "", rest ? rest : target) < PATH_MAX
               ? 0
               : -ENAMETOOLONG;
}
