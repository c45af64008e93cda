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

/* Moves the state from `from` to busy, and says whether it did. If another thread is busy with the
 * copy, it waits for that one first. */
static bool take_state(struct cache *cache, const struct file *file, enum copy_state from)
{
    for (;;) {
        uint32_t count = waitq_sequence(cache->shm, file->id);
        if (file_take_state(file, from, cache->run))
            return true;
        const struct run *keeper = file_keeper(file);
        enum copy_state state = file_state(file);
        if (file_is_dead(file) || (state != COPY_BUSY && state != from))
            return false;
        if (state == COPY_BUSY && keeper == file_keeper(file) &&
            !(keeper && run_has_helper(keeper, shm_now(cache->shm))))
            file_kill(file);
        (void)waitq_wait(cache->shm, file->id, count, 10 * MILLISECOND);
    }
}

/* A write that the disk lost, or that was cut off when it dropped out, mostly leaves a hole. That
 * still shows when the kernel has long forgotten the error. */
static bool has_hole(const struct cache *cache, int fd, uint64_t from, uint64_t to)
{
    off_t hole = cache->makes_holes ? -1 : lseek(fd, (off_t)from, SEEK_HOLE);
    return hole >= 0 && (uint64_t)hole < to;
}

/* Finds the next blocks in a row whose bits are set, from `*first` on. */
static bool next_range(const struct file *file, const uint8_t *bits, uint64_t *first, uint64_t *end)
{
    uint64_t count = blocks_in(file->attrs.size);
    while (*first < count && !(bits[*first / 8] >> *first % 8 & 1))
        ++*first;
    for (*end = *first; *end < count && bits[*end / 8] >> *end % 8 & 1;)
        ++*end;
    return *first < count;
}

static bool lacks_listed_block(const struct cache *cache, const struct file *file, int fd,
                               const uint8_t *bits)
{
    for (uint64_t first = 0, end; next_range(file, bits, &first, &end); first = end)
        if (has_hole(cache, fd, first * BLOCK_SIZE, min_u64(end * BLOCK_SIZE, file->attrs.size)))
            return true;
    return false;
}

/* Reads a trailer into the record. Says whether it was sound. */
static bool load_progress(struct cache *cache, const struct file *file, int fd,
                          const struct attrs *found)
{
    size_t size = copy_bitmap_size(file);
    uint64_t checksum = 0;
    AUTO_FREE uint8_t *bits =
        found->size == file->attrs.size + size + sizeof checksum ? malloc(size) : NULL;
    bool sound = bits && pread(fd, bits, size, (off_t)file->attrs.size) == (ssize_t)size &&
                 pread(fd, &checksum, sizeof checksum, (off_t)(file->attrs.size + size)) ==
                     (ssize_t)sizeof checksum &&
                 checksum == XXH3_64bits_withSeed(bits, size, file->key.low) &&
                 !lacks_listed_block(cache, file, fd, bits);
    for (uint64_t first = 0, end; sound && next_range(file, bits, &first, &end); first = end)
        blocks_add(file, first, end);
    return sound;
}

/* Asks whether an earlier writeback has failed. The range holds no page, so this causes no I/O. */
static bool write_has_failed(int fd)
{
    return sync_file_range(fd, INT64_C(1) << 62, 1, SYNC_FILE_RANGE_WAIT_BEFORE) < 0 &&
           errno != ENOSYS && errno != EPERM;
}

/* Which kind of copy `fd` is on. One that is unsound counts as absent. */
static enum copy_state identify(struct cache *cache, const struct file *file, int fd)
{
    struct attrs found;
    if (attrs_of_fd(fd, &found) < 0 || found.uid != geteuid())
        return COPY_ABSENT;
    file_set_copy(file, found.id);
    if (found.mode == (S_IFREG | COPY_MODE_PARTIAL))
        return S_ISREG(file->attrs.mode) && load_progress(cache, file, fd, &found) ? COPY_PARTIAL
                                                                                   : COPY_ABSENT;
    if (found.mode != (S_IFREG | COPY_MODE_WHOLE) || !copy_size_fits(&file->attrs, found.size) ||
        found.mtime.sec != file->attrs.mtime.sec || has_hole(cache, fd, 0, found.size))
        return COPY_ABSENT;
    if (S_ISREG(file->attrs.mode))
        (void)file_set_flags(file, FILE_GUARDED);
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

void copy_find(struct cache *cache, const struct file *file)
{
    if (!take_state(cache, file, COPY_UNKNOWN))
        return;
    int fd = file->only_since && !file_vouched(file)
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
        (void)file_set_flags(file, FILE_UNSYNCED);
    struct attrs found;
    if (state != COPY_ABSENT && attrs_of_fd(fd, &found) == 0 &&
        copy_needs_touch(found.size, file_time_age(found.atime)))
        (void)futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
    close_open(&fd);
    file_set_state(file, state);
}

static int make_empty(struct quota *quota, const struct file *file)
{
    struct attrs made;
    int status = quota_remove(quota, file->key, file);
    if (status < 0)
        return status;
    AUTO_CLOSE int fd = quota_add(quota, file->key, -1, NULL);
    if (fd < 0)
        return fd == -EEXIST || fd == -EMFILE ? -EAGAIN : fd;
    status = attrs_of_fd(fd, &made);
    file_set_copy(file, made.id);
    (void)file_set_flags(file, FILE_MADE_HERE);
    return status;
}

int copy_create(struct cache *cache, struct quota *quota, const struct file *file)
{
    if (!take_state(cache, file, COPY_ABSENT))
        return file_is_dead(file) || file_state(file) == COPY_UNKNOWN ? -EAGAIN : 0;
    uint64_t bytes = COPY_OVERHEAD + trailer_footprint(file);
    /* No empty copy is left behind in a cache that has no room for its first block. */
    uint64_t first = copy_footprint(min_u64(file->attrs.size, BLOCK_SIZE));
    int status = quota_reserve(quota, bytes + first);
    if (status == 0) {
        status = make_empty(quota, file);
        quota_settle(quota, bytes + first, status < 0 ? 0 : bytes);
    }
    file_set_state(file, status < 0 ? COPY_ABSENT : COPY_PARTIAL);
    return status;
}

int copy_reopen(struct cache *cache, const struct file *file, int flags)
{
    struct attrs found;
    int fd = openat(cache->copies, copy_name(file->key).text, flags | O_NOFOLLOW | O_CLOEXEC);
    int error = fd < 0 ? -errno : -EAGAIN;
    if (error == -EACCES || error == -EMFILE) /* published meanwhile, or no fault of the copy's */
        return -EAGAIN;
    if (fd < 0 || attrs_of_fd(fd, &found) < 0 || copy_id_of(found.id) != file_copy(file))
        file_kill(file);
    if (!file_is_dead(file))
        return fd;
    close_open(&fd);
    return error == -ENOENT ? -EAGAIN : error;
}

/* The kernel lets one thread at a time write to a file, and has the others spin. Here they sleep,
 * which leaves the CPUs to the job. */
static int write_in_turn(handle_t file, int fd, const void *data, size_t size, uint64_t offset)
{
    enum { TURNS = 64 };
    static pthread_mutex_t turns[TURNS] = {[0 ... TURNS - 1] = PTHREAD_MUTEX_INITIALIZER};
    LOCK_SCOPE(&turns[file % TURNS]);
    return write_all_at(fd, data, size, offset);
}

int copy_store(struct cache *cache, const struct file *file, uint64_t offset, const void *data,
               size_t size)
{
    int fd = copy_reopen(cache, file, O_WRONLY);
    if (fd < 0)
        return fd;
    int status = file_state(file) == COPY_PARTIAL ? write_in_turn(file->id, fd, data, size, offset)
                                                  : -EAGAIN;
    if (close(fd) < 0 && status == 0)
        status = -errno;
    if (status < 0)
        return status;
    blocks_add(file, offset / BLOCK_SIZE, blocks_in(offset + size));
    (void)file_set_flags(file, FILE_UNSYNCED); /* after the count, which sync.c relies on */
    return 0;
}

bool copy_is_filled(const struct file *file)
{
    return file_state(file) == COPY_PARTIAL && blocks_are_all_present(file);
}

int copy_read_head(struct cache *cache, const struct file *file, void *out, size_t size)
{
    AUTO_CLOSE int fd = copy_reopen(cache, file, O_RDONLY);
    if (fd < 0)
        return fd;
    return pread(fd, out, size, 0) == (ssize_t)size && !file_is_dead(file) ? 0 : -EIO;
}

/* Opens a copy that is still partial, locked against others who would change its trailer. */
static int open_to_finish(struct cache *cache, const struct file *file)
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
int copy_publish(struct cache *cache, struct quota *quota, const struct file *file)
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
        file_kill(file);
        return status;
    }
    quota_release(quota, (file_flags(file) & FILE_MADE_HERE) ? trailer_footprint(file) : 0);
    file_set_state(file, COPY_WHOLE);
    return 0;
}

static int write_whole(struct quota *quota, const struct file *file, const struct iovec *parts,
                       size_t count)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW},
                                     {file->attrs.mtime.sec, file->attrs.mtime.nsec}};
    struct attrs made;
    int status = quota_remove(quota, file->key, file);
    AUTO_CLOSE int fd = status < 0 ? status : quota_add(quota, file->key, -1, NULL);
    status = fd < 0 ? fd : attrs_of_fd(fd, &made);
    for (size_t i = 0, offset = 0; i < count && status == 0; offset += parts[i++].iov_len)
        status = write_all_at(fd, parts[i].iov_base, parts[i].iov_len, offset);
    if (status == 0 && (futimens(fd, times) < 0 || fchmod(fd, COPY_MODE_WHOLE) < 0))
        status = -errno;
    if (status == 0)
        file_set_copy(file, made.id);
    return status;
}

int copy_save(struct cache *cache, struct quota *quota, const struct file *file,
              const struct iovec *parts, size_t count, bool is_confirmed)
{
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].iov_len;
    if (!take_state(cache, file, COPY_ABSENT))
        return -EAGAIN;
    uint64_t bytes = COPY_OVERHEAD + copy_footprint(size);
    int status = quota_reserve(quota, bytes);
    if (status == 0) {
        status = write_whole(quota, file, parts, count);
        quota_settle(quota, bytes, bytes); /* what a failure has left counts until it is evicted */
    }
    if (status == 0)
        (void)file_set_flags(file, is_confirmed ? FILE_UNSYNCED : FILE_DEAD);
    file_set_state(file, status < 0 ? COPY_ABSENT : COPY_WHOLE);
    return status;
}

int copy_adopt(struct cache *cache, struct quota *quota, struct key key,
               const struct attrs *original, int dir, const char *path)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW},
                                     {original->mtime.sec, original->mtime.nsec}};
    uint64_t bytes = COPY_OVERHEAD + copy_footprint(original->size);
    int status = quota_reserve(quota, bytes);
    if (status < 0)
        return status;
    status = fchmodat(dir, path, COPY_MODE_WHOLE, 0) < 0 || utimensat(dir, path, times, 0) < 0
                 ? -errno
                 : quota_add(quota, key, dir, path);
    quota_settle(quota, bytes, status < 0 ? 0 : bytes);
    struct file record;
    for (uint32_t cursor = 0; !status && file_next_of_key(cache->shm, key, &cursor, &record);)
        file_kill(&record); /* it knows of no copy */
    return status;
}

bool copy_exists(const struct cache *cache, struct key key)
{
    return faccessat(cache->copies, copy_name(key).text, F_OK, 0) == 0;
}

static void save_progress(struct cache *cache, const struct file *file)
{
    if (file_state(file) != COPY_PARTIAL || !trailer_footprint(file))
        return;
    size_t size = copy_bitmap_size(file);
    AUTO_FREE uint8_t *bits = calloc(size, 1);
    AUTO_CLOSE int fd = bits ? open_to_finish(cache, file) : -1;
    if (fd < 0)
        return;
    blocks_to_bitmap(file, bits);
    uint64_t checksum = XXH3_64bits_withSeed(bits, size, file->key.low);
    if (write_all_at(fd, bits, size, file->attrs.size) == 0)
        (void)write_all_at(fd, &checksum, sizeof checksum, file->attrs.size + size);
}

void copies_save_progress(struct cache *cache)
{
    struct file file;
    for (uint32_t cursor = 0; file_next(cache->shm, 0, 0, &cursor, &file);)
        save_progress(cache, &file);
}
