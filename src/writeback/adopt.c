#include "cache/copy.h"
#include "cache/note.h"
#include "util/clock.h"
#include "util/pool.h"
#include "writeback/upload.h"
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

/* A copy is otherwise made only of a file that is at rest, so that any later change gives it
 * another key. These files have only just been written, so that has to follow from more:
 *
 * - A write in place sets both of a file's times to the server's present. Ours has the job's mtime,
 *   so that shows unless the two times could be equal.
 * - Another job may put a file of the same size and times in its place within one tick. That shows
 *   if the key holds the inode, and cannot be if the tick was over before the file's directory got
 * its name. Otherwise we look again once the tick is over. */

/* Seconds that the server's clock may take to move. */
static const double fine_tick = 0.02, coarse_tick = 1.1;

struct adoption {
    struct upload *upload;
    struct cache *cache;
    struct scope *scope;
    struct quota *quota;
    struct listed *kept; /* one for each entry; with a path if it was */
    struct attrs storage;
    bool has_stable_inodes;
    double deadline;
};

static bool shows_writes(const struct arrival *arrival)
{
    return arrival->mtime.nsec && arrival->ctime.nsec
               ? arrival->mtime.sec != arrival->ctime.sec ||
                     arrival->mtime.nsec != arrival->ctime.nsec
               : arrival->mtime.sec < arrival->ctime.sec;
}

static bool is_unmistakable(const struct adoption *adoption, const struct spool_entry *entry)
{
    const struct arrival *arrival = &entry->arrival;
    struct upload *upload = adoption->upload;
    struct attrs now;
    double tick_ends = arrival->when + (arrival->ctime.nsec ? fine_tick : coarse_tick);
    if (adoption->has_stable_inodes || arrival->appeared > tick_ends)
        return true;
    if (clock_now() < tick_ends)
        return false;
    struct turn turn = limiter_enter(&upload->limiter, 0);
    int error = attrs_get(upload->dest, entry->path, AT_SYMLINK_NOFOLLOW | STATX_FORCE, &now);
    limiter_leave(&upload->limiter, turn);
    return !error && now.id.ino == arrival->ino && signature_of(&now) == entry->signature;
}

static void keep(void *context, size_t index)
{
    const struct adoption *adoption = context;
    const struct upload *upload = adoption->upload;
    const struct spool_entry *entry = upload->entries.list[index];
    const struct arrival *arrival = &entry->arrival;
    struct listed *item = &adoption->kept[index];
    struct stat st;
    char *path;
    if (!arrival->ino || !entry->size || !shows_writes(arrival) ||
        clock_now() > adoption->deadline || upload_is_stopped(upload) ||
        fstatat(upload->local, entry->path, &st, AT_SYMLINK_NOFOLLOW) < 0 || st.st_nlink != 1 ||
        version_of(&st).fingerprint != entry->sent.fingerprint ||
        asprintf(&path, "%s/%s", upload->spool->config.destination, entry->path) < 0)
        return;
    struct attrs attrs = {.id = {adoption->storage.id.dev, arrival->ino},
                          .size = entry->size,
                          .mtime = arrival->mtime,
                          .ctime = arrival->ctime};
    *item = (struct listed){.size = attrs.size, attrs.mtime, attrs.ctime};
    if (scope_admits(adoption->scope, path, path, &attrs, &item->key) &&
        is_unmistakable(adoption, entry) &&
        copy_adopt(adoption->cache, adoption->quota, item->key, &attrs, upload->local,
                   entry->path) == 0)
        item->path = path;
    else
        free(path);
}

void adopt_uploaded(struct upload *upload, const struct engine_plan *plan, double seconds)
{
    struct cache *cache = plan->cache;
    size_t count = upload->entries.count;
    const struct mount *mount = mounts_find(plan->mounts, upload->spool->config.destination);
    struct adoption adoption = {upload, cache,
                                .has_stable_inodes = mount && mount->traits & FS_STABLE_INODES,
                                .deadline = clock_now() + seconds};
    if (count == 1 || destination_open(upload) < 0 ||
        attrs_of_fd(upload->dest, &adoption.storage) < 0)
        return;
    adoption.scope = scope_new(cache->shm, cache->run, plan->mounts, plan->rules);
    adoption.quota = quota_new(cache, plan->limits);
    adoption.kept = calloc(count, sizeof *adoption.kept);
    if (!adoption.scope || !adoption.quota || !adoption.kept)
        count = 0;
    if (!adoption.has_stable_inodes)
        (void)upload_sleep(upload, clock_now() + fine_tick);
    pool_run(count, adoption.has_stable_inodes ? 1 : UPLOAD_THREADS, keep, &adoption);
    if (catalog_add(cache, adoption.kept, count))
        note_renew(cache, plan->state, NOTE_MOST_LISTED);
    for (size_t i = 0; i < count; i++)
        free((char *)adoption.kept[i].path);
    free(adoption.kept);
    quota_free(adoption.quota);
    free(adoption.scope);
}
