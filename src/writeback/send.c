#include "writeback/send.h"

#include "sys/numbers.h"
#include "util/files.h"
#include "writeback/destination.h"
#include "writeback/relocate.h"

#include <fcntl.h>
#include <unistd.h>

/* A client buffers writes in memory, so only a sync shows how the server is doing. */
enum { SYNC_AFTER = 64 * MIB };

struct sender *sender_new(struct spool_entry *entry, const char *target, uint32_t number)
{
    size_t size = strlen(target) + 1;
    struct sender *sender = malloc(sizeof *sender + size);
    if (sender)
        *sender = (struct sender){entry,
                                  entry->local,
                                  .target = memcpy(sender + 1, target, size),
                                  .number = number,
                                  .dir = -1,
                                  .from = -1,
                                  .to = -1};
    return sender;
}

/* Translates the errno of a system call on the local file that has just failed. */
static int local_failure(struct sender *sender)
{
    sender->fault_is_local = true;
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? SEND_OUTDATED : -errno;
}

/* Returns 0 if the local file is still the version that is being sent. */
static int check_source(struct sender *sender, int dir, const char *path)
{
    if (sender->is_copy)
        return 0;
    if (fstatat(dir, path, &sender->source, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return local_failure(sender);
    return version_of(&sender->source).fingerprint == sender->version.fingerprint ? 0
                                                                                  : SEND_OUTDATED;
}

/* `result` is that of the system call that has just made the target. A temporary name is ours even
 * if that seemed to fail. A final name is ours only if it succeeded, but then whatever it holds. */
static int note_creation(const struct upload *upload, struct sender *sender, int result)
{
    int error = result < 0 ? -errno : 0;
    bool is_in_place = upload->spool->config.lacks_rename;
    sender->is_made = !error || !is_in_place;
    if (!error && is_in_place)
        journal_attempt(upload->journal, sender->entry, ANY_SIGNATURE);
    return error;
}

/* Removes the file that is to be replaced. Object stores cannot write to a file that exists, and a
 * link must not be written through. */
static int clear_name(const struct upload *upload, const struct sender *sender)
{
    if (!sender->may_replace)
        return 0;
    if (unlinkat(upload->dest, sender->target, 0) < 0 && errno != ENOENT)
        return -errno;
    entry_forget(sender->entry);
    journal_sent(upload->journal, sender->entry);
    return 0;
}

static int send_link(struct upload *upload, struct sender *sender)
{
    char target[PATH_MAX];
    const struct stat *st = &sender->source;
    const char *path = sender->entry->path;
    int error = relocate_link(upload->spool, upload->local, path, target);
    int result = check_source(sender, upload->local, path);
    sender->fault_is_local =
        result || (error && !(error == UPLOAD_NAMES_LOCAL && upload->is_forced));
    if (sender->fault_is_local)
        return result ? result : error;
    if ((error = clear_name(upload, sender)) ||
        (error = note_creation(upload, sender, symlinkat(target, upload->dest, sender->target))))
        return error;
    (void)utimensat(upload->dest, sender->target, (struct timespec[]){st->st_atim, st->st_mtim},
                    AT_SYMLINK_NOFOLLOW);
    return attrs_get(upload->dest, sender->target, AT_SYMLINK_NOFOLLOW, &sender->result);
}

/* Starts again, reading from `copy`, which is a descriptor or an error. */
static int switch_to_copy(struct sender *sender, int copy)
{
    struct stat st;
    AUTO_CLOSE int fd = copy;
    int result = check_source(sender, sender->from, "");
    if (!result && (fd < 0 || fstat(fd, &st) < 0))
        result = fd < 0 ? fd : -errno;
    sender->fault_is_local = result;
    if (result)
        return result;
    close(sender->from);
    sender->from = take_fd(&fd);
    sender->is_copy = true;
    sender->source.st_size = st.st_size;
    sender->source.st_blocks = st.st_blocks;
    sender->offset = 0;
    return 0;
}

/* Switches to a corrected copy of a file that names the local directory, and drops what has been
 * sent. */
static int relocate(struct upload *upload, struct sender *sender)
{
    int copy = relocate_text(upload->spool, sender->from);
    sender->is_searched = true;
    if (copy == UPLOAD_NAMES_LOCAL && upload->is_forced)
        return 0;
    int result = switch_to_copy(sender, copy);
    if (result || !sender->is_made)
        return result;
    close_open(&sender->to);
    result = temp_discard(upload, sender->target);
    sender->is_made = result < 0;
    return result;
}

/* Readers see a file under its final name at once, so it cannot be taken back. It is therefore
 * searched first, and one that replaces another is sent from a copy, which the job cannot change
 * halfway. */
static int prepare_in_place(struct upload *upload, struct sender *sender)
{
    int result = names_local_dir(upload->spool, sender->from) ? relocate(upload, sender) : 0;
    sender->is_searched = true;
    if (result || sender->is_copy || !sender->may_replace || upload->status->job_has_ended)
        return result;
    int copy = spool_open_nameless(upload->spool);
    int error = copy < 0 ? copy : copy_bytes(sender->from, copy);
    if (error)
        close_open(&copy);
    return switch_to_copy(sender, error ? error : copy);
}

static int open_source(struct upload *upload, struct sender *sender)
{
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    sender->from = openat(upload->local, sender->entry->path, flags | O_NOATIME);
    if (sender->from < 0 && errno == EPERM) /* a hard link to another user's file */
        sender->from = openat(upload->local, sender->entry->path, flags);
    if (sender->from < 0)
        return local_failure(sender);
    if (!upload->is_forced &&
        sums_relocated_file(upload->spool, upload->local, sender->entry->path, sender->from)) {
        sender->fault_is_local = true;
        return UPLOAD_NAMES_LOCAL;
    }
    if (upload->in_memory || sender->entry->size <= MAX_DIGESTED)
        sender->digest = file_digest(upload->local, sender->entry->path);
    return upload->spool->config.lacks_rename ? prepare_in_place(upload, sender) : 0;
}

/* The umask or an ACL may have taken rights from a mode that the job chose. */
static int set_mode(const struct upload *upload, const struct sender *sender)
{
    struct attrs made;
    mode_t mode = sender->version.mode;
    if (mode_is_usual(&upload->spool->config, mode) ||
        (attrs_of_fd(sender->to, &made) == 0 && !(mode & 07777 & ~made.mode)))
        return 0;
    return fchmod(sender->to, mode & 07777) < 0 && !error_is_unsupported(-errno) ? -errno : 0;
}

/* The times are set after the sync, since a client may change them as it writes the file out. */
static int finish(const struct upload *upload, struct sender *sender, bool ends_in_hole)
{
    const struct stat *st = &sender->source;
    if ((ends_in_hole && ftruncate(sender->to, st->st_size) < 0) ||
        (fsync(sender->to) < 0 && errno != EINVAL))
        return -errno;
    int error = set_mode(upload, sender);
    if (error)
        return error;
    if (futimens(sender->to, (struct timespec[]){st->st_atim, st->st_mtim}) < 0 &&
        !error_is_unsupported(-errno))
        return -errno;
    error = attrs_of_fd(sender->to, &sender->result);
    if (close(sender->to) < 0 && !error)
        error = -errno;
    sender->to = -1;
    return error;
}

static int create(const struct upload *upload, struct sender *sender)
{
    int error = clear_name(upload, sender);
    if (error)
        return error;
    sender->to = openat(sender->dir < 0 ? upload->dest : sender->dir,
                        sender->dir < 0 ? sender->target : basename(sender->target),
                        O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        mode_to_create(&upload->spool->config, sender->version.mode));
    return note_creation(upload, sender, sender->to);
}

/* A share without rename gets no sync on the way, since an object store takes that for the end of
 * the file. */
static int send_piece(struct upload *upload, struct sender *sender, const void *data, size_t size)
{
    int error = sender->is_made ? 0 : create(upload, sender);
    if (error)
        return error;
    error = write_all_at(sender->to, data, size, sender->offset);
    sender->offset += size;
    sender->unsynced += size;
    upload->status->sent_bytes += size;
    if (error || sender->unsynced < SYNC_AFTER || upload->spool->config.lacks_rename)
        return error;
    sender->unsynced = 0;
    return fdatasync(sender->to) < 0 && errno != EINVAL ? -errno : 0;
}

/* Holes stay holes, but not in an object store, which must be written from end to end. */
static void skip_hole(const struct upload *upload, struct sender *sender)
{
    const struct stat *st = &sender->source;
    if (st->st_blocks * 512 >= st->st_size || upload->spool->config.lacks_rename)
        return;
    off_t data = lseek(sender->from, (off_t)sender->offset, SEEK_DATA);
    if (data >= 0 || errno == ENXIO)
        sender->offset = (uint64_t)(data >= 0 && data < st->st_size ? data : st->st_size);
}

/* `got` bytes were read for a piece of `size`. */
static int send_data(struct upload *upload, struct sender *sender, const void *data, size_t got,
                     size_t size)
{
    const struct stat *st = &sender->source;
    if (got < size)
        return SEND_OUTDATED;
    if (!sender->is_searched && bytes_name_local_dir(upload->spool, data, got)) {
        int result = relocate(upload, sender);
        return result ? result : SEND_MORE;
    }
    int error = send_piece(upload, sender, data, size);
    if (error || sender->offset < (uint64_t)st->st_size)
        return error ? error : SEND_MORE;
    return finish(upload, sender, !size && st->st_size);
}

/* A little more than the piece is read, so that the spool's id is also found where it spans two
 * pieces. */
static int send_next(struct upload *upload, struct sender *sender)
{
    skip_hole(upload, sender);
    size_t size = min_u64((uint64_t)sender->source.st_size - sender->offset, limiter_piece(upload));
    if (upload_sleep(upload, limiter_reserve(upload, size)) < 0)
        return SEND_MORE;
    HOLD_PERMIT(upload, size);
    AUTO_FREE void *data = malloc(size + SPOOL_ID);
    ssize_t got = data ? pread(sender->from, data, size + SPOOL_ID, (off_t)sender->offset) : -1;
    int result = got < 0 ? local_failure(sender) : check_source(sender, sender->from, "");
    return result ? result : send_data(upload, sender, data, (size_t)got, size);
}

static int take_step(struct upload *upload, struct sender *sender)
{
    int result = 0;
    if (upload->local < 0 && sender->from < 0)
        return SEND_OUTDATED;
    if (strstr(sender->entry->path, upload->spool->id) && !upload->is_forced) {
        sender->fault_is_local = true;
        return UPLOAD_NAMES_LOCAL;
    }
    if (S_ISLNK(sender->version.mode)) {
        HOLD_PERMIT(upload, 0);
        return send_link(upload, sender);
    }
    if (sender->from < 0)
        result = open_source(upload, sender);
    if (!result)
        result = check_source(sender, sender->from, "");
    return result ? result : send_next(upload, sender);
}

int sender_step(struct upload *upload, struct sender *sender)
{
    usec_t began = time_now();
    int result = take_step(upload, sender);
    sender->took += time_now() - began;
    sender->is_done = result == SEND_DONE;
    if (sender->is_done)
        close_open(&sender->from);
    return result;
}

struct arrival arrival_of(const struct attrs *attrs)
{
    return (struct arrival){attrs->id.ino, attrs->mtime, attrs->ctime, time_now(), 0};
}

int sender_end(struct upload *upload, struct sender *sender, bool discard)
{
    close_open(&sender->from);
    close_open(&sender->to);
    bool removes = discard && sender->is_made;
    int error = removes ? temp_discard(upload, sender->target) : 0;
    if (removes && !error && sender->entry->attempted == ANY_SIGNATURE)
        journal_attempt(upload->journal, sender->entry, 0);
    free(sender);
    return error;
}
