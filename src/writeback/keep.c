/* A copy is otherwise made only of a file that is at rest, so that any later change gives it
 * another key. These files have only just been written, so that has to follow from more:
 *
 * - A write in place sets both of a file's times to the server's present. Ours has the job's mtime,
 *   so that shows unless the two times could be equal.
 * - Another job may put a file of the same size and times in its place within one tick. That shows
 *   if the key holds the inode, and cannot be if the tick was over before the file's directory got
 * its name. Otherwise we look again once the tick is over. */
#include "writeback/keep.h"

#include "cache/copy.h"
#include "cache/note.h"
#include "util/clock.h"
#include "util/pool.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

/* Seconds that the server's clock may take to move. */
static const double fine_tick = 0.02, coarse_tick = 1.1;

struct keeper {
    struct upload *upload;
    struct cache *cache;
    struct scope *scope;
    struct quota *quota;
    struct listed *kept; /* one for each parcel; with a path if it was */
    struct attrs storage;
    bool has_stable_inodes;
    double deadline;
};

static bool shows_writes(const struct landing *landing)
{
    return landing->mtime.nsec && landing->ctime.nsec
               ? landing->mtime.sec != landing->ctime.sec ||
                     landing->mtime.nsec != landing->ctime.nsec
               : landing->mtime.sec < landing->ctime.sec;
}

static bool is_unmistakable(const struct keeper *keeper, const struct parcel *parcel)
{
    const struct landing *landing = &parcel->landing;
    struct upload *upload = keeper->upload;
    struct attrs now;
    double tick_ends = landing->when + (landing->ctime.nsec ? fine_tick : coarse_tick);
    if (keeper->has_stable_inodes || landing->appeared > tick_ends)
        return true;
    if (clock_now() < tick_ends)
        return false;
    struct turn turn = pace_enter(&upload->pace, 0);
    int error = attrs_get(upload->to, parcel->path, AT_SYMLINK_NOFOLLOW | STATX_FORCE, &now);
    pace_leave(&upload->pace, turn);
    return !error && now.id.ino == landing->ino && trace_of(&now) == parcel->trace;
}

static void keep(void *context, size_t index)
{
    const struct keeper *keeper = context;
    const struct upload *upload = keeper->upload;
    const struct parcel *parcel = upload->inventory.parcels[index];
    const struct landing *landing = &parcel->landing;
    struct listed *item = &keeper->kept[index];
    struct stat st;
    char *path;
    if (!landing->ino || !parcel->size || !shows_writes(landing) ||
        clock_now() > keeper->deadline || upload_is_stopped(upload) ||
        fstatat(upload->from, parcel->path, &st, AT_SYMLINK_NOFOLLOW) < 0 || st.st_nlink != 1 ||
        version_of(&st).fingerprint != parcel->sent.fingerprint ||
        asprintf(&path, "%s/%s", upload->spool->order.destination, parcel->path) < 0)
        return;
    struct attrs attrs = {.id = {keeper->storage.id.dev, landing->ino},
                          .size = parcel->size,
                          .mtime = landing->mtime,
                          .ctime = landing->ctime};
    *item = (struct listed){.size = attrs.size, attrs.mtime, attrs.ctime};
    if (scope_admits(keeper->scope, path, path, &attrs, &item->key) &&
        is_unmistakable(keeper, parcel) &&
        copy_adopt(keeper->cache, keeper->quota, item->key, &attrs, upload->from, parcel->path) ==
            0)
        item->path = path;
    else
        free(path);
}

void keep_uploaded(struct upload *upload, const struct engine_plan *plan, double seconds)
{
    struct cache *cache = plan->cache;
    size_t count = upload->inventory.count;
    const struct mount *mount = mounts_find(plan->mounts, upload->spool->order.destination);
    struct keeper keeper = {upload, cache,
                            .has_stable_inodes = mount && mount->traits & FS_STABLE_INODES,
                            .deadline = clock_now() + seconds};
    if (count == 1 || upload_reach(upload) < 0 || attrs_of_fd(upload->to, &keeper.storage) < 0)
        return;
    keeper.scope = scope_new(cache->shm, cache->run, plan->mounts, plan->rules);
    keeper.quota = quota_new(cache, plan->limits);
    keeper.kept = calloc(count, sizeof *keeper.kept);
    if (!keeper.scope || !keeper.quota || !keeper.kept)
        count = 0;
    if (!keeper.has_stable_inodes)
        (void)upload_sleep(upload, clock_now() + fine_tick);
    pool_run(count, keeper.has_stable_inodes ? 1 : UPLOAD_THREADS, keep, &keeper);
    if (catalog_add(cache, keeper.kept, count))
        note_renew(cache, plan->state, NOTE_MOST_LISTED);
    for (size_t i = 0; i < count; i++)
        free((char *)keeper.kept[i].path);
    free(keeper.kept);
    quota_free(keeper.quota);
    free(keeper.scope);
}
