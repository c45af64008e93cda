#include "cache/quota.h"

#include "cache/catalog.h"
#include "cache/trees.h"
#include "shm/debug_log.h"
#include "shm/mappers.h"
#include "shm/room.h"
#include "shm/runs.h"
#include "util/array.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "util/text.h"

#include <fcntl.h>
#include <unistd.h>

#define LAST_COUNT "count"

enum {
    MAX_VICTIMS = 1 << 16,    /* kept from one scan, so that its memory is bounded */
    DIRS_OVERHEAD = 16 * KIB, /* the directories above the copies */
    CREATE_TRIES = 8,
    SLACK = 512, /* one part in this many is left for the file system's own blocks */
    RESCAN_PAUSE = 2 * SECOND,
    COUNT_LAPSE = 2 * SECOND, /* after this long without progress, another run counts too */
    MEASURE_PAUSE = 2 * MILLISECOND,
    BACKOFF = 20, /* after a look at many files, this many times as long passes before the next */
};

struct victim {
    struct key key;
    int64_t used; /* the copy's access time, in nanoseconds */
};

struct quota {
    struct cache *cache;
    struct cache_limits limits;

    /* The last result of space_hidden. It is written under `measuring`, and read without. */
    pthread_mutex_t measuring;
    _Atomic uint64_t hidden;
    _Atomic usec_t next_measure;

    pthread_mutex_t lock;   /* over the rest */
    struct victim *victims; /* oldest last */
    size_t count, capacity;
    usec_t next_scan;
    uint64_t emptied_at; /* 1 + the value of `quota.added` when nothing at all was left to evict */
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

static uint64_t footprint_of(const struct stat *st)
{
    return (uint64_t)st->st_blocks * 512 + COPY_OVERHEAD;
}

bool copy_is_pinned(const struct stat *copy)
{
    return copy->st_atime > time(NULL) + 1;
}

static bool in_use(struct shm *shm, struct key key)
{
    struct file record;
    for (uint32_t cursor = 0; file_next_of_key(shm, key, &cursor, &record);)
        if (!file_is_dead(&record) && file_keeper(&record))
            return true;
    return false;
}

/* What a copy counts for. The disk's own figure may lag, and lacks the room that is kept for a
 * trailer. */
static uint64_t footprint_held(struct shm *shm, struct key key, const struct stat *st)
{
    uint64_t bytes = footprint_of(st);
    struct file record;
    for (uint32_t cursor = 0; file_next_of_key(shm, key, &cursor, &record);) {
        enum copy_state state = file_state(&record);
        if (file_is_dead(&record) || (state != COPY_PARTIAL && state != COPY_WHOLE) ||
            !(file_flags(&record) & FILE_MADE_HERE))
            continue;
        uint64_t trailer = state == COPY_PARTIAL ? trailer_footprint(&record) : 0;
        bytes =
            max_u64(bytes, COPY_OVERHEAD + copy_footprint(copy_bytes_present(&record)) + trailer);
    }
    return bytes;
}

static int newest_first(const void *a, const void *b)
{
    int64_t left = ((const struct victim *)a)->used;
    int64_t right = ((const struct victim *)b)->used;
    return (left < right) - (left > right);
}

/* Sorts the victims, and drops all but the oldest MAX_VICTIMS. */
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

static void report_progress(struct shm *shm)
{
    if (!shm->quota.counted)
        shm->quota.counting = shm_now(shm);
}

/* The index forgets who uses a copy along with its record. A run that has more files than the index
 * holds would then evict its own, and fetch without end. */
static bool may_be_own(const struct cache *cache, const struct stat *copy)
{
    time_t age = (time_t)((shm_now(cache->shm) - cache->run->started) / SECOND);
    return files_are_forgotten(cache->shm) && copy->st_ctime >= time(NULL) - age;
}

struct scan {
    struct quota *quota;
    bool even_in_use;
    uint64_t *total;
    uint64_t copies;
};

static int scan_copy(void *context, struct key key, const struct stat *st)
{
    struct scan *scan = context;
    struct quota *quota = scan->quota;
    struct shm *shm = quota->cache->shm;
    report_progress(shm);
    *scan->total += footprint_held(shm, key, st);
    scan->copies++;
    if (quota->count == 2 * MAX_VICTIMS)
        keep_oldest(quota);
    if ((scan->even_in_use ||
         (!copy_is_pinned(st) && !in_use(shm, key) && !may_be_own(quota->cache, st))) &&
        ARRAY_RESERVE(quota->victims, quota->capacity, quota->count + 1))
        quota->victims[quota->count++] =
            (struct victim){key, st->st_atim.tv_sec * 1000000000 + st->st_atim.tv_nsec};
    return 0;
}

/* Adds up all copies, and takes the oldest as victims. The caller holds the lock. Returns 0 or a
 * negative errno. */
static int scan(struct quota *quota, bool even_in_use, uint64_t *total)
{
    *total = DIRS_OVERHEAD + DISK_BLOCK;
    quota->count = 0;
    struct scan seen = {quota, even_in_use, total, 0};
    int status = cache_walk(quota->cache, scan_copy, &seen, total);
    /* The catalog keeps the entries of removed copies until it is next compacted. */
    struct stat catalog = {0};
    (void)fstatat(quota->cache->copies, CATALOG, &catalog, AT_SYMLINK_NOFOLLOW);
    *total += max_u64((uint64_t)catalog.st_size, seen.copies * COPY_OVERHEAD) -
              seen.copies * COPY_OVERHEAD;
    keep_oldest(quota);
    return status;
}

/* Removes the directories of copies that have another nonce, whatever their layout. */
static void remove_old_copies(const struct cache *cache)
{
    const char *current = strrchr(cache->shm->copies, '/') + 1;
    AUTO_CLOSEDIR DIR *root = NULL;
    (void)open_dir(cache->root, ".", &root);
    for (const struct dirent *entry; root && (entry = readdir(root));) {
        if (!starts_with(entry->d_name, "copies-") || strcmp(entry->d_name, current) == 0)
            continue;
        AUTO_CLOSEDIR DIR *old = NULL;
        (void)open_dir(cache->root, entry->d_name, &old);
        for (const struct dirent *part; old && (part = readdir(old)); report_progress(cache->shm))
            if (!is_dot_or_dots(part->d_name))
                remove_tree(dirfd(old), part->d_name);
        (void)unlinkat(cache->root, entry->d_name, AT_REMOVEDIR);
    }
}

/* Voids the saved count, in case this run is killed before it can save its own. */
static void forget_count(const struct cache *cache)
{
    int fd =
        openat(cache->copies, LAST_COUNT, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    close_open(&fd);
}

/* Each new shared index counts the directory once, before anything is added to it or removed.
 * Others wait for as long as that count makes progress. If it stalls, another begins beside it, and
 * the first to end stands, so no work is ever thrown away. */
static int count_once(struct quota *quota)
{
    struct shm *shm = quota->cache->shm;
    while (!shm->quota.counted) {
        usec_t progress = shm->quota.counting;
        usec_t now = shm_now(shm);
        if ((progress && now < progress + COUNT_LAPSE) ||
            !atomic_compare_exchange_strong(&shm->quota.counting, &progress, now)) {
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
            shm->quota.counting = 0;
            return status;
        }
        uint64_t none = 0;
        if (!shm->quota.counted)
            (void)atomic_compare_exchange_strong(&shm->quota.used, &none, total);
        shm->quota.counted = true;
    }
    return 0;
}

void quota_release(struct quota *quota, uint64_t bytes)
{
    _Atomic uint64_t *used = &quota->cache->shm->quota.used;
    if (!bytes)
        return;
    quota->cache->run->helper.removing++;
    quota->cache->shm->quota.removals++;
    uint64_t old = *used;
    while (!atomic_compare_exchange_weak(used, &old, old - min_u64(old, bytes)))
        continue;
    quota->cache->run->helper.removing--;
}

void quota_settle(struct quota *quota, uint64_t bytes, uint64_t kept)
{
    quota->cache->shm->quota.added += kept;
    quota_release(quota, bytes - kept);
    quota->cache->run->helper.reserved -= bytes;
}

static struct copy_name subdir_name(struct key key)
{
    struct copy_name name = copy_name(key);
    name.text[KEY_DIR_TEXT] = '\0';
    return name;
}

/* Another thread may remove the subdirectory for being empty at any moment, hence the tries. */
int quota_add(struct quota *quota, struct key key, int dir, const char *path)
{
    const struct cache *cache = quota->cache;
    for (int tries = 0; tries < CREATE_TRIES; tries++) {
        int result = path ? linkat(dir, path, cache->copies, copy_name(key).text, 0)
                          : openat(cache->copies, copy_name(key).text,
                                   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, COPY_MODE_PARTIAL);
        if (result >= 0 || errno != ENOENT)
            return result < 0 ? -errno : result;
        bool made = mkdirat(cache->copies, subdir_name(key).text, 0700) == 0;
        if (!made && errno != EEXIST)
            return -errno;
        if (made && cache->shm->quota.counted)
            cache->shm->quota.used += DISK_BLOCK;
    }
    return -ENOENT;
}

/* Adds to `*freed`. The records are killed after the unlink, and before a new file can take the
 * name. */
static int remove_copy(struct quota *quota, struct key key, const struct file *spared,
                       uint64_t *freed)
{
    struct shm *shm = quota->cache->shm;
    int copies = quota->cache->copies;
    struct stat st;
    quota->cache->run->helper.removing++;
    shm->quota.removals++;
    int status = copy_stat(quota->cache, key, &st);
    if (status == 0 && unlinkat(copies, copy_name(key).text, 0) < 0)
        status = -errno;
    /* The copy may be going because the disk lost its bytes. A disk that has then turned read-only
     * keeps it, and nothing about it would show the next finder that it is bad. */
    if (status < 0 && status != -ENOENT)
        shm->has_stuck_copy = true;
    if (status == 0) {
        bool was_last = unlinkat(copies, subdir_name(key).text, AT_REMOVEDIR) == 0;
        quota_release(quota, footprint_of(&st) + (was_last ? DISK_BLOCK : 0));
        *freed += footprint_of(&st);
    }
    quota->cache->run->helper.removing--;
    struct file record;
    for (uint32_t cursor = 0; file_next_of_key(shm, key, &cursor, &record);)
        if (!spared || record.id != spared->id)
            file_kill(&record);
    return status == -ENOENT ? 0 : status;
}

int quota_remove(struct quota *quota, struct key key, const struct file *spared)
{
    return remove_copy(quota, key, spared, &(uint64_t){0});
}

/* Finds victims, and corrects the count so that its errors cannot add up over months. It is too
 * high after others have deleted copies, or a killed helper had room reserved. It is too low where
 * the disk gave copies more room than was reserved. A correction is safe only if nothing was taken
 * off the count meanwhile. Says whether the count fell. */
static bool recount(struct quota *quota, bool even_in_use)
{
    struct shm *shm = quota->cache->shm;
    uint32_t removals = shm->quota.removals;
    bool quiet = true;
    for (uint32_t slot = 0; slot < shm->slots_used; slot++)
        quiet &= !shm->runs[slot].id || !shm->runs[slot].helper.removing;
    uint64_t counted = shm->quota.used;
    uint64_t explained = runs_reserved(shm);

    uint64_t total = 0;
    (void)trees_expire(quota->cache, false);
    if (scan(quota, even_in_use, &total) < 0 || !quiet)
        return false;
    uint64_t excess = counted - min_u64(counted, total + explained);
    if (!excess && total <= shm->quota.used)
        return false;
    quota->cache->run->helper.removing++;
    bool alone = atomic_compare_exchange_strong(&shm->quota.removals, &removals, removals + 1);
    if (alone && excess)
        quota_release(quota, excess);
    else if (alone)
        atomic_raise(&shm->quota.used, total);
    quota->cache->run->helper.removing--;
    return alone && excess;
}

/* It names the original if the shared index knows it, and otherwise the copy. */
static void log_eviction(struct shm *shm, struct key key)
{
    char path[SHORT_PATH_MAX + KEY_TEXT + 1];
    struct file file;
    if (!file_next_of_key(shm, key, &(uint32_t){0}, &file) || !file_path(&file, path))
        snprintf(path, sizeof path, "%s/%s", shm->copies, copy_name(key).text);
    debug_log_add("evict", ACTION_EVICT, REASON_CACHE_FULL, path, 0);
}

static bool may_evict(const struct cache *cache, struct key key)
{
    struct stat st;
    return !in_use(cache->shm, key) && (copy_stat(cache, key, &st) < 0 || !copy_is_pinned(&st));
}

/* Makes some room, unless another thread has done so since the caller read `evictions`. Says
 * whether either happened, and adds to `*freed`. */
static bool evict_one(struct quota *quota, uint32_t evictions, bool even_in_use, uint64_t *freed)
{
    struct shm *shm = quota->cache->shm;
    LOCK_SCOPE(&quota->lock);
    bool evicted = shm->quota.evictions != evictions;
    if (!evicted && atomic_exchange(&shm->quota.count_is_high, false))
        quota->count = quota->next_scan = 0;
    while (!evicted) {
        if (!quota->count && shm_now(shm) >= quota->next_scan) {
            usec_t began = shm_now(shm);
            evicted = recount(quota, even_in_use);
            shm->quota.evictions += evicted;
            usec_t ended = shm_now(shm);
            quota->next_scan = ended + max_u64(RESCAN_PAUSE, BACKOFF * (ended - began));
        }
        if (evicted || !quota->count)
            break;
        struct key key = quota->victims[--quota->count].key;
        evicted = (even_in_use || may_evict(quota->cache, key)) &&
                  remove_copy(quota, key, NULL, freed) == 0;
        shm->quota.evictions += evicted;
        if (evicted && debug_log_is_on())
            log_eviction(shm, key);
        if (evicted && even_in_use) {
            mappers_evict(shm, key, false);
            shm->quota.evictions_in_use++;
        }
    }
    if (evicted)
        quota->next_scan = 0;
    return evicted;
}

static uint64_t stored_bytes(struct shm *shm)
{
    uint64_t used = shm->quota.used;
    return used - min_u64(used, runs_reserved(shm));
}

/* What the hidden limits leave. One thread measures now and then, and the cache's own growth since
 * is taken off. */
static uint64_t hidden_space(struct quota *quota)
{
    struct shm *shm = quota->cache->shm;
    const struct space *space = quota->limits.space;
    if (!space || !space_has_hidden_limit(space) || count_once(quota) < 0)
        return SPACE_UNLIMITED;
    /* Only the first measurement is waited for. */
    int (*lock)(pthread_mutex_t *) =
        quota->next_measure ? pthread_mutex_trylock : pthread_mutex_lock;
    if (shm_now(shm) >= quota->next_measure && lock(&quota->measuring) == 0) {
        usec_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
        quota->hidden = space_hidden(space, quota->cache->root, stored_bytes(shm));
        usec_t took = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
        quota->next_measure = shm_now(shm) + max_u64(MEASURE_PAUSE, BACKOFF * took);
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
    int status = count_once(quota);
    while (status == 0) {
        uint32_t evictions = shm->quota.evictions;
        /* What is in flight has its room set aside, but is not on the disk yet. */
        uint64_t free_bytes = quota_free_space(quota);
        uint64_t spare = free_bytes - min_u64(free_bytes, max_u64(bytes, runs_in_flight(shm)));
        uint64_t limit = size_limit(quota, free_bytes);
        uint64_t used = shm->quota.used;
        if (used + bytes > limit || spare <= quota_floor(quota)) {
            status =
                bytes <= limit && evict_one(quota, evictions, false, &(uint64_t){0}) ? 0 : -ENOSPC;
            continue;
        }
        quota->cache->run->helper.reserved += bytes;
        if (atomic_compare_exchange_strong(&shm->quota.used, &used, used + bytes))
            return 0;
        quota->cache->run->helper.reserved -= bytes;
    }
    return status;
}

uint64_t quota_used(struct quota *quota)
{
    (void)count_once(quota);
    return quota->cache->shm->quota.used;
}

uint64_t quota_capacity(struct quota *quota)
{
    (void)count_once(quota);
    uint64_t free_bytes = quota_free_space(quota);
    uint64_t room = free_bytes + quota->cache->shm->quota.used;
    uint64_t most =
        min_u64(size_limit(quota, free_bytes), room - min_u64(room, quota->limits.reserve));
    /* A small cache that holds few files needs few subdirectories. */
    uint64_t subdirs = min_u64((uint64_t)KEY_DIRS * DISK_BLOCK, most / KEY_DIRS);
    return most - min_u64(most, subdirs + (uint64_t)2 * DIRS_OVERHEAD);
}

void quota_save_count(const struct cache *cache)
{
    uint64_t used = cache->shm->quota.used;
    if (!cache->shm->quota.counted)
        return;
    AUTO_CLOSE int fd =
        openat(cache->copies, LAST_COUNT, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0)
        (void)write_all_at(fd, &used, sizeof used, 0);
}

bool quota_may_be_exceeded(struct quota *quota)
{
    uint64_t used = quota->cache->shm->quota.used;
    if (!quota->cache->shm->quota.counted) {
        AUTO_CLOSE int fd = openat(quota->cache->copies, LAST_COUNT,
                                   O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0 || read(fd, &used, sizeof used) != sizeof used)
            used = UINT64_MAX;
    }
    return used > size_limit(quota, quota_free_space(quota)) || quota_disk_is_short(quota);
}

bool quota_disk_is_short(struct quota *quota)
{
    return quota_free_space(quota) < quota_floor(quota);
}

/* Evicts until `floor` bytes are free, and returns the bytes that went. Some disks are slow to show
 * freed space, so it also stops once it has freed what was lacking. */
static uint64_t evict_up_to(struct quota *quota, uint64_t floor, bool even_in_use)
{
    uint64_t lacking = floor - min_u64(floor, quota_free_space(quota));
    uint64_t freed = 0;
    while (freed < lacking && quota_free_space(quota) < floor &&
           evict_one(quota, quota->cache->shm->quota.evictions, even_in_use, &freed))
        continue;
    return freed;
}

bool quota_relieve_pressure(struct quota *quota)
{
    if (count_once(quota) < 0)
        return false;
    uint64_t added = quota->cache->shm->quota.added;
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
    LOCK_SCOPE(&quota->lock);
    if (quota->next_scan && !quota->count) /* it has looked, and found nothing */
        quota->emptied_at = added + 1;
    return false;
}

void quota_enforce(struct quota *quota)
{
    const struct shm *shm = quota->cache->shm;
    while (count_once(quota) == 0 && shm->quota.used > size_limit(quota, quota_free_space(quota)) &&
           evict_one(quota, shm->quota.evictions, false, &(uint64_t){0}))
        continue;
    while (quota_disk_is_short(quota) && quota_relieve_pressure(quota))
        continue;
}
