/* hither status: the figures of this user's live runs on this node. It only reads their shared
 * indexes, and joins none as a run. */
#include "view/status.h"
#include "cache/place.h"
#include "cli/commands.h"
#include "node/kernel.h"
#include "settings/settings.h"
#include "shm/runs.h"
#include "util/array.h"
#include "util/cleanup.h"
#include "util/text.h"
#include "view/message.h"

#include <unistd.h>

enum { RATE_INTERVAL = 500 * MILLISECOND };

struct flags {
    bool json;
};

/* One look at all live runs. */
struct look {
    struct run_status *runs;
    size_t count, capacity;
};

static void look_free(const struct look *look)
{
    free(look->runs);
}

static bool job_is_alive(const struct stats *stats)
{
    struct task_stat stat;
    return stats->job && kernel_task_stat(stats->job, 0, &stat) == 0 && stat.state != 'Z' &&
           stat.birth == stats->job_birth;
}

/* Copies a run's figures. False if it is not a job's, or has ended meanwhile. */
static bool read_run(const struct cache *cache, uint32_t slot, struct run_status *out)
{
    const struct run *run = &cache->shm->runs[slot];
    uint32_t run_id = run->id;
    if (!run_id || !run->stats.is_published)
        return false;
    bool was_killed = !cache_run_is_alive(cache, slot);
    if (was_killed && !job_is_alive(&run->stats))
        return false;
    *out = (struct run_status){
        .pid = was_killed ? run->stats.job : run->config.launcher,
        .was_killed = was_killed,
        .lacks_helper = was_killed || !(run->finishing || run_has_helper(run, shm_now(cache->shm))),
        .elapsed = shm_now(cache->shm) - run->started,
        .launches = run->programs.launches,
        .fetched_bytes = run->outcome.fetched_bytes,
        .backlog_files = run->stats.backlog_files,
        .backlog_bytes = run->stats.backlog_bytes,
    };
    memcpy(out->command, run->stats.command, sizeof out->command - 1);
    stats_total(&run->stats, &out->totals);
    return run->id == run_id;
}

/* Adds the runs of the cache in `dir`. Returns 0 or an error of cache_peek. */
static int look_at(const char *dir, struct look *look)
{
    AUTO(cache_close) struct cache cache = {.root = -1, .index = -1, .copies = -1};
    int status = cache_peek(dir, &cache);
    if (status < 0)
        return status == -ENOENT ? 0 : status;
    for (uint32_t slot = 0; slot < cache.shm->slots_used; slot++) {
        if (!ARRAY_RESERVE(look->runs, look->capacity, look->count + 1))
            return -ENOMEM;
        if (read_run(&cache, slot, &look->runs[look->count]))
            look->runs[look->count++].cache = dir;
    }
    return 0;
}

/* A default directory that cannot be used holds no run, since `hither run` passes it over too. */
static int look_at_all(const struct settings *settings, const struct string_list *defaults,
                       struct look *look)
{
    for (size_t i = 0; i < defaults->count; i++)
        (void)look_at(defaults->items[i], look);
    return settings->cache ? look_at(settings->cache, look) : 0;
}

static uint64_t bytes_read(const struct run_status *run)
{
    return run->totals.cached_bytes + run->totals.remote_bytes;
}

/* A run that the earlier look lacks has started since, and so is measured from its start. */
static void set_rates(struct run_status *run, const struct look *earlier)
{
    static const struct run_status start;
    const struct run_status *before = &start;
    for (size_t i = 0; i < earlier->count; i++)
        if (earlier->runs[i].pid == run->pid && earlier->runs[i].elapsed < run->elapsed)
            before = &earlier->runs[i];
    double seconds = usec_to_seconds(max_u64(1, run->elapsed - before->elapsed));
    run->read_rate = (double)(bytes_read(run) - bytes_read(before)) / seconds;
    run->fetch_rate = (double)(run->fetched_bytes - before->fetched_bytes) / seconds;
}

static int command_status(struct settings *settings)
{
    const struct flags *flags = settings->flags;
    AUTO(string_list_clear) struct string_list defaults = {0};
    AUTO(look_free) struct look first = {0};
    AUTO(look_free) struct look second = {0};
    if (!settings->cache)
        place_list_defaults(&defaults);
    int status = look_at_all(settings, &defaults, &first);
    if (status == 0 && first.count) {
        (void)usleep(RATE_INTERVAL);
        status = look_at_all(settings, &defaults, &second);
    }
    if (status < 0) {
        say("cannot look at the runs that use the cache in %s: %s.", show(settings->cache).text,
            cache_error_text(status));
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < second.count; i++)
        set_rates(&second.runs[i], &first);
    (flags->json ? status_print_json : status_print)(second.runs, second.count, stdout);
    return EXIT_SUCCESS;
}

static const char *misuse(const struct settings *settings)
{
    return settings->operands.count ? "'hither status' takes options only" : NULL;
}

const struct usage usage_status_command = {
    .name = "status",
    .purpose = "show your runs on this node, and what they wait for",
    .question = "How is my running job doing?",
    .answer = "status",
    .page = "status.md",
    .main = command_status,
    .misuse = misuse,
    .stays_in_outer_run = true, /* leaving would make that run check all of its files again */
    DEFAULTS(struct flags, 0),
    .words = TAKES_OPERANDS,
    .shared = WITH(CACHE),
    .flags = (const struct setting[]){{JSON_OPTION}, {0}},
    .examples = "hither status\n"
                "hither status --json | jq '.runs[].cached_fraction'",
    .synopsis = "hither status [OPTION...]",
    .description =
        "Shows each of your runs on this node: how much of what it reads comes from the\n"
        "cache, how long it has waited for the storage and why, and its waiting output.",
};
