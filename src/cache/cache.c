#include "cache/cache.h"

#include "node/kernel.h"
#include "shm/blocks.h"
#include "shm/runs.h"
#include "util/cleanup.h"
#include "util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    JOINING_BYTE = 0,   /* this byte of the index is locked while a run joins */
    FIRST_RUN_BYTE = 1, /* from here on each run has one, which is locked while it lives */
    JOIN_TRIES = 5000,
    BOOT_ID_SIZE = 40,
};

/* It changes with the layout of the directory of copies. In hither 0.1.0 that was flat, and the
 * index began with the boot id, so neither version takes the other's copies for its own. */
static const uint64_t layout = UINT64_C(0x68636f7069657302);

/* The content of the file "index", which is written under the lock on JOINING_BYTE. If it is
 * damaged, the copies are dropped and nothing worse happens. */
struct index {
    uint64_t layout;
    char boot[BOOT_ID_SIZE];
    uint64_t mount; /* see identify_mount */
    uint64_t nonce; /* names the directory of copies */
    uint64_t token; /* tells the shared index from another segment with its id */
    int64_t segment;
};

const char *cache_error_text(int error)
{
    switch (error) {
    case CACHE_IS_LINK:
        return "it is, or holds, a symbolic link where a folder of its own should be";
    case CACHE_NOT_OURS:
        return "it belongs to another user";
    case CACHE_NOT_PRIVATE:
        return "other users may write to it";
    case CACHE_ELSEWHERE:
        return "a run in another container, on another node or of another version is using it";
    case CACHE_CROWDED:
        return "too many runs are using it";
    case CACHE_NO_SHM:
        return "this system gives no shared memory to manage it with";
    default:
        return strerror(-error);
    }
}

bool cache_is_misnamed(int error)
{
    return error == CACHE_IS_LINK || error == CACHE_NOT_OURS || error == CACHE_NOT_PRIVATE ||
           error == -EACCES || error == -EPERM || error == -ENOENT || error == -ENOTDIR ||
           error == -ELOOP || error == -ENAMETOOLONG;
}

/* Opens what only this user may change. Returns the descriptor, or why it is refused. */
static int open_private(int parent, const char *name, int flags)
{
    struct stat st;
    AUTO_CLOSE int fd = openat(parent, name, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
    int error = fd < 0 ? -errno : 0;
    if ((error ? fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) : fstat(fd, &st)) < 0)
        return error ? error : -errno;
    if (S_ISLNK(st.st_mode))
        return CACHE_IS_LINK;
    if (st.st_uid != geteuid())
        return CACHE_NOT_OURS;
    if (error)
        return error;
    return st.st_mode & (S_IWGRP | S_IWOTH) ? CACHE_NOT_PRIVATE : take_fd(&fd);
}

static int open_private_dir(int parent, const char *name)
{
    if (mkdirat(parent, name, 0700) < 0 && errno != EEXIST)
        return -errno;
    return open_private(parent, name, O_RDONLY | O_DIRECTORY);
}

int cache_open_part(const char *dir, const char *name, char real[static PATH_MAX])
{
    char path[PATH_MAX];
    size_t length = strlen(dir);
    /* A "/" or "/." at the end would make a link be followed. */
    while (length > 1 && (dir[length - 1] == '/' || memcmp(dir + length - 2, "/.", 2) == 0))
        length--;
    if (snprintf(path, sizeof path, "%.*s", (int)length, dir) >= (int)sizeof path)
        return -ENAMETOOLONG;
    int status = make_dirs(path);
    AUTO_CLOSE int top = status < 0 ? status : open_private_dir(AT_FDCWD, path);
    if (top < 0)
        return top;
    return realpath(path, real) ? open_private_dir(top, name) : -errno;
}

static int set_lock(int fd, short type, off_t byte)
{
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_SETLK, &lock) < 0 ? -errno : 0;
}

static bool any_locked(int fd, off_t first, off_t count)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = first, .l_len = count};
    return fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

bool cache_run_is_alive(const struct cache *cache, uint32_t slot)
{
    return any_locked(cache->index, FIRST_RUN_BYTE + slot, 1);
}

/* It polls for a bounded time and does not block, since the holder may have been stopped. */
static int lock_for_joining(int index)
{
    for (int tries = 0; tries < JOIN_TRIES; tries++) {
        int status = set_lock(index, F_WRLCK, JOINING_BYTE);
        if (status != -EAGAIN && status != -EACCES)
            return status;
        usleep(MILLISECOND);
    }
    return CACHE_CROWDED;
}

static int read_small_file(const char *path, void *out, size_t size)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    return read(fd, out, size) > 0 ? 0 : -EIO;
}

/* A number that changes when the disk is mounted again, as after it dropped out; 0 if unknown. The
 * kernel makes a new directory in /sys/fs each time. */
static uint64_t identify_mount(int fd)
{
    static const char *const types[] = {"ext4", "xfs", "f2fs"};
    char path[PATH_MAX], device[PATH_MAX];
    struct stat st;
    if (fstat(fd, &st) < 0 || kernel_link(device, sizeof device, "/sys/dev/block/%u:%u",
                                          major(st.st_dev), minor(st.st_dev)) < 0)
        return 0;
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        snprintf(path, sizeof path, "/sys/fs/%s/%.255s", types[i], basename(device));
        if (stat(path, &st) == 0)
            return st.st_ino;
    }
    return 0;
}

/* ZFS stores zeros as holes when it compresses. It has checksums and keeps writes in order, so no
 * write is lost there without an error. */
static bool makes_holes(int fd)
{
    enum { ZFS_MAGIC = 0x2fc12fc1 };
    struct statfs disk;
    return fstatfs(fd, &disk) == 0 && disk.f_type == ZFS_MAGIC;
}

static int open_copies(struct cache *cache, uint64_t nonce, char path[static SHORT_PATH_MAX])
{
    int length =
        snprintf(path, SHORT_PATH_MAX, "%s/" CACHE_FORMAT "/copies-%016" PRIx64, cache->dir, nonce);
    if (length + 1 + KEY_TEXT >= SHORT_PATH_MAX)
        return -ENAMETOOLONG;
    cache->copies = open_private_dir(cache->root, strrchr(path, '/') + 1);
    return cache->copies < 0 ? cache->copies : 0;
}

static int start_shm(struct cache *cache, struct index *index, bool keep_copies, uint32_t capacity)
{
    uint64_t random[2] = {0};
    char path[SHORT_PATH_MAX] = "";
    int status = read_small_file("/dev/urandom", random, sizeof random);
    if (status < 0)
        return status;
    index->token = random[0];
    if (!keep_copies)
        index->nonce = random[1];
    if ((status = open_copies(cache, index->nonce, path)) < 0)
        return status;
    index->segment = shm_create(capacity, index->token, &cache->shm);
    if (!cache->shm)
        return CACHE_NO_SHM;
    memcpy(cache->shm->copies, path, sizeof path);
    return write_all_at(cache->index, index, sizeof *index, 0);
}

static bool read_index(const struct cache *cache, struct index *out)
{
    return pread(cache->index, out, sizeof *out, 0) == (ssize_t)sizeof *out &&
           out->layout == layout;
}

/* Attaches the shared index, or makes one. One that only the job of a killed run still holds is
 * attached too, since retiring that run is what stops the job from using it. */
static int find_shm(struct cache *cache, uint32_t capacity)
{
    struct index index = {0};
    char boot[BOOT_ID_SIZE] = "";
    char path[SHORT_PATH_MAX];
    uint64_t mount = identify_mount(cache->index);
    bool keep_copies = read_small_file("/proc/sys/kernel/random/boot_id", boot, sizeof boot) == 0 &&
                       read_index(cache, &index) && memcmp(index.boot, boot, sizeof boot) == 0 &&
                       (mount == index.mount || !mount || !index.mount);
    index.layout = layout;
    memcpy(index.boot, boot, sizeof boot);
    index.mount = mount;
    cache->shm = keep_copies ? shm_attach((int)index.segment, index.token, UINT64_MAX) : NULL;

    int status;
    if (cache->shm) {
        status = open_copies(cache, index.nonce, path);
        if (status == 0 && strcmp(path, cache->shm->copies) != 0)
            status = CACHE_ELSEWHERE;
    } else if (any_locked(cache->index, FIRST_RUN_BYTE, SHM_MAX_RUNS)) {
        status = CACHE_ELSEWHERE;
    } else {
        status = start_shm(cache, &index, keep_copies, capacity);
    }
    cache->segment = (int)index.segment;
    cache->makes_holes = makes_holes(cache->index);
    return status;
}

/* Gives up what the helper of a run left unfinished, and frees the run's slot. */
static void retire(struct run *run)
{
    run->helper.alive_at = 0;
    run->id = 0;
}

/* Retires the runs that have died, and takes the first free slot. */
static int take_slot(struct cache *cache)
{
    struct shm *shm = cache->shm;
    for (uint32_t slot = 0; slot < shm->slots_used; slot++)
        if (shm->runs[slot].id && !cache_run_is_alive(cache, slot))
            retire(&shm->runs[slot]);

    for (uint32_t slot = 0; slot < SHM_MAX_RUNS; slot++) {
        struct run *run = &shm->runs[slot];
        if (run->id || set_lock(cache->index, F_WRLCK, FIRST_RUN_BYTE + slot) < 0)
            continue;
        if (slot < shm->slots_used)
            memset(run, 0, sizeof *run);
        else
            shm->slots_used = slot + 1;
        run->started = shm_now(shm);
        run->config.launcher = getpid();
        run->id = cache->run_id = run_new_id(shm, slot);
        cache->run = run;
        return 0;
    }
    return CACHE_CROWDED;
}

#define CLOSED ((struct cache){.root = -1, .index = -1, .copies = -1})

int cache_open(const char *dir, uint32_t capacity, struct cache *out)
{
    *out = CLOSED;
    mode_t mask = umask(0077);
    out->root = cache_open_part(dir, CACHE_FORMAT, out->dir);
    out->index = out->root < 0 ? out->root : open_private(out->root, "index", O_RDWR | O_CREAT);
    int status = out->index < 0 ? out->index : lock_for_joining(out->index);
    if (status == 0)
        status = find_shm(out, capacity);
    if (status == 0)
        status = take_slot(out);
    if (status == 0)
        status = set_lock(out->index, F_UNLCK, JOINING_BYTE);
    umask(mask);
    if (status < 0)
        cache_close(out);
    return status;
}

int cache_peek(const char *dir, struct cache *out)
{
    struct index index;
    *out = CLOSED;
    AUTO_CLOSE int top =
        realpath(dir, out->dir) ? open_private(AT_FDCWD, out->dir, O_PATH | O_DIRECTORY) : -errno;
    out->root = top < 0 ? top : open_private(top, CACHE_FORMAT, O_PATH | O_DIRECTORY);
    out->index = out->root < 0 ? out->root : open_private(out->root, "index", O_RDONLY);
    if (out->index >= 0 && read_index(out, &index))
        out->shm = shm_attach(out->segment = (int)index.segment, index.token, UINT64_MAX);
    if (out->shm)
        return 0;
    int error = out->index < 0 ? out->index : -ENOENT;
    cache_close(out);
    return error;
}

void cache_close(struct cache *cache)
{
    if (cache->shm && cache->run)
        retire(cache->run);
    if (cache->shm)
        shm_detach(cache->shm);
    close_open(&cache->copies);
    close_open(&cache->index);
    close_open(&cache->root);
    *cache = CLOSED;
}

int copy_stat(const struct cache *cache, struct key key, struct stat *st)
{
    return fstatat(cache->copies, copy_name(key).text, st, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static int walk_subdir(DIR *dir, unsigned number, copy_visitor *visit, void *context)
{
    for (const struct dirent *entry; (errno = 0, entry = readdir(dir));) {
        struct key key;
        struct stat st;
        if (!key_parse_entry(number, entry->d_name, &key))
            continue;
        int status = 0;
        if (fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0)
            status = visit(context, key, &st);
        else if (errno != ENOENT)
            status = -errno;
        if (status < 0)
            return status;
    }
    return -errno;
}

int cache_walk(const struct cache *cache, copy_visitor *visit, void *context, uint64_t *dir_bytes)
{
    int status = 0;
    for (unsigned number = 0; number < KEY_DIRS && status == 0; number++) {
        char name[KEY_DIR_TEXT + 1];
        struct stat st;
        key_dir_format(number, name);
        AUTO_CLOSEDIR DIR *dir = NULL;
        int error = open_dir(cache->copies, name, &dir);
        if (error == -ENOENT)
            continue;
        if (error || fstat(dirfd(dir), &st) < 0)
            return error ? error : -errno;
        *dir_bytes += max_u64((uint64_t)st.st_blocks * 512, DISK_BLOCK);
        status = walk_subdir(dir, number, visit, context);
    }
    return status;
}

usec_t cache_latency(const struct cache *cache)
{
    enum { SAMPLES = 8 };
    static const char name[] = "probe"; /* runs that share it write the same bytes */
    AUTO_CLOSE int fd =
        openat(cache->copies, name, O_RDWR | O_CREAT | O_DIRECT | O_NOFOLLOW | O_CLOEXEC, 0600);
    (void)unlinkat(cache->copies, name, 0);
    AUTO_FREE void *block = fd < 0 ? NULL : aligned_alloc(BLOCK_SIZE, BLOCK_SIZE);
    if (!block || write_all_at(fd, memset(block, 1, BLOCK_SIZE), BLOCK_SIZE, 0) < 0)
        return 0;
    usec_t best = FOREVER;
    for (int sample = 0; sample < SAMPLES; sample++) {
        usec_t began = time_now();
        if (pread(fd, block, BLOCK_SIZE, 0) == BLOCK_SIZE)
            best = min_u64(best, time_now() - began);
    }
    return best == FOREVER ? 0 : best;
}
