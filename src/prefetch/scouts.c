#include "prefetch/scouts.h"

#include "node/kernel.h"
#include "shm/processes.h"
#include "shm/runs.h"
#include "sys/segment.h"
#include "util/cleanup.h"

#include <signal.h>
#include <unistd.h>

enum {
    USELESS_FOR = 2 * SECOND,
    USELESS_MATCHES = FORECAST_LENGTH, /* with no gain among them, as when all is cached */

    /* Scouts leave an eighth of the job's memory free, within these bounds. The memory is looked at
     * again before a job could have taken what there is beyond that. */
    LEAST_RESERVE = 32 * MIB,
    MOST_RESERVE = 1024 * MIB,
    GROWTH_PER_USEC = 4 * KIB,
    SHORTEST_PAUSE = 2 * MILLISECOND,
    LONGEST_PAUSE = 100 * MILLISECOND,

    HEADS_SHARE = 64, /* of the job's memory */
    MOST_HEAD_SETS = 1 << 14,
};

/* All that comes from the channel is checked, since a scout may have written anything there. */
static bool predict(void *state, struct access *out)
{
    struct scout_reader *reader = state;
    struct scout_channel *channel = reader->channel;
    uint32_t waiting = channel->posted - channel->taken;
    if (!reader->serial || !waiting || waiting > SCOUT_HINTS)
        return false;

    const struct scout_hint *hint = &channel->hints[channel->taken % SCOUT_HINTS];
    unsigned char flags[2];
    char path[SHORT_PATH_MAX];
    memcpy(flags, (const char *)hint + offsetof(struct access, opens), sizeof flags);
    *out = (struct access){hint->access.offset & INT64_MAX,
                           hint->access.length,
                           hint->access.head,
                           hint->access.name,
                           flags[0] != 0,
                           flags[1] != 0};
    if (!out->name) {
        size_t length = strnlen(hint->path, sizeof path - 1);
        memcpy(path, hint->path, length);
        path[length] = '\0';
        out->name = *path == '/' ? reader->index.name_for(reader->index.context, path) : 0;
    }
    channel->taken++;
    if (waiting == SCOUT_HINTS / 2 || waiting == 1)
        futex_wake(&channel->taken);
    return true;
}

static void make_segment(struct scout_watch *watch)
{
    struct cache *cache = watch->engine->fetcher.cache;
    uint32_t sets = (uint32_t)min_u64(MOST_HEAD_SETS, 1 + watch->memory / HEADS_SHARE /
                                                              (HEAD_WAYS * sizeof(struct head)));
    void *memory;
    int segment = segment_create(scouts_size(sets), &memory);
    if (segment < 0) {
        cache->run->scouts.are_refused = true;
        return;
    }
    watch->scouts = memory;
    watch->scouts->magic = SCOUTS_MAGIC;
    watch->scouts->token = cache->shm->token;
    watch->scouts->head_sets = sets;
    watch->scouts->alive_at = time_now();
    memory_gauge_init(&watch->gauge);
    watch->engine->fetcher.scouts = watch->scouts;
    cache->run->scouts.segment = segment + 1;
}

/* The id may be anything by now, so the name is checked. A scout has the lowest priority and might
 * take long to exit, so its memory is taken back from here where the kernel allows that. */
static void kill_scout(pid_t pid)
{
    struct task_stat stat;
    if (pid <= 0 || kernel_task_stat(pid, 0, &stat) < 0 || strcmp(stat.name, SCOUT_NAME) != 0 ||
        stat.exiting)
        return;
    AUTO_CLOSE int process = (int)SYS(NR_PIDFD_OPEN, pid, 0);
    (void)kill(pid, SIGKILL);
    (void)SYS(NR_PROCESS_MRELEASE, process, 0);
}

/* Slurm may add up the resident memory of the job's processes, in which a scout's counts in full.
 */
static uint64_t resident_bytes(const struct scout_watch *watch)
{
    const struct cache *cache = watch->engine->fetcher.cache;
    uint64_t bytes = memory_resident(getpid());
    for (uint32_t cell = 0; cell < SHM_PROCESSES; cell++)
        bytes += memory_resident(process_in_cell(cache->shm, cache->run, cell));
    for (size_t i = 0; i < SCOUT_CHANNELS; i++)
        bytes +=
            watch->scouts->channels[i].serial ? memory_resident(watch->scouts->channels[i].pid) : 0;
    return bytes;
}

static void look_at_memory(struct scout_watch *watch, usec_t now)
{
    struct run_scouts *shared = &watch->engine->fetcher.cache->run->scouts;
    uint32_t question = shared->looks_wanted;
    uint64_t left = memory_left(&watch->gauge);
    uint64_t polled = watch->gauge.polled_limit;
    if (polled)
        left = min_u64(left, (polled - min_u64(polled, resident_bytes(watch))) / 2);
    uint64_t reserve = min_u64(MOST_RESERVE, max_u64(LEAST_RESERVE, watch->memory / 8));
    uint64_t room = left - min_u64(left, reserve);
    shared->room = (int64_t)room;
    if (atomic_exchange(&shared->looks_made, question) != question)
        futex_wake(&shared->looks_made);
    watch->is_short = !room;
    watch->next_look =
        now + max_u64(SHORTEST_PAUSE, min_u64(LONGEST_PAUSE, room / GROWTH_PER_USEC));
}

static void begin_reading(struct scout_watch *watch, size_t number, uint32_t serial, usec_t now)
{
    struct scout_reader *reader = &watch->readers[number];
    struct forecast *forecast = lookahead_add_scout(
        watch->lookahead, number, (struct predictor){.state = reader, .predict = predict});
    *reader = (struct scout_reader){&watch->scouts->channels[number],
                                    watch->index,
                                    forecast,
                                    serial,
                                    forecast->gains,
                                    forecast->matches,
                                    now};
}

/* Publishes the counts, and returns whether the scout is to go on. If not, its hints are dropped.
 */
static bool follow(struct scout_watch *watch, struct scout_reader *reader, usec_t now)
{
    struct scout_channel *channel = reader->channel;
    struct forecast *forecast = reader->forecast;
    channel->matches = forecast->matches;
    channel->gains = forecast->gains;
    if (forecast->gains != reader->gains) {
        reader->gains = forecast->gains;
        reader->matches_at_gain = forecast->matches;
        reader->last_gain = now;
    }
    bool has_ended = channel->has_ended;
    bool is_spent = forecast_is_spent(forecast);
    watch->awaits_hints |= is_spent;
    /* Memory that is short ends the hints to come, but not those that have been made. */
    if (!channel->is_dismissed && !(has_ended && is_spent) &&
        now < reader->last_gain + USELESS_FOR &&
        forecast->matches - reader->matches_at_gain < USELESS_MATCHES)
        return true;
    forecast_clear(forecast, !channel->is_dismissed);
    reader->serial = 0;
    return false;
}

static void free_channel(struct scout_watch *watch, struct scout_channel *channel)
{
    if (channel->was_refused)
        watch->engine->fetcher.cache->run->scouts.are_refused = true;
    if (!channel->has_ended)
        kill_scout(channel->pid);
    channel->pid = 0;
    channel->posted = channel->taken = 0;
    channel->is_confined = channel->has_ended = channel->was_refused = channel->is_dismissed =
        false;
    channel->serial = 0;
}

/* Returns a bit for each channel whose scout is to be ended. */
static uint64_t follow_all(struct scout_watch *watch, usec_t now)
{
    uint64_t ended = 0;
    watch->running = 0;
    watch->awaits_hints = false;
    LOCK_SCOPE(&watch->engine->pool.lock);
    for (size_t i = 0; i < SCOUT_CHANNELS && i <= watch->scouts->last_serial; i++) {
        uint32_t serial = watch->scouts->channels[i].serial;
        if (serial && !watch->readers[i].serial)
            begin_reading(watch, i, serial, now);
        if (watch->readers[i].serial && follow(watch, &watch->readers[i], now))
            watch->running++;
        else if (serial)
            ended |= UINT64_C(1) << i;
    }
    if (watch->running)
        pool_wake(&watch->engine->pool);
    return ended;
}

void scout_watch_tick(struct scout_watch *watch, usec_t now)
{
    struct run *run = watch->engine->fetcher.cache->run;
    uint32_t requests = run->scouts.requests + (run->config.lookahead == LOOKAHEAD_EAGER);
    if (requests != watch->requests && !run->scouts.are_refused) {
        if (!watch->scouts)
            make_segment(watch);
        watch->requests = requests;
        LOCK_SCOPE(&watch->engine->pool.lock);
        lookahead_want_samples(watch->lookahead);
    }
    if (!watch->scouts)
        return;

    watch->scouts->alive_at = time_now();
    uint64_t ended = follow_all(watch, now);
    if ((watch->running && now >= watch->next_look) ||
        run->scouts.looks_wanted != run->scouts.looks_made)
        look_at_memory(watch, now);
    for (size_t i = 0; i < SCOUT_CHANNELS; i++) {
        struct scout_channel *channel = &watch->scouts->channels[i];
        if (ended >> i & 1) {
            free_channel(watch, channel);
        } else if (watch->is_short && watch->readers[i].serial && channel->pid &&
                   !channel->has_ended) {
            kill_scout(channel->pid);
            channel->has_ended = true;
        }
    }
}

void scout_watch_stop(struct scout_watch *watch)
{
    watch->engine->fetcher.cache->run->scouts.are_refused = true;
    for (size_t i = 0; watch->scouts && i < SCOUT_CHANNELS && i <= watch->scouts->last_serial; i++)
        if (watch->scouts->channels[i].serial)
            kill_scout(watch->scouts->channels[i].pid);
}
