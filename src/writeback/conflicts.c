#include "writeback/conflicts.h"

#include "sys/numbers.h"
#include "util/files.h"
#include "util/text.h"
#include "writeback/destination.h"
#include "writeback/relocate.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* Bounds on the search for arrays, which every job pays whose destination is not empty. */
enum { MAX_DIRS = 16, MAX_ENTRIES = 512 };

/* As dir_next, but without temporary names. */
static int next_final_name(DIR *dir, const struct dirent **out)
{
    int result;
    do
        result = dir_next(dir, out);
    while (result > 0 && starts_with((*out)->d_name, TEMP_PREFIX));
    return result;
}

bool dir_is_empty(int parent, const char *name)
{
    const struct dirent *dirent;
    AUTO_CLOSEDIR DIR *dir = NULL;
    return open_dir(parent, name, &dir) == 0 && next_final_name(dir, &dirent) == 0;
}

/* Zarr 3 gives groups and arrays the same file, and only an array has a grid. */
static bool describes_array(int dir, const char *path)
{
    char text[64 * KIB];
    if (strcmp(basename(path), "zarr.json") != 0)
        return strcmp(basename(path), ".zarray") == 0;
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read_fully(fd, text, sizeof text);
    static const char key[] = "\"chunk_grid\"";
    return got == sizeof text || (got > 0 && memmem(text, (size_t)got, key, sizeof key - 1));
}

/* Distinguishes a local directory from a later one of the same name. That may well get the same
 * inode number, but its file handle also holds a generation. Returns 0 if there is none. */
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

static int add_placeholder(struct spool *spool, const char *path)
{
    char local[PATH_MAX];
    if (format_path(local, "%s/%s", spool->local, path) < 0)
        return -ENAMETOOLONG;
    int error = make_shared_dirs(local);
    if (!error && !string_list_addf(&spool->config.placeholders, "%" PRIx64 " %s",
                                    identity_of(AT_FDCWD, local), path))
        error = -ENOMEM;
    return error;
}

/* Returns whether `path` is an array. If not, it adds the directories in it to the queue. */
static bool search_dir(struct spool_config *config, int top, const char *path,
                       struct string_list *queue)
{
    AUTO(string_list_clear) struct string_list below = {0};
    bool is_array = false, is_whole = true;
    AUTO_CLOSEDIR DIR *dir = NULL;
    int result = open_dir(top, *path ? path : ".", &dir);
    if (result < 0) {
        config->may_hide_arrays = true;
        return false;
    }
    for (size_t seen = 0; !is_array && seen < MAX_ENTRIES; seen++) {
        const struct dirent *dirent;
        if ((result = next_final_name(dir, &dirent)) <= 0)
            break;
        is_array = describes_array(dirfd(dir), dirent->d_name);
        if (dirent->d_type == DT_DIR)
            is_whole &= string_list_addf(&below, "%s%s%s", path, *path ? "/" : "", dirent->d_name);
        is_whole &= dirent->d_type != DT_UNKNOWN && dirent->d_type != DT_LNK;
    }
    is_whole &= result == 0;
    if (result > 0 && !is_array) /* the listing was too long, so ask for the two names */
        is_array = faccessat(dirfd(dir), ".zarray", F_OK, 0) == 0 ||
                   describes_array(dirfd(dir), "zarr.json");
    for (size_t i = 0; !is_array && i < below.count; i++)
        is_whole &= queue->count < MAX_DIRS && string_list_add(queue, below.items[i]);
    config->may_hide_arrays |= !is_array && !is_whole;
    return is_array;
}

int placeholders_create(struct spool *spool)
{
    struct spool_config *config = &spool->config;
    AUTO(string_list_clear) struct string_list queue = {0};
    AUTO_CLOSE int top = open(config->destination, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return -errno;
    int error = string_list_add(&queue, "") ? add_placeholder(spool, "") : -ENOMEM;
    for (size_t i = 0; !error && i < queue.count; i++)
        if (search_dir(config, top, queue.items[i], &queue) && i > 0)
            error = add_placeholder(spool, queue.items[i]);
    return error;
}

/* Looks below `path` at the destination for a file that is not the job's, and leaves its name in
 * `path`. Returns 1 if there is one, 0 if not, or a negative errno.
 * NOLINTNEXTLINE(misc-no-recursion): as deep as a path is long */
static int find_stale(const struct upload *upload, char path[static PATH_MAX])
{
    size_t length = strlen(path);
    struct stat st;
    int fd = openat(upload->dest, length ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSEDIR DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        int error = -errno;
        close_open(&fd);
        return error == -ENOENT || error == -ENOTDIR ? 0 : error;
    }
    int result;
    for (const struct dirent *dirent; (result = next_final_name(dir, &dirent)) > 0;) {
        snprintf(path + length, PATH_MAX - length, "%s%s", length ? "/" : "", dirent->d_name);
        const struct spool_entry *entry = entries_find(&upload->entries, path);
        if (dirent->d_type == DT_DIR ||
            (dirent->d_type == DT_UNKNOWN &&
             fstatat(fd, dirent->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode)))
            result = strlen(path) < PATH_MAX - 1 ? find_stale(upload, path) : -ENAMETOOLONG;
        else
            result = !entry || !(entry->local.mode || entry->is_ours || entry->attempted);
        if (result)
            break;
    }
    return result;
}

/* A directory that has been found free of stale files is not searched again. */
static int check_dir(struct upload *upload, const char *path)
{
    char stale[PATH_MAX];
    struct upload_status *status = upload->status;
    struct spool_entry *entry = entries_find(&upload->entries, path);
    if (*status->stale.file || (entry && (entry->has_no_stale || entry->is_ours)))
        return 0;
    snprintf(stale, sizeof stale, "%s", path);
    int error = destination_open(upload);
    int found = error ? error : find_stale(upload, stale);
    if (found < 0)
        return upload_fail(upload, found, upload->spool->config.destination, path);
    if (found) {
        snprintf(status->stale.dir, PATH_MAX, "%s", path);
        snprintf(status->stale.file, PATH_MAX, "%s", stale);
    } else if (entry) {
        entry->has_no_stale = true;
    }
    return 0;
}

static bool has_placeholder(const struct spool_config *config, const char *path)
{
    for (size_t i = 0; i < config->placeholders.count; i++)
        if (strcmp(strchr(config->placeholders.items[i], ' ') + 1, path) == 0)
            return true;
    return false;
}

/* Sets `stale` in the status, and records its error. The search for arrays at the start is bounded,
 * and misses chunks that lack their metadata, so an array that it may have missed counts as written
 * anew. A job that removes its whole directory for good is only cleaning up. */
static int find_stale_files(struct upload *upload)
{
    const struct spool_config *config = &upload->spool->config;
    const struct entries *entries = &upload->entries;
    int error = 0;
    *upload->status->stale.file = '\0';
    for (size_t i = 0; !error && upload->local >= 0 && i < config->placeholders.count; i++) {
        char *path;
        uint64_t identity = strtoull(config->placeholders.items[i], &path, 16);
        if (identity_of(upload->local, path + 1) != identity)
            error = check_dir(upload, path + 1);
    }
    for (size_t i = 1; !error && config->placeholders.count && i < entries->count; i++) {
        const struct spool_entry *entry = entries->list[i];
        const struct spool_entry *dir = entry->parent;
        bool was_missed = entry->occupant == OCCUPANT_NONE ||
                          (entry->occupant >= OCCUPANT_SAME && config->may_hide_arrays);
        if (was_missed && entry_is_pending(entry) && !has_placeholder(config, dir->path) &&
            describes_array(upload->local, entry->path))
            error = check_dir(upload, dir->path);
    }
    return error;
}

enum {
    PIECE = 128 * KIB,
    MAX_RELOCATED = 64 * MIB, /* a larger file is not read just to learn its relocated size */
};

static bool same_target(const struct upload *upload, const char *path)
{
    char here[PATH_MAX], there[PATH_MAX] = "";
    return relocate_link(upload->spool, upload->local, path, here) == 0 &&
           readlinkat(upload->dest, path, there, PATH_MAX - 1) > 0 && strcmp(here, there) == 0;
}

/* This and the next return 1 or 0, or a negative errno if that cannot be found out. */
static int same_bytes(const struct upload *upload, int here, int there)
{
    AUTO_FREE char *ours = malloc((size_t)2 * PIECE);
    if (!ours)
        return -ENOMEM;
    for (ssize_t got = PIECE; got == PIECE;) {
        ssize_t theirs = read_fully(there, ours + PIECE, PIECE);
        got = theirs < 0 ? theirs : read_fully(here, ours, PIECE);
        if (got < 0)
            return (int)got;
        if (upload_is_stopped(upload))
            return UPLOAD_STOPPED;
        if (got != theirs || memcmp(ours, ours + PIECE, (size_t)got) != 0)
            return 0;
    }
    return 1;
}

static int same_content(const struct upload *upload, const struct spool_entry *entry,
                        const struct attrs *attrs)
{
    struct stat st;
    if ((entry->local.mode & S_IFMT) != (attrs->mode & S_IFMT))
        return 0;
    if (S_ISLNK(attrs->mode))
        return same_target(upload, entry->path);
    AUTO_CLOSE int here = file_open(upload->local, entry->path);
    if (here >= 0 && entry->size <= MAX_RELOCATED && names_local_dir(upload->spool, here)) {
        int copy = relocate_text(upload->spool, here);
        close(here);
        here = copy;
    }
    if (here < 0 || fstat(here, &st) < 0 || (uint64_t)st.st_size != attrs->size)
        return 0;
    AUTO_CLOSE int there = file_open(upload->dest, entry->path);
    if (there < 0)
        return there == -EACCES ? 0 : there;
    return same_bytes(upload, here, there);
}

static int compare(const struct upload *upload, struct spool_entry *entry,
                   const struct attrs *there)
{
    uint64_t pair = hash_mix(entry->local.fingerprint, signature_of(there));
    if (entry->compared == pair)
        return 0;
    int answer = same_content(upload, entry, there);
    entry->is_same = answer > 0;
    entry->compared = answer < 0 ? 0 : pair;
    return answer < 0 ? answer : 0;
}

/* Whether the file is the one that this run uploaded or copied in. Another job that writes the same
 * bytes gives it new times, so a small file is also recognized by its digest. After a crash of the
 * node the local file may be cut short, so it may not replace even our own. */
static bool is_known(const struct upload *upload, const struct spool_entry *entry,
                     const struct attrs *there)
{
    if (upload->spool->has_rebooted && entry->local.mode)
        return false;
    return entry_matches(entry, there) ||
           (entry->digest && S_ISREG(there->mode) && there->size <= MAX_DIGESTED &&
            file_digest(upload->dest, entry->path) == entry->digest);
}

static bool is_newer(const struct upload *upload, const struct spool_entry *entry,
                     const struct attrs *there)
{
    struct attrs here;
    return attrs_get(upload->local, entry->path, AT_SYMLINK_NOFOLLOW, &here) < 0 ||
           nanoseconds_of(there->mtime) > nanoseconds_of(here.mtime) ||
           nanoseconds_of(there->ctime) > nanoseconds_of(here.ctime);
}

static enum occupant occupant_if_absent(const struct upload *upload,
                                        const struct spool_entry *entry)
{
    bool is_missed = entry_was_copied_in(entry) && entry->local.mode &&
                     !S_ISDIR(entry->local.mode) && !upload->spool->config.replaces;
    return is_missed ? CONFLICT_REMOVED : OCCUPANT_NONE;
}

static enum occupant occupant_if_different(const struct upload *upload,
                                           const struct spool_entry *entry,
                                           const struct attrs *there)
{
    if (entry_matches(entry, there))
        return CONFLICT_AFTER_CRASH;
    if (upload->spool->config.replaces)
        return is_newer(upload, entry, there) ? CONFLICT_NEWER : OCCUPANT_KNOWN;
    return entry->signature ? CONFLICT_CHANGED : CONFLICT_UNSEEN;
}

/* A link to a directory counts as that directory, as it would for the job itself. */
int conflicts_check(struct upload *upload, struct spool_entry *entry)
{
    struct attrs there;
    bool is_dir = S_ISDIR(entry->local.mode);
    int error = attrs_get(upload->dest, entry->path,
                          STATX_FORCE | (is_dir ? 0 : AT_SYMLINK_NOFOLLOW), &there);
    if (error && error != -ENOENT && !error_concerns_name(error))
        return error;
    if (error)
        entry->occupant = error == -ENOENT ? occupant_if_absent(upload, entry) : OCCUPANT_NONE;
    else if (!entry->local.mode)
        entry->occupant =
            is_known(upload, entry, &there) ? OCCUPANT_KNOWN : CONFLICT_CHANGED_AND_REMOVED;
    else if (is_dir != S_ISDIR(there.mode))
        entry->occupant = CONFLICT_TYPE;
    else if (is_dir || is_known(upload, entry, &there))
        entry->occupant = OCCUPANT_KNOWN;
    else if ((error = compare(upload, entry, &there)) < 0)
        return error;
    else
        entry->occupant =
            entry->is_same ? OCCUPANT_SAME : occupant_if_different(upload, entry, &there);
    return 0;
}

/* An attempt that was interrupted may have put its file there after all. */
static int check_with_attempt(struct upload *upload, struct spool_entry *entry)
{
    struct attrs there;
    if (entry->attempted && entry->attempted != DIR_SIGNATURE &&
        attrs_get(upload->dest, entry->path, AT_SYMLINK_NOFOLLOW | STATX_FORCE, &there) == 0 &&
        !S_ISDIR(there.mode) && entry_matches(entry, &there)) {
        entry->sent = (struct version){0, there.mode};
        entry->signature = signature_of(&there);
        entry->digest = entry->attempted = 0;
        entry->is_ours = true;
        journal_sent(upload->journal, entry);
    }
    return conflicts_check(upload, entry);
}

/* In a directory that is not there yet, or that nobody else is known to write to, a new name is
 * assumed to be free. That saves a request for each file, and the rename finds out if it is not. */
static bool needs_check(const struct upload *upload, const struct spool_entry *entry)
{
    const struct spool_entry *parent = entry->parent;
    if (!parent || entry->occupant != OCCUPANT_UNCHECKED ||
        entry->appeared_in > upload->checked_scans)
        return false;
    if (!entry->local.mode)
        return entry_was_copied_in(entry) && !S_ISDIR(entry->sent.mode) && upload->local >= 0 &&
               upload->spool->config.prunes && !upload->spool->config.replaces;
    if (!entry_is_pending(entry) || entry_has_changed_type(entry))
        return false;
    return entry->sent.mode || entry->attempted ||
           (!parent->is_exclusive && (S_ISDIR(parent->sent.mode) ||
                                      (!parent->sent.mode && parent->occupant == OCCUPANT_KNOWN)));
}

static int check_names(struct upload *upload)
{
    struct spool_entry *root = upload->entries.list[0];
    int error = 0;
    if (root->occupant == OCCUPANT_UNCHECKED && any_entry(upload, needs_check) &&
        (error = destination_open(upload)) == 0) {
        root->is_exclusive = dir_is_empty(upload->dest, ".");
        root->occupant = OCCUPANT_KNOWN;
    }
    while (!error && any_entry(upload, needs_check)) /* one level of directories each time */
        error = for_entries(upload, needs_check, check_with_attempt);
    return error;
}

/* An archive that has appeared since the start is another run's, unless the journal has it. */
static int check_archive(struct upload *upload)
{
    struct attrs there;
    struct spool_entry *root = upload->entries.list[0];
    const struct spool_config *config = &upload->spool->config;
    int error = attrs_get(AT_FDCWD, config->destination, STATX_FORCE, &there);
    if (error && error != -ENOENT)
        return upload_fail(upload, error, config->destination, "");
    if (error || entry_matches(root, &there))
        root->occupant = error ? OCCUPANT_NONE : OCCUPANT_KNOWN;
    else if (!config->replaces)
        root->occupant = CONFLICT_UNSEEN;
    else if (upload->replaces_all || signature_of(&there) == config->archive_before)
        root->occupant = OCCUPANT_KNOWN;
    else
        root->occupant = CONFLICT_NEWER;
    return 0;
}

static void add_conflict(struct upload_status *status, enum occupant kind, const char *path)
{
    if (status->conflicts++ >= NAMED_CONFLICTS)
        return;
    struct conflict *conflict = &status->named[status->conflicts - 1];
    conflict->kind = kind;
    snprintf(conflict->path, sizeof conflict->path, "%s", path);
}

int conflicts_report(struct upload *upload)
{
    struct upload_status *status = upload->status;
    if (upload->is_forced && status->conflicts) /* the first list has all that was replaced */
        return 0;
    status->conflicts = 0;
    for (size_t i = 0; i < upload->entries.count; i++) {
        const struct spool_entry *entry = upload->entries.list[i];
        if (entry->occupant >= CONFLICT_UNSEEN)
            add_conflict(status, entry->occupant, entry->path);
    }
    if (!status->conflicts && *status->stale.file)
        add_conflict(status, CONFLICT_STALE, status->stale.file);
    return status->conflicts && !upload->is_forced
               ? upload_fail(upload, UPLOAD_CONFLICT, upload->spool->config.destination,
                             status->named->path)
               : 0;
}

int conflicts_find(struct upload *upload, bool is_final)
{
    const struct entries *entries = &upload->entries;
    const struct spool_config *config = &upload->spool->config;
    if (upload->replaces_all && !config->is_zip)
        return 0;
    upload->checked_scans = entries->scans - !is_final;
    for (size_t i = 1; i < entries->count; i++)
        if (is_final || conflict_holds(upload, entries->list[i]))
            entries->list[i]->occupant = OCCUPANT_UNCHECKED;
    int error = config->is_zip ? check_archive(upload) : check_names(upload);
    if (!error && !config->is_zip && !config->replaces && !upload->is_forced)
        error = find_stale_files(upload);
    return error ? error : conflicts_report(upload);
}
