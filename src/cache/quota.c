#include "cache/quota.h"

#include "cache/trees.h"
#include "shm/mappers.h"
#include "shm/room.h"
#include "shm/runs.h"
#include "util/array.h"
#include "util/files.h"
#include "util/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LAST_COUNT "count"

enum {
    MAX_VICTIMS = 1 << 16,
    DIRS_OVERHEAD = 16 * KIB,
    SLACK = 512, /* one part in this many is left for the file system's own blocks */
    RESCAN_PAUSE = 2 * SECOND,
    COUNT_LAPSE = 2 * SECOND, /* without progress, after which another run counts too */
    MEASURE_PAUSE = 2 * MILLISECOND,
    REST = 20, /* after a look at many files, this many times as long passes before the next */
};

struct victim {
    struct key key;
    int64_t used; /* the copy's access time, in nanoseconds */
};

struct quota {
    struct cache *cache;
    struct cache_limits limits;

    pthread_mutex_t measuring;
    _Atomic uint64_t hidden, next_measure; /* the last result of space_hidden */

    pthread_mutex_t lock;   /* over the rest */
    struct victim *victims; /* oldest last */
    size_t count, capacity;
    uint64_t next_scan;
    uint64_t emptied_at; /* 1 + shared index->cache_added when nothing at all was left to evict */
};

struct quota *quota_new(struct cache *cache, struct cache_limits limits)
{
    struct quota *quota = malloc(sizeof *quota);
    if (quota)
        *quota = (struct quota){.cache = cache,
                                .limits = limits,
                                .measuring = PTHREAD_MUTEX_INITIALIZER,
                                .lock = PTHREAD_MUTEX_INITIALIZER};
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

static bool in_use(struct shm *shm, struct key key)
{
    for (struct file *file = NULL; (file = file_next_of_key(shm, key, file));)
        if (!file->dead && run_by_id(shm, file->keeper))
            return true;
    return false;
}

/* The disk's own figure may lag, and lacks the room that is kept for a trailer. */
static uint64_t charge_held(struct shm *shm, struct key key, const struct stat *st)
{
    uint64_t charge = charge_of(st);
    for (struct file *file = NULL; (file = file_next_of_key(shm, key, file));) {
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

static void note_progress(struct shm *shm)
{
    if (!shm->counted)
        shm->counting = shm_now(shm);
}

/* Finds the oldest copies, and adds up all. Returns 0 or a negative errno. */
static int scan(struct quota *quota, bool even_in_use, uint64_t *total)
{
    struct stat st;
    DIR *dir = open_dir(quota->cache->copies, ".");
    if (!dir)
        return -errno;
    *total = DIRS_OVERHEAD + (fstat(dirfd(dir), &st) == 0 ? charge_of(&st) : 0);
    quota->count = 0;
    int status = 0;
    for (const struct dirent *entry; status == 0 && (errno = 0, entry = readdir(dir));) {
        struct key key;
        note_progress(quota->cache->shm);
        if (!key_parse(entry->d_name, &key) || entry->d_name[KEY_TEXT])
            continue;
        if (fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0) {
            status = errno == ENOENT ? 0 : -errno;
            continue;
        }
        *total += charge_held(quota->cache->shm, key, &st);
        if (quota->count == 2 * MAX_VICTIMS)
            keep_oldest(quota);
        if ((even_in_use || (!is_pinned(&st) && !in_use(quota->cache->shm, key))) &&
            ARRAY_RESERVE(quota->victims, quota->capacity, quota->count + 1))
            quota->victims[quota->count++] =
                (struct victim){key, st.st_atim.tv_sec * 1000000000 + st.st_atim.tv_nsec};
    }
    status = status ? status : -errno;
    closedir(dir);
    keep_oldest(quota);
    return status;
}

/* Copies from before a reboot may have been cut short by it. */
static void remove_old_copies(const struct cache *cache)
{
    const char *current = strrchr(cache->shm->copies, '/') + 1;
    DIR *root = open_dir(cache->root, ".");
    for (const struct dirent *entry; root && (entry = readdir(root));) {
        if (!starts_with(entry->d_name, "copies-") || strcmp(entry->d_name, current) == 0)
            continue;
        DIR *old = open_dir(cache->root, entry->d_name);
        for (const struct dirent *copy; old && (copy = readdir(old)); note_progress(cache->shm))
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

/* Each new shared index counts the directory once, before anything is added to it or removed.
 * Others wait for as long as that count makes progress. If it stalls, another begins beside it, and
 * the first to end stands, so no work is ever thrown away. */
static int node_results(struct quota *quota)
{
    struct shm *shm = quota->cache->shm;
    while (!shm->counted) {
        uint64_t progress = shm->counting;
        uint64_t now = shm_now(shm);
        if ((progress && now < progress + COUNT_LAPSE) ||
            !atomic_compare_exchange_strong(&shm->counting, &progress, now)) {
            usleep(MILLISECOND);
            continue;
        }
        uint64_t total = 0;
        forget_count(quota->cache);
        remove_old_copies(quota->cache);
        (void)trees_expire(quota->cache, false);
        pthread_mutex_lock(&quota->lock);
        int status = scan(quota, false, &total);
        pthread_mutex_unlock(&quota->lock);
        if (status < 0) {
            shm->counting = 0;
            return status;
        }
        uint64_t none = 0;
        if (!shm->counted)
            (void)atomic_compare_exchange_strong(&shm->cache_used, &none, total);
        shm->counted = true;
    }
    return 0;
}

void quota_release(struct quota *quota, uint64_t bytes)
{
    _Atomic uint64_t *used = &quota->cache->shm->cache_used;
    if (!bytes)
        return;
    quota->cache->run->removing++;
    quota->cache->shm->removals++;
    uint64_t old = *used;
    while (!atomic_compare_exchange_weak(used, &old, old - min_u64(old, bytes)))
        continue;
    quota->cache->run->removing--;
}

void quota_settle(struct quota *quota, uint64_t bytes, uint64_t kept)
{
    quota->cache->shm->cache_added += kept;
    quota_release(quota, bytes - kept);
    quota->cache->run->reserved -= bytes;
}

/* The records die after the unlink, and before a new file can take the name. Adds to `*freed`. */
static int remove_copy(struct quota *quota, struct key key, const struct file *spared,
                       uint64_t *freed)
{
    struct shm *shm = quota->cache->shm;
    char name[KEY_TEXT + 1];
    struct stat st;
    key_format(key, name);
    int status = 0;
    quota->cache->run->removing++;
    shm->removals++;
    if (fstatat(quota->cache->copies, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
        unlinkat(quota->cache->copies, name, 0) == 0) {
        quota_release(quota, charge_of(&st));
        *freed += charge_of(&st);
    } else if (errno != ENOENT) {
        status = -errno;
    }
    quota->cache->run->removing--;
    for (struct file *file = NULL; (file = file_next_of_key(shm, key, file));)
        if (file != spared)
            file_kill(shm, file);
    return status;
}

int quota_link(struct quota *quota, struct key key, int dir, const char *path)
{
    char name[KEY_TEXT + 1];
    key_format(key, name);
    return linkat(dir, path, quota->cache->copies, name, 0) < 0 ? -errno : 0;
}

int quota_remove(struct quota *quota, struct key key, const struct file *spared)
{
    return remove_copy(quota, key, spared, &(uint64_t){0});
}

/* Finds victims, and takes off the count what is neither in the directory nor on its way there:
 * copies that others deleted, and room that a killed helper had set aside. That is safe only if
 * nothing else was taken off meanwhile. Says whether the count fell. */
static bool audit(struct quota *quota, bool even_in_use)
{
    struct shm *shm = quota->cache->shm;
    uint32_t removals = shm->removals;
    bool quiet = true;
    for (uint32_t slot = 0; slot < shm->slots_used; slot++)
        quiet &= !shm->runs[slot].run_id || !shm->runs[slot].removing;
    uint64_t counted = shm->cache_used;
    uint64_t explained = runs_reserved(shm);

    uint64_t total = 0;
    (void)trees_expire(quota->cache, false);
    if (scan(quota, even_in_use, &total) < 0 || !quiet || counted <= total + explained)
        return false;
    quota->cache->run->removing++;
    bool alone = atomic_compare_exchange_strong(&shm->removals, &removals, removals + 1);
    if (alone)
        quota_release(quota, counted - total - explained);
    quota->cache->run->removing--;
    return alone;
}

/* Makes some room, unless another thread has since the caller saw `evictions`. Adds to `*freed`. */
static bool evict_one(struct quota *quota, uint32_t evictions, bool even_in_use, uint64_t *freed)
{
    struct shm *shm = quota->cache->shm;
    pthread_mutex_lock(&quota->lock);
    bool evicted = shm->evictions != evictions;
    if (!evicted && atomic_exchange(&shm->count_is_high, false))
        quota->count = quota->next_scan = 0;
    while (!evicted) {
        if (!quota->count && shm_now(shm) >= quota->next_scan) {
            uint64_t began = shm_now(shm);
            evicted = audit(quota, even_in_use);
            shm->evictions += evicted;
            uint64_t ended = shm_now(shm);
            quota->next_scan = ended + max_u64(RESCAN_PAUSE, REST * (ended - began));
        }
        if (evicted || !quota->count)
            break;
        struct key key = quota->victims[--quota->count].key;
        evicted = (even_in_use || (!in_use(shm, key) && !copy_is_pinned(quota->cache, key))) &&
                  remove_copy(quota, key, NULL, freed) == 0;
        shm->evictions += evicted;
        if (evicted && even_in_use) {
            mappers_evict(shm, key, false);
            shm->evictions_in_use++;
        }
    }
    if (evicted)
        quota->next_scan = 0;
    pthread_mutex_unlock(&quota->lock);
    return evicted;
}

static uint64_t stored_bytes(struct shm *shm)
{
    uint64_t used = shm->cache_used;
    return used - min_u64(used, runs_reserved(shm));
}

/* What the hidden limits leave. One thread measures now and then, and the cache's own growth since
 * is taken off. */
static uint64_t hidden_space(struct quota *quota)
{
    struct shm *shm = quota->cache->shm;
    const struct space *space = quota->limits.space;
    if (!space || !space_has_hidden_limit(space) || node_results(quota) < 0)
        return SPACE_UNLIMITED;
    if (shm_now(shm) >= quota->next_measure &&
        (quota->next_measure ? pthread_mutex_trylock : pthread_mutex_lock)(&quota->measuring) ==
            0) {
        struct timespec began, ended;
        (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &began);
        quota->hidden = space_hidden(space, quota->cache->root, stored_bytes(shm));
        (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ended);
        int64_t took =
            (ended.tv_sec - began.tv_sec) * SECOND + (ended.tv_nsec - began.tv_nsec) / 1000;
        quota->next_measure = shm_now(shm) + max_u64(MEASURE_PAUSE, REST * (uint64_t)took);
        pthread_mutex_unlock(&quota->measuring);
    }
    uint64_t hidden = quota->hidden;
    return hidden - min_u64(hidden, stored_bytes(shm));
}

uint64_t quota_free_space(struct quota *quota)
{
    return min_u64(space_shown(quota->cache->copies), hidden_space(quota));
}

uint64_t quota_floor(const struct quota *quota)
{
    return min_u64(quota->limits.reserve, SPACE_UNLIMITED) + room_asked(quota->cache->shm);
}

static uint64_t size_limit(const struct quota *quota, uint64_t free_bytes)
{
    uint64_t size = quota->limits.size;
    if (size == QUOTA_HALF_OF_ROOM)
        size = (free_bytes + stored_bytes(quota->cache->shm)) / 2;
    return size - size / SLACK;
}

int quota_reserve(struct quota *quota, uint64_t bytes)
{
    struct shm *shm = quota->cache->shm;
    int status = node_results(quota);
    while (status == 0) {
        uint32_t evictions = shm->evictions;
        /* What is in flight has its room set aside, but is not on the disk yet. */
        uint64_t free_bytes = quota_free_space(quota);
        uint64_t spare = free_bytes - min_u64(free_bytes, max_u64(bytes, runs_in_flight(shm)));
        uint64_t limit = size_limit(quota, free_bytes);
        uint64_t used = shm->cache_used;
        if (used + bytes > limit || spare <= quota_floor(quota)) {
            status =
                bytes <= limit && evict_one(quota, evictions, false, &(uint64_t){0}) ? 0 : -ENOSPC;
            continue;
        }
        quota->cache->run->reserved += bytes;
        if (atomic_compare_exchange_strong(&shm->cache_used, &used, used + bytes))
            return 0;
        quota->cache->run->reserved -= bytes;
    }
    return status;
}

uint64_t quota_used(struct quota *quota)
{
    (void)node_results(quota);
    return quota->cache->shm->cache_used;
}

uint64_t quota_capacity(struct quota *quota)
{
    (void)node_results(quota);
    uint64_t free_bytes = quota_free_space(quota);
    uint64_t room = free_bytes + quota->cache->shm->cache_used;
    uint64_t most =
        min_u64(size_limit(quota, free_bytes), room - min_u64(room, quota->limits.reserve));
    return most - min_u64(most, 2 * DIRS_OVERHEAD);
}

void quota_remember(const struct cache *cache)
{
    uint64_t used = cache->shm->cache_used;
    int fd = cache->shm->counted ? openat(cache->copies, LAST_COUNT,
                                          O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)
                                 : -1;
    if (fd >= 0)
        (void)write_all_at(fd, &used, sizeof used, 0);
    close_open(&fd);
}

bool quota_may_be_exceeded(struct quota *quota)
{
    uint64_t used = quota->cache->shm->cache_used;
    if (!quota->cache->shm->counted) {
        int fd = openat(quota->cache->copies, LAST_COUNT,
                        O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0 || read(fd, &used, sizeof used) != sizeof used)
            used = UINT64_MAX;
        close_open(&fd);
    }
    return used > size_limit(quota, quota_free_space(quota)) || quota_disk_is_short(quota);
}

bool quota_disk_is_short(struct quota *quota)
{
    return quota_free_space(quota) < quota_floor(quota);
}

/* Some disks are slow to show freed space, so it also stops once it has freed what was lacking. */
static uint64_t evict_up_to(struct quota *quota, uint64_t floor, bool even_in_use)
{
    uint64_t lacking = floor - min_u64(floor, quota_free_space(quota));
    uint64_t freed = 0;
    while (freed < lacking && quota_free_space(quota) < floor &&
           evict_one(quota, quota->cache->shm->evictions, even_in_use, &freed))
        continue;
    return freed;
}

bool quota_give_way(struct quota *quota)
{
    if (node_results(quota) < 0)
        return false;
    uint64_t added = quota->cache->shm->cache_added;
    uint64_t floor = quota_floor(quota);
    if (evict_up_to(quota, floor, false))
        return true;
    floor -= min_u64(floor, quota->limits.reserve / 2);
    if (quota_free_space(quota) >= floor)
        return false;
    pthread_mutex_lock(&quota->lock);
    bool is_empty = quota->emptied_at == added + 1;
    if (!is_empty)
        quota->next_scan = 0;
    pthread_mutex_unlock(&quota->lock);
    if (is_empty)
        return false;
    if (evict_up_to(quota, floor, true))
        return true;
    pthread_mutex_lock(&quota->lock);
    if (quota->next_scan && !quota->count) /* it has looked, and found nothing */
        quota->emptied_at = added + 1;
    pthread_mutex_unlock(&quota->lock);
    return false;
}

void quota_enforce(struct quota *quota)
{
    const struct shm *shm = quota->cache->shm;
    while (node_results(quota) == 0 &&
           shm->cache_used > size_limit(quota, quota_free_space(quota)) &&
           evict_one(quota, shm->evictions, false, &(uint64_t){0}))
        continue;
    while (quota_disk_is_short(quota) && quota_give_way(quota))
        continue;
}
