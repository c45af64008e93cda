#include "writeback/file_upload.h"

#include "shm/shm.h"
#include "util/clock.h"
#include "util/files.h"
#include "writeback/inspect.h"
#include "writeback/journal.h"
#include "writeback/relocate.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A client takes writes into its memory at once. Only a sync shows how the server is doing. */
enum { SYNC_AFTER = 64 * MIB };

struct file_upload *file_upload_new(struct parcel *parcel, const char *draft, uint32_t number)
{
    size_t size = strlen(draft) + 1;
    struct file_upload *file_upload = malloc(sizeof *file_upload + size);
    if (file_upload)
        *file_upload = (struct file_upload){
            parcel,     parcel->local, memcpy(file_upload + 1, draft, size), number, .dir = -1,
            .from = -1, .to = -1};
    return file_upload;
}

static int local_failure(struct file_upload *file_upload)
{
    file_upload->fault_is_local = true;
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? FILE_UPLOAD_OUTDATED : -errno;
}

/* 0 if the local file is still the version that is being sent. */
static int check_source(struct file_upload *file_upload, int dir, const char *path)
{
    if (file_upload->is_copy)
        return 0;
    if (fstatat(dir, path, &file_upload->source, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return local_failure(file_upload);
    return version_of(&file_upload->source).fingerprint == file_upload->version.fingerprint
               ? 0
               : FILE_UPLOAD_OUTDATED;
}

/* A temporary name is ours even if the request to make it seemed to fail. A final name is ours only
 * once it has been made, and from then on whatever it holds. */
static int note_creation(const struct upload *upload, struct file_upload *file_upload, int result)
{
    int error = result < 0 ? -errno : 0;
    bool is_in_place = upload->spool->order.lacks_rename;
    file_upload->is_made = !error || !is_in_place;
    if (!error && is_in_place) {
        file_upload->parcel->tried = ANY_TRACE;
        journal_try(upload->journal, file_upload->parcel);
    }
    return error;
}

/* Object stores cannot write to a file that exists, and a link must not be written through. */
static int clear_name(const struct upload *upload, const struct file_upload *file_upload)
{
    if (!file_upload->may_replace)
        return 0;
    if (unlinkat(upload->to, file_upload->draft, 0) < 0 && errno != ENOENT)
        return -errno;
    parcel_forget(file_upload->parcel);
    journal_note(upload->journal, file_upload->parcel);
    return 0;
}

static int send_link(struct upload *upload, struct file_upload *file_upload)
{
    char target[PATH_MAX];
    const struct stat *st = &file_upload->source;
    const char *path = file_upload->parcel->path;
    int error = relocate_link(upload->spool, upload->from, path, target);
    int status = check_source(file_upload, upload->from, path);
    file_upload->fault_is_local =
        status || (error && !(error == UPLOAD_NAMES_LOCAL && upload->is_forced));
    if (file_upload->fault_is_local)
        return status ? status : error;
    if ((error = clear_name(upload, file_upload)) ||
        (error =
             note_creation(upload, file_upload, symlinkat(target, upload->to, file_upload->draft))))
        return error;
    (void)utimensat(upload->to, file_upload->draft, (struct timespec[]){st->st_atim, st->st_mtim},
                    AT_SYMLINK_NOFOLLOW);
    return attrs_get(upload->to, file_upload->draft, AT_SYMLINK_NOFOLLOW, &file_upload->result);
}

/* Goes on from the start of `copy`, which is a descriptor or an error. */
static int switch_to_copy(struct file_upload *file_upload, int copy)
{
    struct stat st;
    int status = check_source(file_upload, file_upload->from, "");
    if (!status && (copy < 0 || fstat(copy, &st) < 0))
        status = copy < 0 ? copy : -errno;
    file_upload->fault_is_local = status;
    if (status) {
        close_open(&copy);
        return status;
    }
    close(file_upload->from);
    file_upload->from = copy;
    file_upload->is_copy = true;
    file_upload->source.st_size = st.st_size;
    file_upload->source.st_blocks = st.st_blocks;
    file_upload->offset = 0;
    return 0;
}

/* Called once the file is known to name the local directory. What has been sent of it is dropped.
 */
static int relocate(struct upload *upload, struct file_upload *file_upload)
{
    int copy = relocate_text(upload->spool, file_upload->from);
    file_upload->is_searched = true;
    if (copy == UPLOAD_NAMES_LOCAL && upload->is_forced)
        return 0;
    int status = switch_to_copy(file_upload, copy);
    if (status || !file_upload->is_made)
        return status;
    close_open(&file_upload->to);
    file_upload->is_made = !draft_discard(upload, file_upload->draft);
    return file_upload->is_made ? -EIO : 0;
}

/* Under its final name a file cannot be taken back unseen. So it is searched first, and one that
 * replaces another is sent from a copy, which the job cannot change halfway. */
static int prepare_in_place(struct upload *upload, struct file_upload *file_upload)
{
    int status =
        names_local_dir(upload->spool, file_upload->from) ? relocate(upload, file_upload) : 0;
    file_upload->is_searched = true;
    if (status || file_upload->is_copy || !file_upload->may_replace ||
        upload->tracking->job_has_ended)
        return status;
    int copy = spool_open_nameless(upload->spool);
    int error = copy < 0 ? copy : copy_bytes(file_upload->from, copy);
    if (error)
        close_open(&copy);
    return switch_to_copy(file_upload, error ? error : copy);
}

static int open_source(struct upload *upload, struct file_upload *file_upload)
{
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    file_upload->from = openat(upload->from, file_upload->parcel->path, flags | O_NOATIME);
    if (file_upload->from < 0 && errno == EPERM) /* a hard link to another user's file */
        file_upload->from = openat(upload->from, file_upload->parcel->path, flags);
    if (file_upload->from < 0)
        return local_failure(file_upload);
    if (!upload->is_forced && sums_relocated_file(upload->spool, upload->from,
                                                  file_upload->parcel->path, file_upload->from)) {
        file_upload->fault_is_local = true;
        return UPLOAD_NAMES_LOCAL;
    }
    if (upload->in_memory || file_upload->parcel->size <= MOST_DIGESTED)
        file_upload->digest = file_digest(upload->from, file_upload->parcel->path);
    return upload->spool->order.lacks_rename ? prepare_in_place(upload, file_upload) : 0;
}

/* The umask or an ACL may have taken rights from a mode that the job chose. */
static int set_mode(const struct upload *upload, const struct file_upload *file_upload)
{
    struct attrs made;
    mode_t mode = file_upload->version.mode;
    if (mode_is_usual(&upload->spool->order, mode) ||
        (attrs_of_fd(file_upload->to, &made) == 0 && !(mode & 07777 & ~made.mode)))
        return 0;
    return fchmod(file_upload->to, mode & 07777) < 0 && !error_is_unsupported(-errno) ? -errno : 0;
}

/* The times come after the sync, since a client may stamp the file as it writes it out. */
static int finish(const struct upload *upload, struct file_upload *file_upload, bool ends_in_hole)
{
    const struct stat *st = &file_upload->source;
    if ((ends_in_hole && ftruncate(file_upload->to, st->st_size) < 0) ||
        (fsync(file_upload->to) < 0 && errno != EINVAL) || set_mode(upload, file_upload) < 0 ||
        (futimens(file_upload->to, (struct timespec[]){st->st_atim, st->st_mtim}) < 0 &&
         !error_is_unsupported(-errno)))
        return -errno;
    int error = attrs_of_fd(file_upload->to, &file_upload->result);
    if (close(file_upload->to) < 0 && !error)
        error = -errno;
    file_upload->to = -1;
    return error;
}

static int create(const struct upload *upload, struct file_upload *file_upload)
{
    int error = clear_name(upload, file_upload);
    if (error)
        return error;
    file_upload->to =
        openat(file_upload->dir < 0 ? upload->to : file_upload->dir,
               file_upload->dir < 0 ? file_upload->draft : basename(file_upload->draft),
               O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
               mode_to_create(&upload->spool->order, file_upload->version.mode));
    return note_creation(upload, file_upload, file_upload->to);
}

/* An object store takes a sync for the end of the file. */
static int send_piece(struct upload *upload, struct file_upload *file_upload, const void *data,
                      size_t size)
{
    int error = file_upload->is_made ? 0 : create(upload, file_upload);
    if (error)
        return error;
    error = write_all_at(file_upload->to, data, size, file_upload->offset);
    file_upload->offset += size;
    file_upload->unsynced += size;
    upload->tracking->sent_bytes += size;
    if (error || file_upload->unsynced < SYNC_AFTER || upload->spool->order.lacks_rename)
        return error;
    file_upload->unsynced = 0;
    return fdatasync(file_upload->to) < 0 && errno != EINVAL ? -errno : 0;
}

/* Holes stay holes, but not in an object store, which must be written from end to end. */
static void skip_hole(const struct upload *upload, struct file_upload *file_upload)
{
    const struct stat *st = &file_upload->source;
    if (st->st_blocks * 512 >= st->st_size || upload->spool->order.lacks_rename)
        return;
    off_t data = lseek(file_upload->from, (off_t)file_upload->offset, SEEK_DATA);
    if (data >= 0 || errno == ENXIO)
        file_upload->offset = (uint64_t)(data >= 0 && data < st->st_size ? data : st->st_size);
}

/* `got` bytes were read for a piece of `size`. */
static int send_data(struct upload *upload, struct file_upload *file_upload, const void *data,
                     size_t got, size_t size)
{
    const struct stat *st = &file_upload->source;
    if (got < size)
        return FILE_UPLOAD_OUTDATED;
    if (!file_upload->is_searched && bytes_name_local_dir(upload->spool, data, got)) {
        int status = relocate(upload, file_upload);
        return status ? status : FILE_UPLOAD_GOES_ON;
    }
    int error = send_piece(upload, file_upload, data, size);
    if (error || file_upload->offset < (uint64_t)st->st_size)
        return error ? error : FILE_UPLOAD_GOES_ON;
    return finish(upload, file_upload, !size && st->st_size);
}

/* A little more than the piece is read, so that a name is found across its end too. */
static int send_next(struct upload *upload, struct file_upload *file_upload)
{
    skip_hole(upload, file_upload);
    size_t size = min_u64((uint64_t)file_upload->source.st_size - file_upload->offset,
                          pace_piece(&upload->pace));
    if (!upload_sleep(upload, pace_book(&upload->pace, size)))
        return FILE_UPLOAD_GOES_ON;
    struct turn turn = pace_enter(&upload->pace, size);
    void *data = malloc(size + SPOOL_ID);
    ssize_t got =
        data ? pread(file_upload->from, data, size + SPOOL_ID, (off_t)file_upload->offset) : -1;
    int status =
        got < 0 ? local_failure(file_upload) : check_source(file_upload, file_upload->from, "");
    if (!status)
        status = send_data(upload, file_upload, data, (size_t)got, size);
    free(data);
    pace_leave(&upload->pace, turn);
    return status;
}

static int take_step(struct upload *upload, struct file_upload *file_upload)
{
    int status = 0;
    if (upload->from < 0 && file_upload->from < 0)
        return FILE_UPLOAD_OUTDATED;
    if (strstr(file_upload->parcel->path, upload->spool->id) && !upload->is_forced) {
        file_upload->fault_is_local = true;
        return UPLOAD_NAMES_LOCAL;
    }
    if (S_ISLNK(file_upload->version.mode)) {
        struct turn turn = pace_enter(&upload->pace, 0);
        status = send_link(upload, file_upload);
        pace_leave(&upload->pace, turn);
        return status;
    }
    if (file_upload->from < 0)
        status = open_source(upload, file_upload);
    if (!status)
        status = check_source(file_upload, file_upload->from, "");
    return status ? status : send_next(upload, file_upload);
}

int file_upload_step(struct upload *upload, struct file_upload *file_upload)
{
    double began = clock_now();
    int status = take_step(upload, file_upload);
    file_upload->took += clock_now() - began;
    file_upload->is_done = status == FILE_UPLOAD_DONE;
    if (file_upload->is_done)
        close_open(&file_upload->from);
    return status;
}

struct landing landing_of(const struct attrs *attrs)
{
    return (struct landing){attrs->id.ino, attrs->mtime, attrs->ctime, clock_now(), 0};
}

bool file_upload_end(struct upload *upload, struct file_upload *file_upload, bool discard)
{
    close_open(&file_upload->from);
    close_open(&file_upload->to);
    bool is_clean = !discard || !file_upload->is_made || draft_discard(upload, file_upload->draft);
    if (discard && is_clean && file_upload->is_made && file_upload->parcel->tried == ANY_TRACE) {
        file_upload->parcel->tried = 0;
        journal_try(upload->journal, file_upload->parcel);
    }
    free(file_upload);
    return is_clean;
}
