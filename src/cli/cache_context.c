#include "cli/cache_context.h"

#include "cache/place.h"
#include "fetch/frozen_check.h"
#include "job/library.h"
#include "node/kernel.h"
#include "node/memory.h"
#include "shm/external.h"
#include "shm/frozen.h"
#include "shm/mappers.h"
#include "shm/marks.h"
#include "util/cleanup.h"
#include "util/text.h"
#include "view/message.h"
#include "writeback/spool.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Longer than a file must stay unchanged before it is cached. */
enum { YOUNG_FOR = 4 * SECOND };

/* A file that has just been uploaded may have a copy although it has only just changed. */
static bool has_uploaded_lately(const struct cache *cache)
{
    struct stat st;
    return fstatat(cache->root, "../" SPOOL_FORMAT, &st, 0) == 0 &&
           st.st_mtime + YOUNG_FOR / SECOND >= time(NULL);
}

static void choose_limits(const struct settings *settings, struct cache_context *node)
{
    struct cache *cache = &node->cache;
    struct engine_plan *plan = &node->plan;
    space_find(plan->mounts, cache->dir, cache->copies, &node->space);
    plan->limits = place_default_limits(&node->space, plan->memory);
    if (settings->cache_size != SETTING_UNSET) {
        plan->limits.size = settings->cache_size;
    } else if (!settings->cache && scratch_limit_is_unknown(&node->space.scratch_limit)) {
        plan->limits.size = 0;
        node->hidden_limiter = node->space.scratch_limit.scheduler;
    }
    if (settings->cache_reserve != SETTING_UNSET)
        plan->limits.reserve = settings->cache_reserve;
    plan->limits_given = settings->cache_size != SETTING_UNSET;
    const struct mount *mount = mounts_find(plan->mounts, cache->dir);
    plan->tests_cache_speed =
        settings->cache ? mount && mount->kind == MOUNT_REMOTE : !node->space.in_memory;
}

void say_not_frozen(const char *dir, int error)
{
    say("%s is not taken as frozen in this run, as it cannot be checked: %s.", show(dir).text,
        error == -ETIMEDOUT ? "its storage does not answer" : strerror(-error));
}

/* Checks the frozen directories, and says which have changed or cannot be checked, even with -q. */
static void check_frozen(const struct settings *settings, struct cache_context *node)
{
    static struct frozen_verdict verdicts[RUN_FROZEN_DIRS];
    const struct string_list *dirs = &settings->frozen;
    if (!dirs->count)
        return;
    frozen_check(&node->cache, node->plan.mounts, node->plan.rules, settings->state, dirs->items,
                 dirs->count, verdicts);
    for (size_t i = 0; i < dirs->count; i++) {
        if (*verdicts[i].changed)
            say("%s has changed in spite of --frozen, so all in %s is checked anew.",
                show(verdicts[i].changed).text, show(dirs->items[i]).text);
        else if (verdicts[i].error)
            say_not_frozen(dirs->items[i], verdicts[i].error);
    }
}

/* Writes the settings to the run, where its libraries find them. */
static int publish_run(const struct settings *settings, struct cache_context *node)
{
    struct cache *cache = &node->cache;
    struct engine_plan *plan = &node->plan;
    struct run *run = cache->run;
    run->config.never_rechecks = settings->recheck == RECHECK_NEVER;
    run->config.is_close_to_open = settings->recheck == SETTING_UNSET;
    run->config.recheck = run->config.is_close_to_open ? QUIET_RECHECK : settings->recheck;
    run->config.lookahead = settings->lookahead;
    run->config.young_until = has_uploaded_lately(cache) ? run->started + YOUNG_FOR : 0;
    run->hints.serving = files_exist(cache->shm);
    int error = scope_publish(run, plan->mounts, plan->rules);
    if (!error)
        check_frozen(settings, node);
    return error;
}

int cache_context_open(const struct settings *settings, struct cache_context *out)
{
    *out = (struct cache_context){.cache = {.root = -1, .index = -1, .copies = -1}};
    out->plan = (struct engine_plan){
        .cache = &out->cache,
        .memory = memory_limit(),
        .rules = {settings->paths.items, settings->paths.count, settings->skips.items,
                  settings->skips.count},
        .state = settings->state,
    };
    uint32_t capacity = place_shm_capacity(out->plan.memory);
    int error = mounts_read(NULL, &out->plan.mounts) < 0 ? -ENOSYS : 0;
    if (!error)
        error = settings->cache ? cache_open(settings->cache, capacity, &out->cache)
                                : place_open_default(out->plan.mounts, capacity, &out->cache);
    if (error)
        return error;
    choose_limits(settings, out);
    return publish_run(settings, out);
}

void cache_context_close(struct cache_context *node)
{
    if (node->cache.run)
        quota_save_count(&node->cache);
    cache_close(&node->cache);
    mounts_free(node->plan.mounts);
    node->plan.mounts = NULL;
}

bool cache_context_is_mistake(const struct settings *settings, int error)
{
    return error == -E2BIG || (settings->cache && cache_is_misnamed(error));
}

static const char *cause_of(int error)
{
    return error == -ENOSYS ? "/proc is not mounted" : cache_error_text(error);
}

void cache_context_refuse(const struct settings *settings, int error)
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

void cache_context_say_none(const struct settings *settings, int error)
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

int cache_context_find_library(char library[static PATH_MAX])
{
    int error = library_find(RUN_LIBRARY, library);
    if (error)
        say("cannot use hither's library, %s: %s; keep bin/ and lib/ side by side.",
            show(library).text, strerror(-error));
    return error;
}

int admit_jobs(const struct cache *cache, const char *library)
{
    char address[64];
    snprintf(address, sizeof address, "%x.%" PRIx64 ".%" PRIx32, (unsigned)cache->segment,
             cache->shm->token, cache->run_id);
    library_add_auditor();
    return setenv(SHM_VARIABLE, address, 1) < 0 ? -errno : library_preload(library);
}

/* Drops the frozen record of the file that `fd` is on. */
static void unfreeze_written(const struct cache *cache, int fd, const struct attrs *attrs)
{
    char path[PATH_MAX] = "";
    (void)kernel_link(path, sizeof path, "%s", fd_link(fd).text);
    struct frozen_change change = frozen_change_of(cache->run, *path ? path : NULL, attrs);
    frozen_forget(cache->shm, cache->run, &change);
}

void mark_inherited_writers(const struct cache *cache)
{
    AUTO_CLOSEDIR DIR *fds = opendir("/proc/self/fd");
    for (const struct dirent *entry; fds && (entry = readdir(fds));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct attrs attrs;
        if (fcntl(fd, F_GETFD) == 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY &&
            attrs_of_fd(fd, &attrs) == 0 && S_ISREG(attrs.mode)) {
            mark_set(cache->shm, cache->run_id, &attrs, MARK_WRITTEN);
            files_kill_written(cache->shm, attrs.id);
            unfreeze_written(cache, fd, &attrs);
            mappers_alert(cache->shm, attrs.id);
        }
    }
}
