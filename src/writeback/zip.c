/* Delivers a job's whole output as one archive. */
#include "writeback/upload.h"

#include "archive/pack.h"
#include "sys/numbers.h"
#include "util/files.h"
#include "writeback/conflicts.h"
#include "writeback/destination.h"
#include "writeback/relocate.h"

#include <fcntl.h>
#include <unistd.h>

static bool note_progress(void *context, uint64_t done, uint64_t all)
{
    const struct upload *upload = context;
    upload->status->sent_bytes = min_u64(done, all);
    upload->status->left_bytes = all - upload->status->sent_bytes;
    upload_publish_backlog(upload);
    return !upload_is_stopped(upload);
}

/* For a share that cannot rename. The temporary file stays until the archive is whole. */
static int copy_to_name(const struct upload *upload, const char *temp, bool may_replace)
{
    struct spool_entry *root = upload->entries.list[0];
    const char *archive = upload->spool->config.destination;
    AUTO_CLOSE int from = open(temp, O_RDONLY | O_CLOEXEC);
    if (from < 0 || (may_replace && unlink(archive) < 0 && errno != ENOENT))
        return -errno;
    int to = open(archive, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (to < 0)
        return -errno;
    journal_attempt(upload->journal, root, ANY_SIGNATURE);
    int error = copy_bytes(from, to);
    if (!error && fsync(to) < 0 && errno != EINVAL)
        error = -errno;
    if (close(to) < 0 && !error)
        error = -errno;
    if (unlink(error ? archive : temp) == 0 && error)
        journal_attempt(upload->journal, root, 0);
    return error;
}

static int rename_to_name(const struct upload *upload, const char *temp, bool may_replace)
{
    struct spool_entry *root = upload->entries.list[0];
    struct attrs attrs;
    int error = attrs_get(AT_FDCWD, temp, 0, &attrs);
    if (error)
        return error;
    journal_attempt(upload->journal, root, signature_of(&attrs));
    return rename_to(AT_FDCWD, temp, upload->spool->config.destination, may_replace);
}

/* Packing takes time, in which another job may have delivered an archive. */
static int publish(struct upload *upload, const char *temp)
{
    int error = conflicts_find(upload, true);
    if (!error)
        error = (upload->spool->config.lacks_rename ? copy_to_name : rename_to_name)(
            upload, temp, upload->entries.list[0]->occupant != OCCUPANT_NONE);
    return error ? error : sync_dir(upload->dest, ".");
}

/* The job has ended, so its own file can be changed. It is replaced whole, in case of a kill. */
static int relocate_in_place(const struct upload *upload, const char *path, int fd)
{
    const struct spool *spool = upload->spool;
    char spare[PATH_MAX + 16];
    struct stat st;
    if (!names_local_dir(spool, fd))
        return 0;
    snprintf(spare, sizeof spare, "%s/../../relocated", spool->local);
    AUTO_CLOSE int copy = relocate_text(spool, fd);
    if (copy < 0)
        return copy;
    (void)unlink(spare);
    AUTO_CLOSE int to =
        fstat(fd, &st) < 0 ? -1 : open(spare, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error = to < 0 ? -errno : copy_bytes(copy, to);
    if (!error && (fchmod(to, st.st_mode & 07777) < 0 || fsync(to) < 0 ||
                   futimens(to, (struct timespec[]){st.st_atim, st.st_mtim}) < 0 ||
                   renameat(AT_FDCWD, spare, upload->local, path) < 0))
        error = -errno;
    return error;
}

static int check_sums(const struct upload *upload, const char *path, int fd)
{
    return sums_relocated_file(upload->spool, upload->local, path, fd) ? UPLOAD_NAMES_LOCAL : 0;
}

/* Calls `work` for each regular file. Links into the directory are made relative as they are
 * packed, so they are only checked. */
static int for_members(struct upload *upload,
                       int (*work)(const struct upload *, const char *path, int fd))
{
    char target[PATH_MAX];
    for (size_t i = 1; i < upload->entries.count && !upload_is_stopped(upload); i++) {
        const struct spool_entry *entry = upload->entries.list[i];
        AUTO_CLOSE int fd = S_ISREG(entry->local.mode) ? file_open(upload->local, entry->path) : -1;
        int error = S_ISLNK(entry->local.mode)
                        ? relocate_link(upload->spool, upload->local, entry->path, target)
                    : fd >= 0 ? work(upload, entry->path, fd)
                              : 0;
        if (error && !(error == UPLOAD_NAMES_LOCAL && upload->is_forced))
            return upload_fail(upload, error, upload->spool->local, entry->path);
    }
    return 0;
}

int upload_as_zip(struct upload *upload)
{
    char temp[PATH_MAX];
    struct upload_status *status = upload->status;
    const struct spool *spool = upload->spool;
    const char *archive = spool->config.destination;
    int error = destination_open(upload);
    if (error || (error = for_members(upload, check_sums)) ||
        (error = for_members(upload, relocate_in_place)) ||
        (error = temp_path(upload, archive, ++upload->temp_count, "", temp)))
        return upload_fail(upload, error, archive, "");
    struct packing packing = {.dir = spool->local,
                              .temp = temp,
                              .rate = spool->config.rate,
                              .skips_special = true,
                              .makes_links_relative = true,
                              .progress = note_progress,
                              .context = upload};
    error = pack_dir(&packing);
    if (error || (error = publish(upload, temp))) {
        status->left_bytes = packing.bytes;
        (void)temp_discard(upload, temp);
        return upload_fail(upload, error == -EINTR ? UPLOAD_STOPPED : error,
                           *packing.failed_path ? packing.failed_path : archive, "");
    }
    status->files = packing.files;
    status->bytes = packing.bytes;
    status->left_files = status->left_bytes = 0;
    upload_publish_backlog(upload);
    return 0;
}
