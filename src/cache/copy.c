/* A partial copy may end in a trailer, past the original's size: a bit for each block, and a
 * checksum of those. It is part of the file, so that it can never describe another. */
#include "cache/copy.h"

#include "shm/runs.h"
#include "util/cleanup.h"
#include "util/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

static void wake_waiters(struct cache *cache, const struct file *file)
{
    waitq_wake(cache->shm, file_id(cache->shm, file));
}

/* Moves the state from `from` to busy, and says whether it did. If another thread is busy with the
 * copy, it waits for that one first. */
static bool take_state(struct cache *cache, struct file *file, uint32_t from)
{
    for (;;) {
        uint32_t count = waitq_sequence(cache->shm, file_id(cache->shm, file));
        uint32_t state = from;
        if (file->dead)
            return false;
        if (atomic_compare_exchange_strong(&file->state, &state,
                                           COPY_BUSY + run_id_slot(cache->run_id)))
            return true;
        if (state < COPY_BUSY)
            return false;
        if (!run_has_helper(&cache->shm->runs[state - COPY_BUSY], shm_now(cache->shm)))
            file_kill(cache->shm, file);
        (void)waitq_wait(cache->shm, file_id(cache->shm, file), count, 10 * MILLISECOND);
    }
}

/* Says whether the record has its bytes for the blocks in the shared index now. */
static bool ensure_block_map(struct cache *cache, struct file *file)
{
    if (!file->blocks)
        file->blocks = (uint32_t)region_take(&cache->shm->blocks, blocks_in(file->attrs.size));
    return file->blocks;
}

/* A write that the disk lost, or that was cut off when it dropped out, mostly leaves a hole. That
 * still shows when the kernel has long forgotten the error. */
static bool has_hole(const struct cache *cache, int fd, uint64_t from, uint64_t to)
{
    off_t hole = cache->makes_holes ? -1 : lseek(fd, (off_t)from, SEEK_HOLE);
    return hole >= 0 && (uint64_t)hole < to;
}

static bool has_bit(const uint8_t *bits, uint64_t block)
{
    return bits[block / 8] >> block % 8 & 1;
}

static bool lacks_listed_block(const struct cache *cache, const struct file *file, int fd,
                               const uint8_t *bits)
{
    uint64_t count = blocks_in(file->attrs.size);
    for (uint64_t first = 0, end; first < count; first = end + 1) {
        for (end = first; end < count && has_bit(bits, end);)
            end++;
        if (end > first &&
            has_hole(cache, fd, first * BLOCK_SIZE, min_u64(end * BLOCK_SIZE, file->attrs.size)))
            return true;
    }
    return false;
}

/* Reads a trailer into the record. Says whether it was sound. */
static bool load_progress(struct cache *cache, struct file *file, int fd, const struct attrs *found)
{
    size_t size = copy_bitmap_size(file);
    uint64_t checksum = 0;
    AUTO_FREE uint8_t *bits =
        found->size == file->attrs.size + size + sizeof checksum ? malloc(size) : NULL;
    bool sound = bits && pread(fd, bits, size, (off_t)file->attrs.size) == (ssize_t)size &&
                 pread(fd, &checksum, sizeof checksum, (off_t)(file->attrs.size + size)) ==
                     (ssize_t)sizeof checksum &&
                 checksum == XXH3_64bits_withSeed(bits, size, file->key.low) &&
                 !lacks_listed_block(cache, file, fd, bits) && ensure_block_map(cache, file);
    for (uint64_t block = 0; sound && block < blocks_in(file->attrs.size); block++) {
        if (has_bit(bits, block)) {
            file_blocks(cache->shm, file)[block] = BLOCK_PRESENT;
            file->blocks_present++;
        }
    }
    return sound;
}

/* Asks whether an earlier writeback has failed. The range holds no page, so this causes no I/O. */
static bool write_has_failed(int fd)
{
    return sync_file_range(fd, INT64_C(1) << 62, 1, SYNC_FILE_RANGE_WAIT_BEFORE) < 0 &&
           errno != ENOSYS && errno != EPERM;
}

/* Which kind of copy `fd` is on. One that is unsound counts as absent. */
static enum copy_state identify(struct cache *cache, struct file *file, int fd)
{
    struct attrs found;
    if (attrs_of_fd(fd, &found) < 0 || found.uid != geteuid())
        return COPY_ABSENT;
    file->copy = found.id;
    if (found.mode == (S_IFREG | COPY_MODE_PARTIAL))
        return load_progress(cache, file, fd, &found) ? COPY_PARTIAL : COPY_ABSENT;
    if (found.mode != (S_IFREG | COPY_MODE_WHOLE) || found.size != file->attrs.size ||
        found.mtime.sec != file->attrs.mtime.sec || has_hole(cache, fd, 0, found.size))
        return COPY_ABSENT;
    file->flags |= FILE_GUARDED;
    return COPY_WHOLE;
}

int copy_pin(const struct cache *cache, struct key key, time_t until, bool shorten)
{
    struct stat st;
    const struct timespec times[] = {{.tv_sec = until}, {.tv_nsec = UTIME_OMIT}};
    int status = copy_stat(cache, key, &st);
    if (status < 0)
        return status;
    bool stays = st.st_atime >= until && (!shorten || st.st_nlink > 1); /* a tree has it */
    return stays || utimensat(cache->copies, copy_name(key).text, times, AT_SYMLINK_NOFOLLOW) == 0
               ? 0
               : -errno;
}

void copy_find(struct cache *cache, struct file *file)
{
    if (!take_state(cache, file, COPY_UNKNOWN))
        return;
    int fd = file->only_since && !file->vouched
                 ? -1
                 : openat(cache->copies, copy_name(file->key).text,
                          O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool sound = fd >= 0 && !write_has_failed(fd);
    if (fd >= 0 && !sound && unlinkat(cache->copies, copy_name(file->key).text, 0) < 0 &&
        errno != ENOENT)
        cache->shm->has_stuck_copy = true; /* the disk reports the failure only once */
    enum copy_state state =
        sound && !cache->shm->has_stuck_copy ? identify(cache, file, fd) : COPY_ABSENT;
    if (state != COPY_ABSENT) /* its maker may have ended before it was written out */
        file->flags |= FILE_UNSYNCED;
    struct stat st; /* eviction goes by the access time */
    if (state != COPY_ABSENT && fstat(fd, &st) == 0 && !copy_is_pinned(&st))
        (void)futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
    close_open(&fd);
    file->state = state;
    wake_waiters(cache, file);
}

static int make_empty(struct quota *quota, struct file *file)
{
    struct attrs made;
    int status = quota_remove(quota, file->key, file);
    if (status < 0)
        return status;
    AUTO_CLOSE int fd = quota_create(quota, file->key);
    if (fd < 0)
        return fd == -EEXIST || fd == -EMFILE ? -EAGAIN : fd;
    status = attrs_of_fd(fd, &made);
    file->copy = made.id;
    file->made_here = true;
    return status;
}

int copy_create(struct cache *cache, struct quota *quota, struct file *file)
{
    if (!take_state(cache, file, COPY_ABSENT))
        return file->dead || file->state == COPY_UNKNOWN ? -EAGAIN : 0;
    uint64_t bytes = COPY_OVERHEAD + trailer_footprint(file);
    /* No empty copy is left behind in a cache that has no room for its first block. */
    uint64_t first = copy_charge(min_u64(file->attrs.size, BLOCK_SIZE));
    int status = ensure_block_map(cache, file) ? quota_reserve(quota, bytes + first) : -ENOSPC;
    if (status == 0) {
        status = make_empty(quota, file);
        quota_settle(quota, bytes + first, status < 0 ? 0 : bytes);
    }
    file->state = status < 0 ? COPY_ABSENT : COPY_PARTIAL;
    wake_waiters(cache, file);
    return status;
}

static uint8_t our_claim(const struct cache *cache)
{
    return (uint8_t)(run_id_slot(cache->run_id) + 1);
}

bool copy_claim(struct cache *cache, struct file *file, uint64_t block)
{
    _Atomic uint8_t *cell = &file_blocks(cache->shm, file)[block];
    uint8_t seen = *cell;
    return seen != BLOCK_PRESENT && seen != our_claim(cache) &&
           !block_on_its_way(cache->shm, seen, shm_now(cache->shm)) &&
           atomic_compare_exchange_strong(cell, &seen, our_claim(cache));
}

void copy_unclaim(struct cache *cache, struct file *file, uint64_t first, uint64_t count)
{
    for (uint64_t block = first; block < first + count; block++) {
        uint8_t claim = our_claim(cache);
        atomic_compare_exchange_strong(&file_blocks(cache->shm, file)[block], &claim, BLOCK_ABSENT);
    }
    wake_waiters(cache, file);
}

int copy_reopen(struct cache *cache, struct file *file, int flags)
{
    struct attrs found;
    int fd = openat(cache->copies, copy_name(file->key).text, flags | O_NOFOLLOW | O_CLOEXEC);
    int error = fd < 0 ? -errno : -EAGAIN;
    if (error == -EACCES || error == -EMFILE) /* published meanwhile, or no fault of the copy's */
        return -EAGAIN;
    if (fd < 0 || attrs_of_fd(fd, &found) < 0 || !same_inode(found.id, file->copy))
        file_kill(cache->shm, file);
    if (!file->dead)
        return fd;
    close_open(&fd);
    return error == -ENOENT ? -EAGAIN : error;
}

/* The kernel lets one thread at a time write to a file, and has the others spin. Here they sleep,
 * which leaves the CPUs to the job. */
static int write_in_turn(uint32_t file, int fd, const void *data, size_t size, uint64_t offset)
{
    enum { TURNS = 64 };
    static pthread_mutex_t turns[TURNS] = {[0 ... TURNS - 1] = PTHREAD_MUTEX_INITIALIZER};
    LOCK_SCOPE(&turns[file % TURNS]);
    return write_all_at(fd, data, size, offset);
}

int copy_store(struct cache *cache, struct file *file, uint64_t offset, const void *data,
               size_t size)
{
    int fd = copy_reopen(cache, file, O_WRONLY);
    if (fd < 0)
        return fd;
    int status = file->state == COPY_PARTIAL
                     ? write_in_turn(file_id(cache->shm, file), fd, data, size, offset)
                     : -EAGAIN;
    if (close(fd) < 0 && status == 0)
        status = -errno;
    if (status < 0)
        return status;
    for (uint64_t block = offset / BLOCK_SIZE; block < blocks_in(offset + size); block++)
        if (atomic_exchange(&file_blocks(cache->shm, file)[block], BLOCK_PRESENT) != BLOCK_PRESENT)
            file->blocks_present++;
    file->flags |= FILE_UNSYNCED; /* after the count, which sync.c relies on */
    wake_waiters(cache, file);
    return 0;
}

bool copy_is_filled(const struct file *file)
{
    return file->state == COPY_PARTIAL && file->blocks_present == blocks_in(file->attrs.size);
}

int copy_read_head(struct cache *cache, struct file *file, void *out, size_t size)
{
    AUTO_CLOSE int fd = copy_reopen(cache, file, O_RDONLY);
    if (fd < 0)
        return fd;
    return pread(fd, out, size, 0) == (ssize_t)size && !file->dead ? 0 : -EIO;
}

/* Opens a copy that is still partial, locked against others who would change its trailer. */
static int open_to_finish(struct cache *cache, struct file *file)
{
    struct stat st;
    AUTO_CLOSE int fd = copy_reopen(cache, file, O_WRONLY);
    if (fd < 0)
        return fd;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &st) == 0 && st.st_mode & S_IWUSR)
        return take_fd(&fd);
    return -EAGAIN;
}

/* The copy gets the original's mtime, so that a later write or a file in its place shows. */
int copy_publish(struct cache *cache, struct quota *quota, struct file *file)
{
    int fd = open_to_finish(cache, file);
    if (fd < 0)
        return fd;
    struct stat st;
    struct timespec times[] = {{.tv_nsec = UTIME_NOW},
                               {file->attrs.mtime.sec, file->attrs.mtime.nsec}};
    off_t size = (off_t)file->attrs.size;
    int status = fstat(fd, &st) < 0 || (st.st_size > size && ftruncate(fd, size) < 0) ||
                         futimens(fd, times) < 0 || fchmod(fd, COPY_MODE_WHOLE) < 0
                     ? -errno
                     : 0;
    close(fd);
    if (status < 0) {
        file_kill(cache->shm, file);
        return status;
    }
    quota_release(quota, file->made_here ? trailer_footprint(file) : 0);
    file->state = COPY_WHOLE;
    wake_waiters(cache, file);
    return 0;
}

int copy_adopt(struct cache *cache, struct quota *quota, struct key key,
               const struct attrs *original, int dir, const char *path)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW},
                                     {original->mtime.sec, original->mtime.nsec}};
    uint64_t bytes = COPY_OVERHEAD + copy_charge(original->size);
    int status = quota_reserve(quota, bytes);
    if (status < 0)
        return status;
    status = fchmodat(dir, path, COPY_MODE_WHOLE, 0) < 0 || utimensat(dir, path, times, 0) < 0
                 ? -errno
                 : quota_link(quota, key, dir, path);
    quota_settle(quota, bytes, status < 0 ? 0 : bytes);
    for (struct file *file = NULL; !status && (file = file_next_of_key(cache->shm, key, file));)
        file_kill(cache->shm, file); /* it knows of no copy */
    return status;
}

bool copy_exists(const struct cache *cache, struct key key)
{
    return faccessat(cache->copies, copy_name(key).text, F_OK, 0) == 0;
}

void copy_save_progress(struct cache *cache, struct file *file)
{
    if (file->dead || file->state != COPY_PARTIAL || !trailer_footprint(file))
        return;
    size_t size = copy_bitmap_size(file);
    AUTO_FREE uint8_t *bits = calloc(size, 1);
    AUTO_CLOSE int fd = bits ? open_to_finish(cache, file) : -1;
    if (fd < 0)
        return;
    for (uint64_t block = 0; block < blocks_in(file->attrs.size); block++)
        if (file_blocks(cache->shm, file)[block] == BLOCK_PRESENT)
            bits[block / 8] |= (uint8_t)(1U << block % 8);
    uint64_t checksum = XXH3_64bits_withSeed(bits, size, file->key.low);
    if (write_all_at(fd, bits, size, file->attrs.size) == 0)
        (void)write_all_at(fd, &checksum, sizeof checksum, file->attrs.size + size);
}
