#include "ship/upload.h"

#include "base/clock.h"
#include "base/files.h"
#include "board/board.h"
#include "ship/inspect.h"
#include "ship/journal.h"
#include "ship/relocate.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A client takes writes into its memory at once. Only a sync shows how the server is doing. */
enum { SYNC_AFTER = 64 * MIB };

struct upload *upload_new(struct parcel *parcel, const char *draft, uint32_t number)
{
    size_t size = strlen(draft) + 1;
    struct upload *upload = malloc(sizeof *upload + size);
    if (upload)
        *upload = (struct upload){parcel,  parcel->local, memcpy(upload + 1, draft, size),
                                  number,  .folder = -1,  .from = -1,
                                  .to = -1};
    return upload;
}

static int local_failure(struct upload *upload)
{
    upload->fault_is_local = true;
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? UPLOAD_OUTDATED : -errno;
}

/* 0 if the local file is still the version that is being sent. */
static int check_source(struct upload *upload, int folder, const char *path)
{
    if (upload->is_copy)
        return 0;
    if (fstatat(folder, path, &upload->source, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return local_failure(upload);
    return version_of(&upload->source).fingerprint == upload->version.fingerprint ? 0
                                                                                  : UPLOAD_OUTDATED;
}

/* A temporary name is ours even if the request to make it seemed to fail. A final name is ours only
 * once it has been made, and from then on whatever it holds. */
static int note_creation(const struct shipment *shipment, struct upload *upload, int result)
{
    int error = result < 0 ? -errno : 0;
    bool is_in_place = shipment->outbox->order.lacks_rename;
    upload->is_made = !error || !is_in_place;
    if (!error && is_in_place) {
        upload->parcel->tried = ANY_TRACE;
        journal_try(shipment->journal, upload->parcel);
    }
    return error;
}

/* Object stores cannot write to a file that exists, and a link must not be written through. */
static int clear_name(const struct shipment *shipment, const struct upload *upload)
{
    if (!upload->may_replace)
        return 0;
    if (unlinkat(shipment->to, upload->draft, 0) < 0 && errno != ENOENT)
        return -errno;
    parcel_forget(upload->parcel);
    journal_note(shipment->journal, upload->parcel);
    return 0;
}

static int send_link(struct shipment *shipment, struct upload *upload)
{
    char target[PATH_MAX];
    const struct stat *st = &upload->source;
    const char *path = upload->parcel->path;
    int error = relocate_link(shipment->outbox, shipment->from, path, target);
    int status = check_source(upload, shipment->from, path);
    upload->fault_is_local =
        status || (error && !(error == SHIP_NAMES_LOCAL && shipment->is_forced));
    if (upload->fault_is_local)
        return status ? status : error;
    if ((error = clear_name(shipment, upload)) ||
        (error = note_creation(shipment, upload, symlinkat(target, shipment->to, upload->draft))))
        return error;
    (void)utimensat(shipment->to, upload->draft, (struct timespec[]){st->st_atim, st->st_mtim},
                    AT_SYMLINK_NOFOLLOW);
    return attrs_get(shipment->to, upload->draft, AT_SYMLINK_NOFOLLOW, &upload->result);
}

/* Goes on from the start of `copy`, which is a descriptor or an error. */
static int switch_to_copy(struct upload *upload, int copy)
{
    struct stat st;
    int status = check_source(upload, upload->from, "");
    if (!status && (copy < 0 || fstat(copy, &st) < 0))
        status = copy < 0 ? copy : -errno;
    upload->fault_is_local = status;
    if (status) {
        close_open(&copy);
        return status;
    }
    close(upload->from);
    upload->from = copy;
    upload->is_copy = true;
    upload->source.st_size = st.st_size;
    upload->source.st_blocks = st.st_blocks;
    upload->offset = 0;
    return 0;
}

/* Called once the file is known to name the local folder. What has been sent of it is dropped. */
static int relocate(struct shipment *shipment, struct upload *upload)
{
    int copy = relocate_text(shipment->outbox, upload->from);
    upload->is_searched = true;
    if (copy == SHIP_NAMES_LOCAL && shipment->is_forced)
        return 0;
    int status = switch_to_copy(upload, copy);
    if (status || !upload->is_made)
        return status;
    close_open(&upload->to);
    upload->is_made = !draft_discard(shipment, upload->draft);
    return upload->is_made ? -EIO : 0;
}

/* Under its final name a file cannot be taken back unseen. So it is searched first, and one that
 * replaces another is sent from a copy, which the job cannot change halfway. */
static int prepare_in_place(struct shipment *shipment, struct upload *upload)
{
    int status =
        names_local_folder(shipment->outbox, upload->from) ? relocate(shipment, upload) : 0;
    upload->is_searched = true;
    if (status || upload->is_copy || !upload->may_replace || shipment->tracking->job_has_ended)
        return status;
    int copy = outbox_open_nameless(shipment->outbox);
    int error = copy < 0 ? copy : copy_bytes(upload->from, copy);
    if (error)
        close_open(&copy);
    return switch_to_copy(upload, error ? error : copy);
}

static int open_source(struct shipment *shipment, struct upload *upload)
{
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    upload->from = openat(shipment->from, upload->parcel->path, flags | O_NOATIME);
    if (upload->from < 0 && errno == EPERM) /* a hard link to another user's file */
        upload->from = openat(shipment->from, upload->parcel->path, flags);
    if (upload->from < 0)
        return local_failure(upload);
    if (!shipment->is_forced &&
        sums_relocated_file(shipment->outbox, shipment->from, upload->parcel->path, upload->from)) {
        upload->fault_is_local = true;
        return SHIP_NAMES_LOCAL;
    }
    if (shipment->in_memory || upload->parcel->size <= MOST_DIGESTED)
        upload->digest = file_digest(shipment->from, upload->parcel->path);
    return shipment->outbox->order.lacks_rename ? prepare_in_place(shipment, upload) : 0;
}

/* The umask or an ACL may have taken rights from a mode that the job chose. */
static int set_mode(const struct shipment *shipment, const struct upload *upload)
{
    struct attrs made;
    mode_t mode = upload->version.mode;
    if (mode_is_usual(&shipment->outbox->order, mode) ||
        (attrs_of_fd(upload->to, &made) == 0 && !(mode & 07777 & ~made.mode)))
        return 0;
    return fchmod(upload->to, mode & 07777) < 0 && !error_is_unsupported(-errno) ? -errno : 0;
}

/* The times come after the sync, since a client may stamp the file as it writes it out. */
static int finish(const struct shipment *shipment, struct upload *upload, bool ends_in_hole)
{
    const struct stat *st = &upload->source;
    if ((ends_in_hole && ftruncate(upload->to, st->st_size) < 0) ||
        (fsync(upload->to) < 0 && errno != EINVAL) || set_mode(shipment, upload) < 0 ||
        (futimens(upload->to, (struct timespec[]){st->st_atim, st->st_mtim}) < 0 &&
         !error_is_unsupported(-errno)))
        return -errno;
    int error = attrs_of_fd(upload->to, &upload->result);
    if (close(upload->to) < 0 && !error)
        error = -errno;
    upload->to = -1;
    return error;
}

static int create(const struct shipment *shipment, struct upload *upload)
{
    int error = clear_name(shipment, upload);
    if (error)
        return error;
    upload->to = openat(upload->folder < 0 ? shipment->to : upload->folder,
                        upload->folder < 0 ? upload->draft : basename(upload->draft),
                        O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        mode_to_create(&shipment->outbox->order, upload->version.mode));
    return note_creation(shipment, upload, upload->to);
}

/* An object store takes a sync for the end of the file. */
static int send_piece(struct shipment *shipment, struct upload *upload, const void *data,
                      size_t size)
{
    int error = upload->is_made ? 0 : create(shipment, upload);
    if (error)
        return error;
    error = write_all_at(upload->to, data, size, upload->offset);
    upload->offset += size;
    upload->unsynced += size;
    shipment->tracking->sent_bytes += size;
    if (error || upload->unsynced < SYNC_AFTER || shipment->outbox->order.lacks_rename)
        return error;
    upload->unsynced = 0;
    return fdatasync(upload->to) < 0 && errno != EINVAL ? -errno : 0;
}

/* Holes stay holes, but not in an object store, which must be written from end to end. */
static void skip_hole(const struct shipment *shipment, struct upload *upload)
{
    const struct stat *st = &upload->source;
    if (st->st_blocks * 512 >= st->st_size || shipment->outbox->order.lacks_rename)
        return;
    off_t data = lseek(upload->from, (off_t)upload->offset, SEEK_DATA);
    if (data >= 0 || errno == ENXIO)
        upload->offset = (uint64_t)(data >= 0 && data < st->st_size ? data : st->st_size);
}

/* `got` bytes were read for a piece of `size`. */
static int send_data(struct shipment *shipment, struct upload *upload, const void *data, size_t got,
                     size_t size)
{
    const struct stat *st = &upload->source;
    if (got < size)
        return UPLOAD_OUTDATED;
    if (!upload->is_searched && bytes_name_local_folder(shipment->outbox, data, got)) {
        int status = relocate(shipment, upload);
        return status ? status : UPLOAD_GOES_ON;
    }
    int error = send_piece(shipment, upload, data, size);
    if (error || upload->offset < (uint64_t)st->st_size)
        return error ? error : UPLOAD_GOES_ON;
    return finish(shipment, upload, !size && st->st_size);
}

/* A little more than the piece is read, so that a name is found across its end too. */
static int send_next(struct shipment *shipment, struct upload *upload)
{
    skip_hole(shipment, upload);
    size_t size =
        min_u64((uint64_t)upload->source.st_size - upload->offset, pace_piece(&shipment->pace));
    if (!shipment_sleep(shipment, pace_book(&shipment->pace, size)))
        return UPLOAD_GOES_ON;
    struct turn turn = pace_enter(&shipment->pace, size);
    void *data = malloc(size + OUTBOX_ID);
    ssize_t got = data ? pread(upload->from, data, size + OUTBOX_ID, (off_t)upload->offset) : -1;
    int status = got < 0 ? local_failure(upload) : check_source(upload, upload->from, "");
    if (!status)
        status = send_data(shipment, upload, data, (size_t)got, size);
    free(data);
    pace_leave(&shipment->pace, turn);
    return status;
}

static int take_step(struct shipment *shipment, struct upload *upload)
{
    int status = 0;
    if (shipment->from < 0 && upload->from < 0)
        return UPLOAD_OUTDATED;
    if (strstr(upload->parcel->path, shipment->outbox->id) && !shipment->is_forced) {
        upload->fault_is_local = true;
        return SHIP_NAMES_LOCAL;
    }
    if (S_ISLNK(upload->version.mode)) {
        struct turn turn = pace_enter(&shipment->pace, 0);
        status = send_link(shipment, upload);
        pace_leave(&shipment->pace, turn);
        return status;
    }
    if (upload->from < 0)
        status = open_source(shipment, upload);
    if (!status)
        status = check_source(upload, upload->from, "");
    return status ? status : send_next(shipment, upload);
}

int upload_step(struct shipment *shipment, struct upload *upload)
{
    double began = clock_now();
    int status = take_step(shipment, upload);
    upload->took += clock_now() - began;
    upload->is_done = status == UPLOAD_DONE;
    if (upload->is_done)
        close_open(&upload->from);
    return status;
}

struct landing landing_of(const struct attrs *attrs)
{
    return (struct landing){attrs->id.ino, attrs->mtime, attrs->ctime, clock_now(), 0};
}

bool upload_end(struct shipment *shipment, struct upload *upload, bool discard)
{
    close_open(&upload->from);
    close_open(&upload->to);
    bool is_clean = !discard || !upload->is_made || draft_discard(shipment, upload->draft);
    if (discard && is_clean && upload->is_made && upload->parcel->tried == ANY_TRACE) {
        upload->parcel->tried = 0;
        journal_try(shipment->journal, upload->parcel);
    }
    free(upload);
    return is_clean;
}
