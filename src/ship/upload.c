#include "ship/upload.h"

#include "base/clock.h"
#include "base/files.h"
#include "board/board.h"
#include "ship/inspect.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A client takes writes into its memory at once. Only a sync shows how the server is doing. */
enum { SYNC_AFTER = 64 * MIB };

struct upload *upload_new(const struct parcel *parcel, const char *draft, uint32_t number)
{
    size_t size = strlen(draft) + 1;
    struct upload *upload = malloc(sizeof *upload + size);
    if (upload)
        *upload = (struct upload){parcel,   parcel->local,       memcpy(upload + 1, draft, size),
                                  number,   .folder = -1,        .from = -1,
                                  .to = -1, .began = clock_now()};
    return upload;
}

static int local_failure(struct upload *upload)
{
    upload->fault_is_local = true;
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? UPLOAD_OUTDATED : -errno;
}

/* 0 if the local file is still the version that is being sent. */
static int check_source(struct upload *upload, int folder, const char *path, struct stat *st)
{
    if (fstatat(folder, path, st, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return local_failure(upload);
    return version_of(st).fingerprint == upload->version.fingerprint ? 0 : UPLOAD_OUTDATED;
}

/* A link into the local folder would dangle once that is gone. */
static int send_link(struct shipment *shipment, struct upload *upload)
{
    char target[PATH_MAX];
    struct stat st;
    const struct outbox *outbox = shipment->outbox;
    const char *path = upload->parcel->path;
    int error = link_moved(shipment->from, path, outbox->home, outbox->order.destination, target);
    int status = check_source(upload, shipment->from, path, &st);
    if (status || error)
        return status ? status : error;
    upload->is_made = true;
    if (symlinkat(target, shipment->to, upload->draft) < 0)
        return -errno;
    (void)utimensat(shipment->to, upload->draft, (struct timespec[]){st.st_atim, st.st_mtim},
                    AT_SYMLINK_NOFOLLOW);
    return attrs_get(shipment->to, upload->draft, AT_SYMLINK_NOFOLLOW, &upload->result);
}

static int open_source(const struct shipment *shipment, struct upload *upload)
{
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    upload->from = openat(shipment->from, upload->parcel->path, flags | O_NOATIME);
    if (upload->from < 0 && errno == EPERM) /* a hard link to another user's file */
        upload->from = openat(shipment->from, upload->parcel->path, flags);
    if (upload->from < 0)
        return shipment->from < 0 ? UPLOAD_OUTDATED : local_failure(upload);
    if (shipment->in_memory)
        upload->digest = file_digest(shipment->from, upload->parcel->path);
    return 0;
}

/* The times come after the sync, since a client may stamp the file as it writes it out. */
static int finish(struct upload *upload, const struct stat *st, bool ends_in_hole)
{
    if ((ends_in_hole && ftruncate(upload->to, st->st_size) < 0) ||
        (fsync(upload->to) < 0 && errno != EINVAL) ||
        (st->st_mode & 07000 && fchmod(upload->to, st->st_mode & 07777) < 0 &&
         !error_is_unsupported(-errno)) ||
        (futimens(upload->to, (struct timespec[]){st->st_atim, st->st_mtim}) < 0 &&
         !error_is_unsupported(-errno)))
        return -errno;
    int error = attrs_of_fd(upload->to, &upload->result);
    if (close(upload->to) < 0 && !error)
        error = -errno;
    upload->to = -1;
    return error;
}

static int send_piece(struct shipment *shipment, struct upload *upload, const void *data,
                      size_t size)
{
    if (!upload->is_made) {
        upload->is_made = true;
        upload->to = openat(upload->folder < 0 ? shipment->to : upload->folder,
                            upload->folder < 0 ? upload->draft : basename(upload->draft),
                            O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, upload->version.mode & 0777);
        if (upload->to < 0)
            return -errno;
    }
    int error = write_all_at(upload->to, data, size, upload->offset);
    upload->offset += size;
    upload->unsynced += size;
    shipment->tracking->sent_bytes += size;
    if (error || upload->unsynced < SYNC_AFTER)
        return error;
    upload->unsynced = 0;
    return fdatasync(upload->to) < 0 && errno != EINVAL ? -errno : 0;
}

/* Holes stay holes. */
static void skip_hole(struct upload *upload, const struct stat *st)
{
    if (st->st_blocks * 512 >= st->st_size)
        return;
    off_t data = lseek(upload->from, (off_t)upload->offset, SEEK_DATA);
    if (data >= 0 || errno == ENXIO)
        upload->offset = (uint64_t)(data >= 0 && data < st->st_size ? data : st->st_size);
}

static int send_next(struct shipment *shipment, struct upload *upload, struct stat *st)
{
    skip_hole(upload, st);
    size_t size = min_u64((uint64_t)st->st_size - upload->offset, pace_piece(&shipment->pace));
    if (!shipment_sleep(shipment, pace_book(&shipment->pace, size)))
        return UPLOAD_GOES_ON;
    struct turn turn = pace_enter(&shipment->pace, size);
    void *data = malloc(size + 1);
    ssize_t got = data ? pread(upload->from, data, size, (off_t)upload->offset) : -1;
    int status = got < 0 ? local_failure(upload) : check_source(upload, upload->from, "", st);
    if (!status)
        status = (size_t)got == size ? send_piece(shipment, upload, data, size) : UPLOAD_OUTDATED;
    if (!status)
        status = upload->offset < (uint64_t)st->st_size ? UPLOAD_GOES_ON
                                                        : finish(upload, st, !size && st->st_size);
    free(data);
    pace_leave(&shipment->pace, turn);
    return status;
}

int upload_step(struct shipment *shipment, struct upload *upload)
{
    struct stat st;
    int status = 0;
    if (S_ISLNK(upload->version.mode)) {
        struct turn turn = pace_enter(&shipment->pace, 0);
        status = shipment->from < 0 ? UPLOAD_OUTDATED : send_link(shipment, upload);
        pace_leave(&shipment->pace, turn);
        return status;
    }
    if (upload->from < 0)
        status = open_source(shipment, upload);
    if (!status)
        status = check_source(upload, upload->from, "", &st);
    return status ? status : send_next(shipment, upload, &st);
}

bool upload_end(struct shipment *shipment, struct upload *upload, bool discard)
{
    close_open(&upload->from);
    close_open(&upload->to);
    bool is_clean = !discard || !upload->is_made || draft_discard(shipment, upload->draft);
    free(upload);
    return is_clean;
}
