/* Evidence of a true ctime is a file or directory whose ctime is later than its mtime. Nothing less
 * will do: where all pairs are equal, `cp -p` of a twin may change nothing that can be seen, not
 * even the directory's times. The evidence that a run found is kept as a link beside the copies,
 * and the next run looks at it anew, since another file system may have been mounted there. */
#include "fetch/stamps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Some FUSE clients make up a directory's times by reading the clock once for each. */
enum { LEAST_GAP = MILLISECOND };

/* No clock is taken to be this far behind, so older files never wait. */
static const int64_t beyond_doubt = INT64_C(25) * 3600 * SECOND;

void stamps_init(struct stamps *stamps, struct cache *cache)
{
    *stamps = (struct stamps){
        .cache = cache, .lock = PTHREAD_MUTEX_INITIALIZER, .searching = PTHREAD_MUTEX_INITIALIZER};
}

/* Takes the lock. With too many devices, the last place is used in turn. */
static struct device_stamps *lock_device(struct stamps *stamps, uint64_t device)
{
    pthread_mutex_lock(&stamps->lock);
    for (size_t i = 0; i < stamps->count; i++)
        if (stamps->devices[i].device == device)
            return &stamps->devices[i];
    stamps->count += stamps->count < STAMPS_DEVICES;
    stamps->devices[stamps->count - 1] = (struct device_stamps){device, .lead = INT64_MIN};
    return &stamps->devices[stamps->count - 1];
}

static int64_t microseconds(struct stamp stamp)
{
    const int64_t limit = INT64_C(1) << 40; /* a timestamp can hold anything */
    int64_t sec = stamp.sec > limit ? limit : stamp.sec < -limit ? -limit : stamp.sec;
    return sec * SECOND + stamp.nsec / 1000;
}

/* Cuts `path` down to its directory, and gets what the client knows of that. False once that is on
 * another device. */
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
static bool testifies(const char *path, uint64_t device)
{
    struct attrs attrs;
    return attrs_fresh(path, false, true, &attrs) == 0 && attrs.id.dev == device &&
           is_evidence(&attrs);
}

/* Looks at the file, at last time's witness if `recalls`, and at the directories above if `climbs`.
 */
static bool find_evidence(const struct cache *cache, struct volume volume, const char *path,
                          const struct attrs *attrs, bool recalls, bool climbs)
{
    char link[32];
    char witness[SHORT_PATH_MAX] = "";
    uint64_t device = attrs->id.dev;
    snprintf(link, sizeof link, "ctime-%016" PRIx64, volume.place);
    if (recalls && readlinkat(cache->copies, link, witness, sizeof witness - 1) > 0 &&
        testifies(witness, device))
        return true;
    snprintf(witness, sizeof witness, "%s", path);
    for (struct attrs seen = *attrs; !is_evidence(&seen) || !testifies(witness, device);)
        if (!climbs || !climb(witness, device, &seen))
            return false;
    (void)unlinkat(cache->copies, link, 0);
    (void)!symlinkat(witness, cache->copies, link);
    return true;
}

bool stamps_show_changes(struct stamps *stamps, struct volume volume, const char *path,
                         const struct attrs *attrs)
{
    if (volume.traits & (FS_TRUE_CTIME | FS_FALSE_CTIME))
        return volume.traits & FS_TRUE_CTIME;
    if (volume.traits & FS_UNION)
        return is_evidence(attrs);
    uint64_t dir = hash_text(path, (size_t)(strrchr(path, '/') - path));
    pthread_mutex_lock(&stamps->searching);
    struct device_stamps before = *lock_device(stamps, attrs->id.dev);
    pthread_mutex_unlock(&stamps->lock);
    bool found =
        before.has_true_ctime || find_evidence(stamps->cache, volume, path, attrs,
                                               !before.is_witness_heard, before.searched != dir);
    struct device_stamps *known = lock_device(stamps, attrs->id.dev);
    known->has_true_ctime = found;
    known->is_witness_heard = true;
    known->searched = dir;
    pthread_mutex_unlock(&stamps->lock);
    pthread_mutex_unlock(&stamps->searching);
    return found;
}

/* Any ctime shows that the storage's clock has come that far, and it has run on since. Returns the
 * device's lead. A stamp from this node's future may have been set by hand. */
static int64_t note_clock(struct stamps *stamps, const struct attrs *attrs, int64_t now)
{
    struct device_stamps *known = lock_device(stamps, attrs->id.dev);
    if (microseconds(attrs->ctime) - now > known->lead &&
        (attrs_age(attrs) >= 0 || known->lead == INT64_MIN))
        known->lead = microseconds(attrs->ctime) - now;
    int64_t lead = known->lead;
    pthread_mutex_unlock(&stamps->lock);
    return lead;
}

uint64_t stamps_settled(struct stamps *stamps, const char *path, const struct attrs *attrs)
{
    const struct shm *shm = stamps->cache->shm;
    if (attrs_age(attrs) > beyond_doubt)
        return 0;
    char dir[SHORT_PATH_MAX];
    snprintf(dir, sizeof dir, "%s", path);
    int64_t tick = attrs->ctime.nsec ? FINE_TICK : COARSE_TICK;
    int64_t latest = (int64_t)shm_now(shm) + tick;
    for (struct attrs seen = *attrs;;) {
        int64_t now = (int64_t)shm_now(shm);
        int64_t settled = microseconds(attrs->ctime) + tick - note_clock(stamps, &seen, now);
        if (settled <= now)
            return 0;
        if (!climb(dir, attrs->id.dev, &seen))
            return (uint64_t)(settled < latest ? settled : latest);
    }
}
