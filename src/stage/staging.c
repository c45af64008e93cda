#include "stage/staging.h"

#include "cache/copy.h"
#include "cache/manifest.h"
#include "shm/frozen.h"
#include "stage/tree.h"

#include <errno.h>
#include <stdlib.h>

static void fail(struct staging *staging, const char *path, const char *problem)
{
    staging->summary.failures++;
    staging->on_failure(staging->context, path, problem);
}

/* In doubt it is taken for remote, and its check decides. */
static bool may_be_remote(const struct engine_plan *plan, const struct found *found)
{
    const struct mount *mount = mounts_find(plan->mounts, found_real(found));
    return !mount || mount->kind == MOUNT_REMOTE || plan->rules.dir_count ||
           strcmp(mount->type, "autofs") == 0;
}

static void choose_files(struct staging *staging)
{
    struct staging_summary *summary = &staging->summary;
    struct stage_item *item = staging->items;
    uint64_t room = summary->capacity = quota_capacity(staging->quota);
    for (size_t i = 0; i < staging->found.count; i++) {
        const struct found *found = &staging->found.items[i];
        if (found->error)
            fail(staging, found->path, strerror(-found->error));
        if (!found_is_file(found))
            continue;
        uint64_t charge = copy_footprint(found->size) + COPY_OVERHEAD +
                          (found->size > SMALL_FILE ? 2 * DISK_BLOCK : 0);
        *item = (struct stage_item){found, .result = STAGED_NOT_YET};
        if (!found->size || !may_be_remote(staging->plan, found)) {
            item->result = STAGED_NEEDLESS;
        } else if (charge > room) {
            item->result = STAGED_NO_ROOM;
        } else {
            room -= charge;
            summary->planned_bytes += found->size;
        }
        summary->wanted_bytes += item->result == STAGED_NEEDLESS ? 0 : found->size;
        item++;
    }
}

int staging_plan(struct staging *staging, const struct string_list *roots)
{
    struct cache *cache = staging->plan->cache;
    staging->summary = (struct staging_summary){.cache = cache->dir, .dry_run = staging->dry_run};
    staging->found = (struct gathering){staging->includes, staging->excludes,
                                        .progress = staging->on_search, staging->context};
    staging->quota = quota_new(cache, staging->plan->limits);
    cache->run->helper.alive_at = shm_now(cache->shm);
    if (!staging->quota || gather_paths(&staging->found, roots) < 0 ||
        !(staging->items = calloc(staging->found.files + 1, sizeof *staging->items)))
        return -ENOMEM;
    choose_files(staging);
    return 0;
}

static bool report_progress(void *context, uint64_t done)
{
    struct staging *staging = context;
    staging->summary.fetched_bytes = staging->plan->cache->run->outcome.fetched_bytes;
    staging->summary.seconds = seconds_since(staging->began);
    return staging->on_fetch(staging->context, done);
}

int staging_fetch(struct staging *staging)
{
    staging->began = time_now();
    return stager_run((struct stager_order){staging->plan, staging->quota, staging->items,
                                            staging->found.files, staging->rate, staging->dry_run,
                                            report_progress, staging});
}

static void make_tree(struct staging *staging, time_t until)
{
    int error =
        tree_make(staging->plan->cache, &staging->found, staging->items, until, staging->tree);
    if (!error)
        staging->summary.tree = staging->tree;
    else if (error == -ESTALE)
        fail(staging, staging->tree, "it has changed, or found no room");
    else if (error == -ENODATA)
        fail(staging, staging->tree, "it is excluded, or no file or folder");
    else
        fail(staging, staging->tree, strerror(-error));
}

void staging_finish(struct staging *staging, time_t until, bool shortens_pins)
{
    struct cache *cache = staging->plan->cache;
    struct staging_summary *summary = &staging->summary;
    for (size_t i = 0; i < staging->found.files; i++) {
        const struct stage_item *item = &staging->items[i];
        bool is_whole = item->result == STAGED_WHOLE;
        summary->files[item->result]++;
        summary->bytes[item->result] += item->found->size;
        summary->held_bytes += item->held;
        summary->needs_frozen |=
            is_whole && item->only_since && !staging->makes_tree && !item->is_frozen;
        if (is_whole && until && !staging->dry_run)
            (void)copy_pin(cache, item->key, until, shortens_pins);
        if (item->result == STAGED_UNREADABLE)
            fail(staging, item->found->path, "it cannot be read");
        else if (item->result == STAGED_CHANGING)
            fail(staging, item->found->path, "it is being written");
    }
    if (cache->run->outcome.cache_error)
        fail(staging, cache->dir, strerror(cache->run->outcome.cache_error));
    summary->fetched_bytes = cache->run->outcome.fetched_bytes;
    summary->seconds = seconds_since(staging->began);
    summary->pinned_until = until > time(NULL) ? until : 0;
    if (staging->dry_run)
        return;
    if (staging->makes_tree && !summary->failures)
        make_tree(staging, until);
    manifest_renew(cache, staging->plan->state, UINT64_MAX);
}
