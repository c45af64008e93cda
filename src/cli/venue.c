#include "cli/venue.h"

#include "base/text.h"
#include "board/hearing.h"
#include "cache/place.h"
#include "cli/frozen.h"
#include "job/library.h"
#include "node/memory.h"
#include "ship/outbox.h"
#include "view/message.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Longer than a file takes to come to rest. */
enum { YOUNG_FOR = 4 * SECOND };

static bool has_shipped_lately(const struct cache *cache)
{
    struct stat st;
    return fstatat(cache->root, "../" OUTBOX_FORMAT, &st, 0) == 0 &&
           st.st_mtime + YOUNG_FOR / SECOND >= time(NULL);
}

static int prepare(const struct settings *settings, struct venue *venue)
{
    struct cache *cache = &venue->cache;
    struct engine_plan *plan = &venue->plan;
    space_find(plan->mounts, cache->folder, cache->copies, &venue->space);
    venue->in_memory = venue->space.in_memory;
    plan->limits = place_default_limits(&venue->space, plan->memory);
    if (settings->cache_size != SETTING_UNSET) {
        plan->limits.size = settings->cache_size;
    } else if (!settings->cache && allowance_is_unknown(&venue->space.allowance)) {
        plan->limits.size = 0;
        venue->hidden_limiter = venue->space.allowance.scheduler;
    }
    if (settings->cache_reserve != SETTING_UNSET)
        plan->limits.reserve = settings->cache_reserve;
    plan->limits_given = settings->cache_size != SETTING_UNSET;
    const struct mount *mount = mounts_find(plan->mounts, cache->folder);
    plan->doubt_disk = settings->cache ? mount && mount->kind == MOUNT_REMOTE : !venue->in_memory;

    struct run *run = cache->run;
    run->never_rechecks = settings->recheck == RECHECK_NEVER;
    run->listens = settings->recheck == SETTING_UNSET;
    run->recheck = run->listens ? QUIET_RECHECK : settings->recheck;
    run->young_until = has_shipped_lately(cache) ? run->started + YOUNG_FOR : 0;
    run->serving = cache->board->files.used > 1;
    int error = scope_publish(run, plan->mounts, plan->rules);
    if (!error)
        frozen_begin(settings, venue);
    return error;
}

int venue_open(const struct settings *settings, struct venue *out)
{
    *out = (struct venue){.cache = {.root = -1, .index = -1, .copies = -1}};
    out->plan = (struct engine_plan){
        .cache = &out->cache,
        .memory = memory_limit(),
        .rules = {settings->paths.items, settings->paths.count, settings->skips.items,
                  settings->skips.count},
        .state = settings->state,
    };
    uint32_t capacity = place_board_capacity(out->plan.memory);
    int error = mounts_read(NULL, &out->plan.mounts) < 0 ? -ENOSYS : 0;
    if (!error)
        error = settings->cache ? cache_open(settings->cache, capacity, &out->cache)
                                : place_open_default(out->plan.mounts, capacity, &out->cache);
    return error ? error : prepare(settings, out);
}

void venue_close(struct venue *venue)
{
    if (venue->cache.run)
        quota_remember(&venue->cache);
    cache_close(&venue->cache);
    mounts_free(venue->plan.mounts);
    venue->plan.mounts = NULL;
}

static const char *cause_of(int error)
{
    return error == -ENOSYS ? "/proc is not mounted" : cache_error_text(error);
}

void venue_refuse(const struct settings *settings, int error)
{
    if (error == -E2BIG)
        say("cannot start: the --path folders are too many; name one above them");
    else if (settings->cache)
        say("cannot use %s as the cache: %s; give --cache a folder of your own.",
            show(settings->cache).text, cause_of(error));
    else
        say("cannot use a cache: %s; choose a folder with --cache.",
            error == -ENOENT ? "this node has no local folder to write to" : cause_of(error));
}

void venue_say_none(const struct settings *settings, int error)
{
    if (settings->cache)
        say("running without a cache, as %s cannot be used: %s.", show(settings->cache).text,
            cause_of(error));
    else if (!settings->quiet)
        say("running without a cache: %s%s; choose a folder with --cache.",
            error == -ENOENT ? "this node has no local folder to write to"
                             : "no local folder could be used: ",
            error == -ENOENT ? "" : cause_of(error));
}

bool venue_find_library(char library[static PATH_MAX])
{
    int error = library_find(RUN_LIBRARY, library);
    if (error)
        say("cannot use hither's library, %s: %s; keep bin/ and lib/ side by side.",
            show(library).text, strerror(-error));
    return !error;
}

int venue_admit_jobs(const struct venue *venue, const char *library)
{
    const struct cache *cache = &venue->cache;
    char address[64];
    snprintf(address, sizeof address, "%x.%" PRIx64 ".%" PRIx32, (unsigned)cache->segment,
             cache->board->token, cache->ticket);
    return setenv(BOARD_VARIABLE, address, 1) < 0 ? -errno : library_preload(library);
}
