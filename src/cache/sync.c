/* Finding the copies whose bytes the disk has lost.
 *
 * When the kernel fails to write a page back, it marks the page clean and reports the error only to
 * whoever asks next. The copy reads well until the page leaves memory, and then gives whatever the
 * disk held before. So the helper has new copies written back every few seconds, and asks. It needs
 * only the outcome and not durability (see cache.h), so it works by batch and spares the disk a
 * journal commit and a cache flush for each file. */
#include "cache/copy.h"

#include "node/kernel.h"
#include "util/cleanup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    BATCH = 1 << 16,
    WORTH_SYNCFS = 64, /* copies */
    SYNCFS_BYTES = 128 * MIB,
    OPEN_AT_ONCE = 32,
};

struct batch {
    struct cache *cache;
    struct quota *quota;
    size_t count;
    struct pending {
        handle_t file;
        uint32_t blocks_present; /* before the writeback began */
    } copies[BATCH];
};

/* Set once syncfs has failed. It gives an error once, and that may be about a copy of a later
 * batch, so its silence proves nothing afterwards. One thread at a time calls copies_sync. */
static bool has_syncfs_failed;

/* Stacked file systems such as overlayfs pass fdatasync down, but neither sync_file_range nor the
 * errors that syncfs would report. */
static bool is_plain_disk(const struct statfs *disk)
{
    enum { XFS_MAGIC = 0x58465342 };
    uint32_t type = (uint32_t)disk->f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_MAGIC || type == BTRFS_SUPER_MAGIC;
}

/* It has done so since Linux 5.8. */
static bool syncfs_reports_errors(void)
{
    struct utsname system;
    if (uname(&system) < 0)
        return false;
    char *rest;
    long major = strtol(system.release, &rest, 10);
    return major > 5 || (major == 5 && *rest == '.' && strtol(rest + 1, NULL, 10) >= 8);
}

/* syncfs is for many copies that hold little. It writes out all that is dirty on the disk, also for
 * the job and its neighbours, and until it returns it holds up new copies and the helper's exit. */
static bool is_worth_syncfs(const struct batch *batch)
{
    char text[4096];
    if (batch->count < WORTH_SYNCFS || has_syncfs_failed ||
        kernel_read(text, sizeof text, "/proc/meminfo") < 0)
        return false;
    uint64_t dirty = (kernel_number(text, "Dirty") + kernel_number(text, "Writeback")) * KIB;
    return dirty <= SYNCFS_BYTES;
}

/* copy_store counts its blocks and then sets the flag. So a block that came too late for this batch
 * either shows in the count here, or sets the flag again itself. */
static void mark_synced(struct shm *shm, const struct pending *copy)
{
    struct file file;
    if (!file_load(shm, copy->file, &file))
        return;
    (void)file_clear_flags(&file, FILE_UNSYNCED);
    if (blocks_present(&file) != copy->blocks_present)
        (void)file_set_flags(&file, FILE_UNSYNCED);
}

static int await_writeback(int fd, bool is_plain)
{
    const unsigned whole =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    if (is_plain && sync_file_range(fd, 0, 0, whole) == 0)
        return 0;
    if (is_plain && errno != ENOSYS && errno != EPERM)
        return -errno;
    return fdatasync(fd) < 0 && errno != EINVAL ? -errno : 0;
}

/* Starts the writeback of several copies before it waits for any, and removes those that fail. */
static int check_each(const struct batch *batch, size_t first, size_t count, bool is_plain)
{
    struct shm *shm = batch->cache->shm;
    const struct pending *copies = batch->copies + first;
    struct file files[OPEN_AT_ONCE];
    int fds[OPEN_AT_ONCE];
    int error = 0;
    for (size_t i = 0; i < count; i++) {
        fds[i] = file_load(shm, copies[i].file, &files[i])
                     ? copy_reopen(batch->cache, &files[i], O_RDONLY)
                     : -EAGAIN;
        if (fds[i] >= 0 && is_plain)
            (void)sync_file_range(fds[i], 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    for (size_t i = 0; i < count; i++) {
        AUTO_CLOSE int fd = fds[i];
        int status = fd < 0 ? fd : await_writeback(fd, is_plain);
        if (status == 0)
            mark_synced(shm, &copies[i]);
        else if (fd >= 0)
            (void)quota_remove(batch->quota, files[i].key, NULL);
        if (status < 0 && status != -EAGAIN)
            error = status;
    }
    return error;
}

static int sync_batch(const struct batch *batch)
{
    const struct cache *cache = batch->cache;
    struct statfs disk = {0};
    (void)fstatfs(cache->copies, &disk);
    bool is_plain = is_plain_disk(&disk);
    bool is_sound = disk.f_type == TMPFS_MAGIC || cache->makes_holes; /* RAM or ZFS */
    if (!is_sound && is_worth_syncfs(batch)) {
        has_syncfs_failed = syncfs(cache->copies) < 0;
        is_sound = !has_syncfs_failed && is_plain && syncfs_reports_errors();
    }
    for (size_t i = 0; is_sound && i < batch->count; i++)
        mark_synced(cache->shm, &batch->copies[i]);

    int error = 0;
    for (size_t i = 0; !is_sound && i < batch->count && !cache->run->finishing; i += OPEN_AT_ONCE) {
        int status = check_each(batch, i, min_u64(batch->count - i, OPEN_AT_ONCE), is_plain);
        error = error ? error : status;
    }
    return error;
}

/* A copy stays FILE_UNSYNCED until its outcome is known, so that another run's helper takes over if
 * this one ends. */
int copies_sync(struct cache *cache, struct quota *quota)
{
    AUTO_FREE struct batch *batch = malloc(sizeof *batch);
    if (!batch)
        return -ENOMEM;
    batch->cache = cache;
    batch->quota = quota;
    int error = 0;
    struct file file;
    for (uint32_t cursor = 0, taken = BATCH; taken == BATCH && !cache->run->finishing;) {
        batch->count = 0;
        while (batch->count < BATCH && file_next(cache->shm, FILE_UNSYNCED, 0, &cursor, &file)) {
            uint64_t blocks = blocks_present(&file);
            batch->copies[batch->count++] = (struct pending){file.id, (uint32_t)blocks};
        }
        taken = (uint32_t)batch->count;
        int status = batch->count ? sync_batch(batch) : 0;
        error = error ? error : status;
    }
    return error;
}
