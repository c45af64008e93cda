#include "cli/summarize.h"

#include "prefetch/helper.h"
#include "shm/frozen.h"
#include "shm/processes.h"
#include "sys/path.h"

#include <stdio.h>
#include <string.h>

enum { DRAWN = 64 }; /* the size of the sample in draw_checked */

/* Cuts `target` after the last slash of the start that it shares with `link`. */
static void keep_common_dir(char *target, const char *link)
{
    size_t length = 0;
    for (size_t i = 0; target[i] && target[i] == link[i]; i++)
        if (target[i] == '/')
            length = i + 1;
    target[length] = '\0';
}

/* Draws an even sample of the real paths of the files that this run has had checked. A link counts
 * as the directory that holds both it and its target, since --frozen must cover both. Returns how
 * many it drew. */
static size_t draw_checked(const struct cache *cache, char paths[static DRAWN][SHORT_PATH_MAX])
{
    struct shm *shm = cache->shm;
    size_t count = 0;
    struct entry entry;
    for (uint32_t cursor = 0; table_next(shm, &names_table, &cursor, &entry);) {
        char spelled[SHORT_PATH_MAX], path[SHORT_PATH_MAX];
        struct file file;
        handle_t name = entry_handle(entry);
        struct binding binding = name_binding(shm, name);
        if (binding.flags & NAME_FROZEN || binding.checked <= cache->run->started ||
            !name_was_used_after(shm, name, 0) || !name_path(shm, cache->run, name, spelled) ||
            !file_load(shm, binding.file, &file) || !file_path(&file, path))
            continue;
        if (binding.flags & NAME_IS_LINK)
            keep_common_dir(path, spelled);
        size_t place = count < DRAWN ? count : hash_mix(0, count) % (count + 1);
        if (place < DRAWN)
            memcpy(paths[place], path, sizeof path);
        count++;
    }
    return min_u64(count, DRAWN);
}

static bool holds_most(const char *dir, char paths[][SHORT_PATH_MAX], size_t count)
{
    size_t held = 0;
    for (size_t i = 0; i < count; i++)
        held += path_below(paths[i], dir) != NULL;
    return held >= count - count / 4;
}

/* Finds the innermost directory that holds most of the files that the run has had checked. False if
 * there is none that is worth naming. */
static bool find_dir_to_freeze(const struct cache *cache, char out[static SHORT_PATH_MAX])
{
    char paths[DRAWN][SHORT_PATH_MAX];
    size_t count = draw_checked(cache, paths);
    *out = '\0';
    for (size_t i = 0; i < count; i++) {
        char dir[SHORT_PATH_MAX];
        memcpy(dir, paths[i], sizeof dir);
        for (char *slash; (slash = strrchr(dir, '/')) && slash > dir + strlen(out);) {
            *slash = '\0';
            if (holds_most(dir, paths, count))
                memcpy(out, dir, sizeof dir);
        }
    }
    return *out && stats_is_remote_path(&cache->run->stats, out) && !frozen_dir_of(cache->run, out);
}

void stop_and_summarize(struct cache_context *node, pid_t helper, struct summary *out)
{
    struct cache *cache = &node->cache;
    struct run *run = cache->run;
    usec_t elapsed = shm_now(cache->shm) - run->started;
    bool helper_lived = helper > 0 && helper_stop(cache, helper);
    processes_count_unreaped(cache->shm, run);
    *out = (struct summary){
        .files = run->outcome.files,
        .has_dropped_events = run->events.has_dropped,
        .fetched_bytes = run->outcome.fetched_bytes,
        .wanted_bytes = run->outcome.wanted_bytes,
        .origin_reads = run->outcome.origin_reads,
        .foreseen_reads = run->outcome.foreseen_reads,
        .elapsed = elapsed,
        .has_found_change = run->external.has_found_change,
        .unseen = run->programs.unseen,
        .cache = cache->dir,
        .cache_size = node->plan.limits.size,
        .hidden_limiter = node->hidden_limiter,
        .cache_in_memory = node->space.in_memory,
        .read_ahead = run->outcome.read_ahead,
        .cache_full = run->outcome.cache_full,
        .cache_slow = run->outcome.cache_slow,
        .cache_error = run->outcome.cache_error,
        .helper_died = !helper_lived,
    };
    memcpy(out->unseen_name, run->programs.unseen_name, sizeof out->unseen_name - 1);
    stats_total(&run->stats, &out->totals);
    char dir[SHORT_PATH_MAX];
    out->costliest_is_frozen = frozen_respell(run, out->totals.reasons[0].path, dir);
    if (summary_blames_checks(out) && find_dir_to_freeze(cache, dir))
        memcpy(out->checked_dir, dir, sizeof dir);
}
