/* Evidence of a true ctime is a file or directory whose ctime is later than its mtime. Nothing less
 * will do: where all pairs are equal, `cp -p` of another file may change nothing that can be seen,
 * not even the directory's times. The evidence that a run found is kept as a link beside the
 * copies, and the next run looks at it anew, since another file system may have been mounted there.
 */
#include "fetch/timestamps.h"

#include "util/cleanup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Some FUSE clients make up a directory's times by reading the clock once for each. */
enum { LEAST_GAP = MILLISECOND };

/* No clock is taken to be this far behind, so older files never wait. */
static const int64_t max_clock_lag = INT64_C(25) * 3600 * SECOND;

void device_clocks_init(struct device_clocks *clocks, struct cache *cache)
{
    *clocks = (struct device_clocks){
        .cache = cache, .lock = PTHREAD_MUTEX_INITIALIZER, .searching = PTHREAD_MUTEX_INITIALIZER};
}

/* The lock must be held. With too many devices, the last entry is used in turn. */
static struct device_clock *clock_of(struct device_clocks *clocks, uint64_t device)
{
    for (size_t i = 0; i < clocks->count; i++)
        if (clocks->devices[i].device == device)
            return &clocks->devices[i];
    clocks->count += clocks->count < MAX_DEVICE_CLOCKS;
    clocks->devices[clocks->count - 1] = (struct device_clock){device, .lead = INT64_MIN};
    return &clocks->devices[clocks->count - 1];
}

static int64_t microseconds(struct file_time stamp)
{
    const int64_t limit = INT64_C(1) << 40; /* a timestamp can hold anything */
    int64_t sec = stamp.sec > limit ? limit : stamp.sec < -limit ? -limit : stamp.sec;
    return sec * SECOND + stamp.nsec / 1000;
}

/* Cuts `path` down to its directory. Returns whether that is on `device` too, and if so gives the
 * attributes that the client has cached for it. */
static bool climb(char *path, uint64_t device, struct attrs *out)
{
    char *slash = strrchr(path, '/');
    if (!slash || slash == path)
        return false;
    *slash = '\0';
    return attrs_get(AT_FDCWD, path, STATX_CACHED, out) == 0 && out->id.dev == device;
}

static bool is_evidence(const struct attrs *attrs)
{
    return attrs->mtime.sec > 0 &&
           microseconds(attrs->ctime) >= microseconds(attrs->mtime) + LEAST_GAP;
}

/* The server is asked, since the kernel moves the ctime that it holds when a file is renamed. */
static bool server_shows_evidence(const char *path, uint64_t device)
{
    struct attrs attrs;
    return attrs_fresh(path, false, true, &attrs) == 0 && attrs.id.dev == device &&
           is_evidence(&attrs);
}

/* Looks at an earlier run's evidence if `tries_saved`, at the file, and at the directories above it
 * if `climbs`. */
static bool find_evidence(const struct cache *cache, struct volume volume, const char *path,
                          const struct attrs *attrs, bool tries_saved, bool climbs)
{
    char link[32];
    char evidence[SHORT_PATH_MAX] = "";
    uint64_t device = attrs->id.dev;
    snprintf(link, sizeof link, "ctime-%016" PRIx64, volume.point_hash);
    if (tries_saved && readlinkat(cache->copies, link, evidence, sizeof evidence - 1) > 0 &&
        server_shows_evidence(evidence, device))
        return true;
    snprintf(evidence, sizeof evidence, "%s", path);
    for (struct attrs seen = *attrs;
         !is_evidence(&seen) || !server_shows_evidence(evidence, device);)
        if (!climbs || !climb(evidence, device, &seen))
            return false;
    (void)unlinkat(cache->copies, link, 0);
    (void)!symlinkat(evidence, cache->copies, link);
    return true;
}

bool timestamps_show_changes(struct device_clocks *clocks, struct volume volume, const char *path,
                             const struct attrs *attrs)
{
    if (volume.traits & (FS_TRUE_CTIME | FS_FALSE_CTIME))
        return volume.traits & FS_TRUE_CTIME;
    if (volume.traits & FS_UNION)
        return is_evidence(attrs);
    uint64_t dir = hash_text(path, (size_t)(strrchr(path, '/') - path));
    LOCK_SCOPE(&clocks->searching);
    pthread_mutex_lock(&clocks->lock);
    struct device_clock before = *clock_of(clocks, attrs->id.dev);
    pthread_mutex_unlock(&clocks->lock);
    bool found = before.has_true_ctime ||
                 find_evidence(clocks->cache, volume, path, attrs, !before.tried_saved_evidence,
                               before.searched_dir != dir);
    pthread_mutex_lock(&clocks->lock);
    struct device_clock *known = clock_of(clocks, attrs->id.dev);
    known->has_true_ctime = found;
    known->tried_saved_evidence = true;
    known->searched_dir = dir;
    pthread_mutex_unlock(&clocks->lock);
    return found;
}

/* Any ctime shows that the storage's clock has come that far, and it has run on since. Returns the
 * device's lead. A timestamp from this node's future may have been set by hand. */
static int64_t note_clock(struct device_clocks *clocks, const struct attrs *attrs, int64_t now)
{
    LOCK_SCOPE(&clocks->lock);
    struct device_clock *known = clock_of(clocks, attrs->id.dev);
    if (microseconds(attrs->ctime) - now > known->lead &&
        (attrs_age(attrs) >= 0 || known->lead == INT64_MIN))
        known->lead = microseconds(attrs->ctime) - now;
    return known->lead;
}

usec_t timestamps_settle_at(struct device_clocks *clocks, const char *path,
                            const struct attrs *attrs)
{
    const struct shm *shm = clocks->cache->shm;
    if (attrs_age(attrs) > max_clock_lag)
        return 0;
    char dir[SHORT_PATH_MAX];
    snprintf(dir, sizeof dir, "%s", path);
    int64_t tick = attrs->ctime.nsec ? FINE_TICK : COARSE_TICK;
    int64_t latest = (int64_t)shm_now(shm) + tick;
    for (struct attrs seen = *attrs;;) {
        int64_t now = (int64_t)shm_now(shm);
        int64_t settled = microseconds(attrs->ctime) + tick - note_clock(clocks, &seen, now);
        if (settled <= now)
            return 0;
        if (!climb(dir, attrs->id.dev, &seen))
            return (usec_t)(settled < latest ? settled : latest);
    }
}
