/* Giving way to a job that fills the cache's disk. The library cannot see or repeat the writes of
 * stdio, of static programs, or through maps. So the cache stays well ahead of a writer, and checks
 * more often as less room is left. */
#include "cache/quota.h"

#include "shm/room.h"
#include "shm/runs.h"

#include <pthread.h>
#include <unistd.h>

enum {
    FASTEST_WRITER = 16 * KIB, /* bytes a microsecond */
    CHECKS = 4,                /* in the time that such a writer would take to fill the disk */
    SHORTEST_PAUSE = 2 * MILLISECOND,
    EMPTY_PAUSE = 50 * MILLISECOND, /* while the cache has nothing to give */
    LONGEST_PAUSE = SECOND,
    WINDOW = SECOND / 2,
    LEAD = 4, /* this many times what was taken in the last one or two windows is kept free */
    STACK_SIZE = 512 * KIB,
};

/* Only the watching thread uses it. */
struct watcher {
    struct cache *cache;
    struct quota *quota;
    uint64_t peaks[2]; /* of the level, in this window and the last */
    usec_t window_ends;
};

/* The bytes that others have lately written to the disk, measured as the fall of the level: the
 * free space plus all that the cache has ever added. Evictions only raise the level, so a disk that
 * is slow to show them cannot cause more of them. Room that is reserved may already be written, so
 * it is not held against the others. */
static uint64_t lately_taken(struct watcher *watcher, uint64_t *free_bytes)
{
    struct shm *shm = watcher->cache->shm;
    uint64_t added = shm->quota.added;
    *free_bytes = quota_free_space(watcher->quota);
    uint64_t level = *free_bytes + added;
    uint64_t highest = *free_bytes + runs_reserved(shm);
    highest += shm->quota.added;
    usec_t now = shm_now(shm);
    if (now >= watcher->window_ends) {
        watcher->peaks[1] = watcher->peaks[0];
        watcher->peaks[0] = 0;
        watcher->window_ends = now + WINDOW;
    }
    watcher->peaks[0] = max_u64(watcher->peaks[0], level);
    uint64_t peak = max_u64(watcher->peaks[0], watcher->peaks[1]);
    return peak - min_u64(peak, highest);
}

static void *watch(void *context)
{
    struct watcher *watcher = context;
    struct shm *shm = watcher->cache->shm;
    while (!watcher->cache->run->finishing) {
        uint64_t free_bytes;
        uint64_t taken = lately_taken(watcher, &free_bytes);
        room_ask(shm, LEAD * min_u64(taken, SPACE_UNLIMITED / LEAD));
        bool gave =
            free_bytes < quota_floor(watcher->quota) && quota_relieve_pressure(watcher->quota);
        bool is_empty = shm->quota.counted && shm->quota.used < MIB;
        usec_t pause = gave ? 0 : min_u64(free_bytes / CHECKS / FASTEST_WRITER, LONGEST_PAUSE);
        usleep((useconds_t)max_u64(pause, is_empty ? EMPTY_PAUSE : SHORTEST_PAUSE));
    }
    return NULL;
}

void pressure_watch(struct cache *cache, struct quota *quota)
{
    static struct watcher watcher;
    watcher = (struct watcher){.cache = cache, .quota = quota};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    (void)pthread_create(&thread, &attributes, watch, &watcher);
    pthread_attr_destroy(&attributes);
}
