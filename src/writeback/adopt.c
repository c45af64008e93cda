/* Turns the local files of an upload that has arrived into the cache's copies of them.
 *
 * The cache normally copies a file only once its timestamps have settled, so that any later change
 * gives it another key. These files have only just been written, so two cases need more care:
 *
 * - A write in place sets both of a file's times to the server's present. Our file has the job's
 *   mtime, so such a write shows, unless the two times could be equal.
 * - Another job may put a file of the same size and times in its place within one clock tick. That
 *   shows if the key holds the inode. It cannot happen if the tick was over before the file's
 *   directory got its name. Otherwise we look again once the tick is over. */
#include "writeback/upload.h"

#include "cache/catalog.h"
#include "cache/copy.h"
#include "cache/manifest.h"
#include "fetch/engine.h"
#include "util/pool.h"
#include "writeback/destination.h"

#include <fcntl.h>

/* How long the server's clock may take to move, if its stamps have fractions and if not. */
enum { SHORT_TICK = 20 * MILLISECOND, LONG_TICK = 1100 * MILLISECOND };

struct adoption {
    struct upload *upload;
    struct cache *cache;
    struct scope *scope;
    struct quota *quota;
    struct catalog_entry *adopted; /* one for each entry, with a path if it was adopted */
    struct attrs storage;
    bool has_stable_inodes;
    usec_t deadline;
};

/* The first case above. */
static bool shows_writes(const struct arrival *arrival)
{
    return arrival->mtime.nsec && arrival->ctime.nsec
               ? arrival->mtime.sec != arrival->ctime.sec ||
                     arrival->mtime.nsec != arrival->ctime.nsec
               : arrival->mtime.sec < arrival->ctime.sec;
}

/* The second case above. */
static bool is_unmistakable(const struct adoption *adoption, const struct spool_entry *entry)
{
    const struct arrival *arrival = &entry->arrival;
    struct upload *upload = adoption->upload;
    struct attrs now;
    usec_t tick_ends = arrival->when + (arrival->ctime.nsec ? SHORT_TICK : LONG_TICK);
    if (adoption->has_stable_inodes || arrival->appeared > tick_ends)
        return true;
    if (time_now() < tick_ends)
        return false;
    HOLD_PERMIT(upload, 0);
    int error = attrs_get(upload->dest, entry->path, AT_SYMLINK_NOFOLLOW | STATX_FORCE, &now);

    return !error && now.id.ino == arrival->ino && signature_of(&now) == entry->signature;
}

static void adopt(void *context, size_t index)
{
    const struct adoption *adoption = context;
    const struct upload *upload = adoption->upload;
    const struct spool_entry *entry = upload->entries.list[index];
    const struct arrival *arrival = &entry->arrival;
    struct catalog_entry *item = &adoption->adopted[index];
    struct stat st;
    char *path;
    if (!arrival->ino || !entry->size || !shows_writes(arrival) ||
        time_now() > adoption->deadline || upload_is_stopped(upload) ||
        fstatat(upload->local, entry->path, &st, AT_SYMLINK_NOFOLLOW) < 0 || st.st_nlink != 1 ||
        version_of(&st).fingerprint != entry->sent.fingerprint ||
        asprintf(&path, "%s/%s", upload->spool->config.destination, entry->path) < 0)
        return;
    struct attrs attrs = {.id = {adoption->storage.id.dev, arrival->ino},
                          .size = entry->size,
                          .mtime = arrival->mtime,
                          .ctime = arrival->ctime};
    *item = (struct catalog_entry){.size = attrs.size, attrs.mtime, attrs.ctime};
    if (scope_admits(adoption->scope, path, path, &attrs, &item->key) &&
        is_unmistakable(adoption, entry) &&
        copy_adopt(adoption->cache, adoption->quota, item->key, &attrs, upload->local,
                   entry->path) == 0)
        item->path = path;
    else
        free(path);
}

void adopt_uploaded(struct upload *upload, const struct engine_plan *plan, usec_t timeout)
{
    struct cache *cache = plan->cache;
    size_t count = upload->entries.count;
    const struct mount *mount = mounts_find(plan->mounts, upload->spool->config.destination);
    struct adoption adoption = {upload, cache,
                                .has_stable_inodes = mount && mount->traits & FS_STABLE_INODES,
                                .deadline = time_now() + timeout};
    if (count == 1 || destination_open(upload) < 0 ||
        attrs_of_fd(upload->dest, &adoption.storage) < 0)
        return;
    adoption.scope = scope_new(cache->shm, cache->run, plan->mounts, plan->rules);
    adoption.quota = quota_new(cache, plan->limits);
    adoption.adopted = calloc(count, sizeof *adoption.adopted);
    if (!adoption.scope || !adoption.quota || !adoption.adopted)
        count = 0;
    if (!adoption.has_stable_inodes)
        (void)upload_sleep(upload, time_now() + SHORT_TICK);
    pool_run(count, adoption.has_stable_inodes ? 1 : UPLOAD_THREADS, adopt, &adoption);
    if (catalog_add(cache, adoption.adopted, count))
        manifest_renew(cache, plan->state, MANIFEST_MOST_CATALOG);
    for (size_t i = 0; i < count; i++)
        free((char *)adoption.adopted[i].path);
    free(adoption.adopted);
    quota_free(adoption.quota);
    free(adoption.scope);
}
