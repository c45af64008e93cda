#include "writeback/entries.h"

#include "sys/numbers.h"
#include "util/array.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "util/paths.h"

#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <unistd.h>
#include <xxhash.h>

/* A changed file waits this long, or longer if its timestamps have no fractions. By then a
 * temporary name of the job's is gone, and the next change is sure to move the ctime. */
enum { SETTLING = SECOND, COARSE_SETTLING = 2 * SECOND };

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

void entries_free(struct entries *entries)
{
    tdestroy(entries->by_path, free);
    free(entries->list);
    *entries = (struct entries){0};
}

/* The entry of `path`, which is made with its parents if need be. NULL if memory runs out. */
static struct spool_entry *get_or_add(struct entries *entries, const char *path)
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
    entry->occupant = OCCUPANT_UNCHECKED;
}

/* It is no failure if the job removes or replaces a file during the scan. */
static void note_failure(struct scan *scan, int error)
{
    if (!error || scan->error || error == -ENOENT || error == -ENOTDIR || error == -ELOOP)
        return;
    scan->error = error;
    (void)format_path(scan->failed_path, "%s", scan->path);
}

static void note_change(const struct scan *scan, struct spool_entry *entry, int dir,
                        const struct stat *st)
{
    struct attrs attrs;
    entry->ino = st->st_ino;
    entry->changed =
        nanoseconds_of((struct file_time){st->st_ctim.tv_sec, (uint32_t)st->st_ctim.tv_nsec, 0});
    entry->changed_in = scan->entries->scans;
    entry->settled_at = time_now() + (st->st_ctim.tv_nsec ? SETTLING : COARSE_SETTLING);
    if (!entry->failures)
        entry->retry_at = 0;
    if (entry->occupant > OCCUPANT_KNOWN || (entry->local.mode ^ st->st_mode) & S_IFMT)
        entry->occupant = OCCUPANT_UNCHECKED;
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
        note_failure(scan, -ENOMEM);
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
    AUTO_CLOSEDIR DIR *dir = NULL;
    int result = open_dir(above, name, &dir);
    for (const struct dirent *dirent; dir && (result = dir_next(dir, &dirent)) > 0;
         scan->path[length] = '\0') {
        struct stat st;
        struct spool_entry *entry;
        sprintf(scan->path + length, "%s%s", length ? "/" : "", dirent->d_name);
        const char *child = basename(scan->path);
        if (strlen(scan->path) >= PATH_MAX)
            note_failure(scan, -ENAMETOOLONG);
        else if (fstatat(dirfd(dir), child, &st, AT_SYMLINK_NOFOLLOW) < 0)
            note_failure(scan, -errno);
        else if ((entry = observe(scan, parent, dirfd(dir), &st)) && S_ISDIR(st.st_mode))
            scan_dir(scan, entry, dirfd(dir), child);
    }
    note_failure(scan, result);
}

static bool is_unused(const struct spool_entry *entry)
{
    return !entry->local.mode && !entry->sent.mode && !entry->attempted && !entry->children &&
           !entry->sender;
}

/* Marks what the scan did not see as removed, and frees the entries that neither side has. Children
 * come first, so that a directory can be freed with them. */
static void drop_unseen(struct entries *entries)
{
    size_t kept = 1;
    for (size_t i = entries->count - 1; i > 0; i--) {
        struct spool_entry *entry = entries->list[i];
        if (entry->seen != entries->scans && (entry->local.mode || entries->scans == 1)) {
            entry->local = (struct version){0};
            entry->occupant = OCCUPANT_UNCHECKED;
            if (entry->sent.mode)
                entries->vanished_at = time_now();
        }
        if (is_unused(entry)) {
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

#define JOURNAL_FILE "journal"

enum kind { KIND_ATTEMPTED = 'T', KIND_OURS = 'S', KIND_THEIRS = 'F' };
enum field { MODE, FINGERPRINT, DIGEST, SIGNATURE, LENGTH, FIELDS };

int journal_open(const struct spool *spool)
{
    int fd = openat(spool->fd, JOURNAL_FILE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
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

void journal_attempt(int journal, struct spool_entry *entry, uint64_t signature)
{
    entry->attempted = signature;
    append(journal, KIND_ATTEMPTED, entry->local, signature, entry);
}

void journal_sent(int journal, const struct spool_entry *entry)
{
    append(journal, entry->is_ours ? KIND_OURS : KIND_THEIRS, entry->sent, entry->signature, entry);
}

/* A damaged record must not lead out of the destination. */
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

/* Applies one record to the table, or skips it if it is damaged. */
static int replay(struct entries *entries, char *text)
{
    uint64_t fields[FIELDS];
    char *at = text + 1;
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = strtoull(at, &at, 16);
    if (*at++ != ' ' || strlen(at) != fields[LENGTH] || fields[LENGTH] >= PATH_MAX ||
        !is_inside(at))
        return 0;
    struct spool_entry *entry = get_or_add(entries, at);
    if (!entry)
        return -ENOMEM;
    if (*text == KIND_ATTEMPTED) {
        entry->attempted = fields[SIGNATURE];
    } else if (entry->parent && (*text == KIND_OURS || *text == KIND_THEIRS)) {
        entry->sent = (struct version){fields[FINGERPRINT], (uint32_t)fields[MODE]};
        entry->digest = fields[DIGEST];
        entry->signature = fields[SIGNATURE];
        entry->attempted = 0;
        entry->is_ours = *text == KIND_OURS;
    }
    return 0;
}

int entries_load(struct entries *entries, const struct spool *spool)
{
    *entries = (struct entries){.last = &spool->config.last};
    struct spool_entry *root = add(entries, NULL, "");
    if (!root)
        return -ENOMEM;
    root->local.mode = root->sent.mode = S_IFDIR;

    int fd = openat(spool->fd, JOURNAL_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : -errno;
    AUTO_FCLOSE FILE *file = stream_of(fd, "r");
    if (!file)
        return -ENOMEM;
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    int error = 0;
    while (!error && getdelim(&text, &size, '\0', file) > 0)
        error = *text ? replay(entries, text) : 0;
    return error;
}

int file_open(int dir, const char *path)
{
    int fd = openat(dir, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

FILE *stream_of(int fd, const char *mode)
{
    FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);
    if (!stream)
        close_open(&fd);
    return stream;
}

/* The kernel gives no read lease on a file that is open for writing. If a writer opens it while we
 * hold the lease, we get SIGIO, which the caller must have blocked. */
int file_has_writer(int dir, const char *path)
{
    AUTO_CLOSE int fd = file_open(dir, path);
    if (fd < 0)
        return fd;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
        return 0;
    return errno == EAGAIN ? 1 : -errno;
}

uint64_t file_digest(int dir, const char *path)
{
    char piece[64 * KIB];
    uint64_t digest = 1;
    ssize_t got = -1;
    AUTO_CLOSE int fd = file_open(dir, path);
    while (fd >= 0 && (got = read_fully(fd, piece, sizeof piece)) > 0)
        digest = XXH3_64bits_withSeed(piece, (size_t)got, digest);
    return got < 0 ? 0 : digest;
}

int dir_next(DIR *dir, const struct dirent **out)
{
    do {
        errno = 0;
        *out = readdir(dir);
    } while (*out && is_dot_or_dots((*out)->d_name));
    return *out ? 1 : -errno;
}
