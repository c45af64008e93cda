#include "cache/quota.h"

#include "base/array.h"
#include "base/files.h"
#include "base/text.h"
#include "board/runs.h"
#include "cache/trees.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* board->cache_census is 0 until a run counts the folder, then its ticket, and then this. */
#define CENSUS_DONE UINT32_MAX
#define LAST_COUNT "count"

enum {
    MAX_VICTIMS = 1 << 16,
    FOLDERS_OVERHEAD = 16 * KIB,
    SLACK = 512, /* one part in this many is left for the file system's own blocks */
    RESCAN_PAUSE = 2 * SECOND,
};

struct victim {
    struct key key;
    int64_t used; /* the copy's access time, in nanoseconds */
};

struct quota {
    struct cache *cache;
    struct cache_limits limits;
    pthread_mutex_t lock;   /* over the rest */
    struct victim *victims; /* oldest last */
    size_t count, capacity;
    uint64_t next_scan;
};

struct quota *quota_new(struct cache *cache, struct cache_limits limits)
{
    struct quota *quota = malloc(sizeof *quota);
    if (quota)
        *quota =
            (struct quota){.cache = cache, .limits = limits, .lock = PTHREAD_MUTEX_INITIALIZER};
    return quota;
}

void quota_free(struct quota *quota)
{
    if (quota)
        free(quota->victims);
    free(quota);
}

static uint64_t charge_of(const struct stat *st)
{
    return (uint64_t)st->st_blocks * 512 + COPY_OVERHEAD;
}

static bool is_pinned(const struct stat *st)
{
    return st->st_atime > time(NULL) + 1;
}

bool copy_is_pinned(const struct cache *cache, struct key key)
{
    char name[KEY_TEXT + 1];
    struct stat st;
    key_format(key, name);
    return fstatat(cache->copies, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && is_pinned(&st);
}

static bool in_use(struct board *board, struct key key)
{
    for (struct file *file = NULL; (file = file_next_of_key(board, key, file));)
        if (!file->dead && run_by_ticket(board, file->keeper))
            return true;
    return false;
}

/* The disk's own figure may lag, and lacks the room that is kept for a trailer. */
static uint64_t charge_held(struct board *board, struct key key, const struct stat *st)
{
    uint64_t charge = charge_of(st);
    for (struct file *file = NULL; (file = file_next_of_key(board, key, file));) {
        if (file->dead || file->state >= COPY_BUSY || file->state < COPY_PARTIAL ||
            !file->made_here)
            continue;
        uint64_t data = min_u64((uint64_t)file->blocks_present * BLOCK_SIZE, file->attrs.size);
        uint64_t trailer = file->state == COPY_PARTIAL ? copy_trailer_charge(file) : 0;
        charge = max_u64(charge, COPY_OVERHEAD + copy_charge(data) + trailer);
    }
    return charge;
}

static int newest_first(const void *a, const void *b)
{
    int64_t left = ((const struct victim *)a)->used;
    int64_t right = ((const struct victim *)b)->used;
    return (left < right) - (left > right);
}

static void keep_oldest(struct quota *quota)
{
    if (!quota->count)
        return;
    qsort(quota->victims, quota->count, sizeof *quota->victims, newest_first);
    if (quota->count > MAX_VICTIMS) {
        memmove(quota->victims, quota->victims + quota->count - MAX_VICTIMS,
                MAX_VICTIMS * sizeof *quota->victims);
        quota->count = MAX_VICTIMS;
    }
}

/* Finds the oldest copies, and adds up all. Returns 0 or a negative errno. */
static int scan(struct quota *quota, bool even_in_use, uint64_t *total)
{
    struct stat st;
    DIR *folder = open_folder(quota->cache->copies, ".");
    if (!folder)
        return -errno;
    *total = FOLDERS_OVERHEAD + (fstat(dirfd(folder), &st) == 0 ? charge_of(&st) : 0);
    quota->count = 0;
    int status = 0;
    for (const struct dirent *entry; status == 0 && (errno = 0, entry = readdir(folder));) {
        struct key key;
        if (!key_parse(entry->d_name, &key) || entry->d_name[KEY_TEXT])
            continue;
        if (fstatat(dirfd(folder), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0) {
            status = errno == ENOENT ? 0 : -errno;
            continue;
        }
        *total += charge_held(quota->cache->board, key, &st);
        if (quota->count == 2 * MAX_VICTIMS)
            keep_oldest(quota);
        if ((even_in_use || (!is_pinned(&st) && !in_use(quota->cache->board, key))) &&
            ARRAY_RESERVE(quota->victims, quota->capacity, quota->count + 1))
            quota->victims[quota->count++] =
                (struct victim){key, st.st_atim.tv_sec * 1000000000 + st.st_atim.tv_nsec};
    }
    status = status ? status : -errno;
    closedir(folder);
    keep_oldest(quota);
    return status;
}

/* Copies from before a reboot may have been cut short by it. */
static void remove_old_copies(const struct cache *cache)
{
    const char *current = strrchr(cache->board->copies, '/') + 1;
    DIR *root = open_folder(cache->root, ".");
    for (const struct dirent *entry; root && (entry = readdir(root));) {
        if (!starts_with(entry->d_name, "copies-") || strcmp(entry->d_name, current) == 0)
            continue;
        DIR *old = open_folder(cache->root, entry->d_name);
        for (const struct dirent *copy; old && (copy = readdir(old));)
            (void)unlinkat(dirfd(old), copy->d_name, 0);
        if (old)
            closedir(old);
        (void)unlinkat(cache->root, entry->d_name, AT_REMOVEDIR);
    }
    if (root)
        closedir(root);
}

/* In case this run is killed before it can leave its own. */
static void forget_count(const struct cache *cache)
{
    int fd =
        openat(cache->copies, LAST_COUNT, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    close_open(&fd);
}

/* Each new board counts the folder once, before anything is added to it or removed. */
static int census(struct quota *quota)
{
    struct board *board = quota->cache->board;
    for (uint32_t taker; (taker = board->cache_census) != CENSUS_DONE;) {
        const struct run *run = run_by_ticket(board, taker);
        if (run && run_has_helper(run, board_now(board))) {
            usleep(MILLISECOND);
            continue;
        }
        if (!atomic_compare_exchange_strong(&board->cache_census, &taker, quota->cache->ticket))
            continue;
        uint64_t total = 0;
        forget_count(quota->cache);
        remove_old_copies(quota->cache);
        (void)trees_expire(quota->cache, false);
        pthread_mutex_lock(&quota->lock);
        int status = scan(quota, false, &total);
        pthread_mutex_unlock(&quota->lock);
        if (board->cache_census == quota->cache->ticket) {
            board->cache_used = total;
            board->cache_census = status < 0 ? 0 : CENSUS_DONE;
        }
        if (status < 0)
            return status;
    }
    return 0;
}

void quota_release(struct quota *quota, uint64_t bytes)
{
    _Atomic uint64_t *used = &quota->cache->board->cache_used;
    if (!bytes)
        return;
    quota->cache->run->removing++;
    quota->cache->board->removals++;
    uint64_t old = *used;
    while (!atomic_compare_exchange_weak(used, &old, old - min_u64(old, bytes)))
        continue;
    quota->cache->run->removing--;
}

void quota_settle(struct quota *quota, uint64_t bytes, uint64_t kept)
{
    quota_release(quota, bytes - kept);
    quota->cache->run->reserved -= bytes;
}

/* The records die after the unlink, and before a new file can take the name. */
int quota_remove(struct quota *quota, struct key key, const struct file *spared)
{
    struct board *board = quota->cache->board;
    char name[KEY_TEXT + 1];
    struct stat st;
    key_format(key, name);
    int status = 0;
    quota->cache->run->removing++;
    board->removals++;
    if (fstatat(quota->cache->copies, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
        unlinkat(quota->cache->copies, name, 0) == 0)
        quota_release(quota, charge_of(&st));
    else if (errno != ENOENT)
        status = -errno;
    quota->cache->run->removing--;
    for (struct file *file = NULL; (file = file_next_of_key(board, key, file));)
        if (file != spared)
            file_kill(board, file);
    return status;
}

/* Finds victims, and takes off the count what is neither in the folder nor on its way there: copies
 * that others deleted, and room that a killed helper had set aside. That is safe only if nothing
 * else was taken off meanwhile. Says whether the count fell. */
static bool audit(struct quota *quota, bool even_in_use)
{
    struct board *board = quota->cache->board;
    uint32_t removals = board->removals;
    bool quiet = true;
    for (uint32_t slot = 0; slot < board->slots_used; slot++)
        quiet &= !board->runs[slot].ticket || !board->runs[slot].removing;
    uint64_t counted = board->cache_used;
    uint64_t explained = 0;
    for (uint32_t slot = 0; slot < board->slots_used; slot++)
        explained += board->runs[slot].ticket ? board->runs[slot].reserved : 0;

    uint64_t total = 0;
    (void)trees_expire(quota->cache, false);
    if (scan(quota, even_in_use, &total) < 0 || !quiet || counted <= total + explained)
        return false;
    quota->cache->run->removing++;
    bool alone = atomic_compare_exchange_strong(&board->removals, &removals, removals + 1);
    if (alone)
        quota_release(quota, counted - total - explained);
    quota->cache->run->removing--;
    return alone;
}

/* Makes some room, unless another thread has since the caller saw `evictions`. */
static bool evict_one(struct quota *quota, uint32_t evictions, bool even_in_use)
{
    struct board *board = quota->cache->board;
    pthread_mutex_lock(&quota->lock);
    bool evicted = board->evictions != evictions;
    while (!evicted) {
        if (!quota->count && board_now(board) >= quota->next_scan) {
            uint64_t began = board_now(board);
            evicted = audit(quota, even_in_use);
            board->evictions += evicted;
            uint64_t ended = board_now(board);
            quota->next_scan = ended + max_u64(RESCAN_PAUSE, 20 * (ended - began));
        }
        if (evicted || !quota->count)
            break;
        struct key key = quota->victims[--quota->count].key;
        evicted = (even_in_use || (!in_use(board, key) && !copy_is_pinned(quota->cache, key))) &&
                  quota_remove(quota, key, NULL) == 0;
        board->evictions += evicted;
    }
    if (evicted)
        quota->next_scan = 0;
    pthread_mutex_unlock(&quota->lock);
    return evicted;
}

static uint64_t free_space(const struct quota *quota)
{
    struct statvfs disk;
    if (fstatvfs(quota->cache->copies, &disk) < 0)
        return 0;
    return disk.f_blocks ? (uint64_t)disk.f_bavail * disk.f_frsize : UINT64_MAX / 4;
}

static uint64_t size_limit(const struct quota *quota, uint64_t free_bytes)
{
    uint64_t size = quota->limits.size;
    if (size == QUOTA_HALF_OF_ROOM)
        size = (free_bytes + quota->cache->board->cache_used) / 2;
    return size - size / SLACK;
}

int quota_reserve(struct quota *quota, uint64_t bytes)
{
    struct board *board = quota->cache->board;
    int status = census(quota);
    while (status == 0) {
        uint32_t evictions = board->evictions;
        /* What is in flight has its room set aside, but is not on the disk yet. */
        uint64_t free_bytes = free_space(quota);
        uint64_t spare = free_bytes - min_u64(free_bytes, max_u64(bytes, runs_in_flight(board)));
        uint64_t limit = size_limit(quota, free_bytes);
        uint64_t used = board->cache_used;
        if (used + bytes > limit || spare <= quota->limits.reserve) {
            status = bytes <= limit && evict_one(quota, evictions, false) ? 0 : -ENOSPC;
            continue;
        }
        quota->cache->run->reserved += bytes;
        if (atomic_compare_exchange_strong(&board->cache_used, &used, used + bytes))
            return 0;
        quota->cache->run->reserved -= bytes;
    }
    return status;
}

uint64_t quota_used(struct quota *quota)
{
    (void)census(quota);
    return quota->cache->board->cache_used;
}

uint64_t quota_capacity(struct quota *quota)
{
    (void)census(quota);
    uint64_t free_bytes = free_space(quota);
    uint64_t room = free_bytes + quota->cache->board->cache_used;
    uint64_t most =
        min_u64(size_limit(quota, free_bytes), room - min_u64(room, quota->limits.reserve));
    return most - min_u64(most, 2 * FOLDERS_OVERHEAD);
}

void quota_remember(const struct cache *cache)
{
    uint64_t used = cache->board->cache_used;
    int fd =
        cache->board->cache_census == CENSUS_DONE
            ? openat(cache->copies, LAST_COUNT, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)
            : -1;
    if (fd >= 0)
        (void)write_all_at(fd, &used, sizeof used, 0);
    close_open(&fd);
}

bool quota_may_be_exceeded(struct quota *quota)
{
    uint64_t used = quota->cache->board->cache_used;
    if (quota->cache->board->cache_census != CENSUS_DONE) {
        int fd = openat(quota->cache->copies, LAST_COUNT,
                        O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0 || read(fd, &used, sizeof used) != sizeof used)
            used = UINT64_MAX;
        close_open(&fd);
    }
    return used > size_limit(quota, free_space(quota)) || quota_disk_is_short(quota);
}

bool quota_disk_is_short(struct quota *quota)
{
    return free_space(quota) < quota->limits.reserve;
}

void quota_enforce(struct quota *quota)
{
    if (census(quota) < 0)
        return;
    const struct board *board = quota->cache->board;
    while (
        (quota_disk_is_short(quota) || board->cache_used > size_limit(quota, free_space(quota))) &&
        evict_one(quota, board->evictions, false))
        continue;
    if (free_space(quota) >= quota->limits.reserve / 2)
        return;
    pthread_mutex_lock(&quota->lock);
    quota->next_scan = 0;
    pthread_mutex_unlock(&quota->lock);
    while (free_space(quota) < quota->limits.reserve / 2 &&
           evict_one(quota, board->evictions, true))
        continue;
}
