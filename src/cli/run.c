/* hither run: starts the helper and the job, and says afterwards how it went. */
#include "base/text.h"
#include "board/marks.h"
#include "board/processes.h"
#include "cache/place.h"
#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/settings.h"
#include "fetch/helper.h"
#include "fetch/recheck.h"
#include "job/job.h"
#include "job/library.h"
#include "node/memory.h"
#include "view/message.h"
#include "view/summary.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct launch {
    const struct settings *settings;
    char *const *command;
    struct cache cache;
    struct engine_plan plan;
    bool in_memory;
    char library[PATH_MAX];
    struct recording recording;
};

static int record_plainly(struct launch *launch)
{
    struct ending ending =
        launch_and_wait(launch->command, &(struct escort){0}, &launch->recording);
    return launch_finish(&ending, launch->command, &launch->recording);
}

/* With no cache to be had, the job runs all the same. */
static int run_plainly(struct launch *launch, int error)
{
    const char *folder = launch->settings->cache;
    if (folder)
        say("running without a cache, as %s cannot be used: %s.", show(folder).text,
            cache_error_text(error));
    else if (!launch->settings->quiet)
        say("running without a cache: %s%s; choose a folder with --cache.",
            error == -ENOENT ? "this node has no local folder to write to"
                             : "no local folder could be used: ",
            error == -ENOENT ? "" : cache_error_text(error));
    if (launch->recording.recorder)
        return record_plainly(launch);
    execvp(launch->command[0], launch->command);
    return cannot_start(launch->command[0], -errno);
}

static void set_recheck(struct run *run, uint64_t recheck)
{
    run->frozen = recheck == RECHECK_NEVER;
    run->recheck_by_age = recheck == SETTING_UNSET;
    run->recheck = run->recheck_by_age ? RECHECK_BASE : recheck;
}

/* The job writes through the descriptors that it inherits, though it never opens those files. */
static void mark_inherited_writers(const struct cache *cache)
{
    DIR *fds = opendir("/proc/self/fd");
    for (const struct dirent *entry; fds && (entry = readdir(fds));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct attrs attrs;
        if (fcntl(fd, F_GETFD) == 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY &&
            attrs_of_fd(fd, &attrs) == 0 && S_ISREG(attrs.mode)) {
            mark_set(cache->board, cache->ticket, attrs.id, MARK_WRITTEN);
            files_kill_written(cache->board, attrs.id);
        }
    }
    if (fds)
        closedir(fds);
}

static int prepare(struct launch *launch)
{
    const struct settings *settings = launch->settings;
    struct cache *cache = &launch->cache;
    struct engine_plan *plan = &launch->plan;
    launch->in_memory = place_in_memory(cache, plan->mounts);
    plan->limits = place_default_limits(cache, launch->in_memory, plan->memory);
    if (settings->cache_size != SETTING_UNSET)
        plan->limits.size = settings->cache_size;
    if (settings->cache_reserve != SETTING_UNSET)
        plan->limits.reserve = settings->cache_reserve;
    plan->limits_given = settings->cache_size != SETTING_UNSET;
    const struct mount *mount = mounts_find(plan->mounts, cache->folder);
    plan->doubt_disk = settings->cache ? mount && mount->kind == MOUNT_REMOTE : !launch->in_memory;

    set_recheck(cache->run, settings->recheck);
    cache->run->serving = cache->board->files.used > 1;
    mark_inherited_writers(cache);
    int status = scope_publish(cache->run, plan->mounts, plan->rules);
    if (status < 0)
        return status;
    char address[64];
    snprintf(address, sizeof address, "%x.%" PRIx64 ".%" PRIx32, (unsigned)cache->segment,
             cache->board->token, cache->ticket);
    return setenv(BOARD_VARIABLE, address, 1) < 0 ? -errno : library_preload(launch->library);
}

static void report(const struct launch *launch, uint64_t elapsed, bool helper_died)
{
    const struct run *run = launch->cache.run;
    struct summary summary = {
        .files = run->outcome.files,
        .fetched_bytes = run->outcome.fetched_bytes,
        .wanted_bytes = run->outcome.wanted_bytes,
        .elapsed = elapsed,
        .unseen = run->unseen,
        .unseen_name = run->unseen_name,
        .cache = launch->cache.folder,
        .cache_size = launch->plan.limits.size,
        .cache_in_memory = launch->in_memory,
        .read_ahead = run->outcome.read_ahead,
        .cache_full = run->outcome.cache_full,
        .cache_slow = run->outcome.cache_slow,
        .cache_error = run->outcome.cache_error,
        .helper_died = helper_died,
    };
    for (const struct tally *tally = run->tallies; tally < run->tallies + RUN_TALLIES; tally++) {
        summary.opens += tally->opens;
        summary.cached_bytes += tally->cached_bytes;
        summary.remote_bytes += tally->remote_bytes;
        summary.cached_map_bytes += tally->cached_map_bytes;
        summary.remote_map_bytes += tally->remote_map_bytes;
        summary.waited += tally->waited;
    }
    summary_print(&summary);
}

static void announce_exec(void *context)
{
    const struct launch *launch = context;
    process_execs(launch->cache.board, launch->cache.ticket, getpid(), launch->command[0]);
}

static void announce_end(void *context, pid_t job, int status)
{
    const struct launch *launch = context;
    process_ended(launch->cache.board, launch->cache.run, job, WIFSIGNALED(status));
}

static int supervise(struct launch *launch)
{
    struct cache *cache = &launch->cache;
    pid_t helper = helper_start(&launch->plan);
    struct escort escort = {helper, announce_exec, announce_end, launch};
    struct ending ending = launch_and_wait(launch->command, &escort, &launch->recording);
    uint64_t elapsed = board_now(cache->board) - cache->run->started;
    bool helper_lived = helper > 0 && helper_stop(cache, helper);
    processes_settle(cache->board, cache->run);
    if (!ending.error && !launch->settings->quiet)
        report(launch, elapsed, !helper_lived);
    cache_close(cache);
    return launch_finish(&ending, launch->command, &launch->recording);
}

static int launch_job(struct launch *launch)
{
    const char *folder = launch->settings->cache;
    uint32_t capacity = place_board_capacity(launch->plan.memory);
    int status = folder ? cache_open(folder, capacity, &launch->cache)
                        : place_open_default(launch->plan.mounts, capacity, &launch->cache);
    if (status < 0 && (!folder || !cache_is_misnamed(status)))
        return run_plainly(launch, status);
    if (status < 0) {
        say("cannot use %s as the cache: %s; give --cache a folder of your own.", show(folder).text,
            cache_error_text(status));
        return EXIT_HITHER_FAILED;
    }
    status = prepare(launch);
    if (status == 0)
        return supervise(launch);
    say("cannot start: %s", status == -E2BIG
                                ? "the --path folders are too many; name one above them"
                                : strerror(-status));
    cache_close(&launch->cache);
    return EXIT_HITHER_FAILED;
}

static int run(const struct settings *settings, char *const *command)
{
    struct launch launch = {.settings = settings, .command = command};
    launch.plan = (struct engine_plan){
        .cache = &launch.cache,
        .memory = memory_limit(),
        .rules = {settings->paths.items, settings->paths.count, settings->skips.items,
                  settings->skips.count},
        .state = settings->state,
        .command = command,
    };
    int status = library_find(RUN_LIBRARY, launch.library);
    if (status < 0) {
        say("cannot use hither's library, %s: %s; keep bin/ and lib/ side by side.",
            show(launch.library).text, strerror(-status));
        return EXIT_HITHER_FAILED;
    }
    status = mounts_read(NULL, &launch.plan.mounts);
    if (status < 0) {
        say("cannot read /proc/self/mountinfo: %s", strerror(-status));
        return EXIT_HITHER_FAILED;
    }
    bool ready = !settings->record ||
                 recording_begin(MODE_SPED_UP, command, settings->record, &launch.recording);
    int code = ready ? launch_job(&launch) : EXIT_HITHER_FAILED;
    recording_end(&launch.recording);
    mounts_free(launch.plan.mounts);
    return code;
}

static int command_run(int argc, char **argv)
{
    struct settings settings;
    library_leave_outer_run();
    enum settings_outcome outcome = settings_read(&usage_run, argc, argv, NULL, &settings);
    if (outcome != SETTINGS_READY)
        return outcome == SETTINGS_HELPED ? EXIT_SUCCESS : EXIT_HITHER_FAILED;
    int code = run(&settings, settings.command);
    settings_free(&settings);
    return code;
}

const struct usage usage_run = {
    .name = "run",
    .purpose = "run a program, serving its reads of shared storage from this node",
    .main = command_run,
    .words = TAKES_COMMAND,
    .shared = WITH(CACHE) | WITH(CACHE_SIZE) | WITH(CACHE_RESERVE) | WITH(RECHECK) | WITH(PATH) |
              WITH(SKIP) | WITH(STATE) | WITH(RECORD) | WITH(QUIET),
    .examples = "hither run -- python train.py\n"
                "hither run --cache /nvme/me --cache-size 500G -- ./refine particles.star\n"
                "hither run --recheck never --skip '*.log' -- ./pipeline.sh",
    .synopsis = "hither run [OPTION...] [--] COMMAND [ARGUMENT...]",
    .description = "Runs COMMAND, and serves what it reads on shared storage from this node.",
    .notes = "A SIZE is like 500G, 1.5TB or 200GiB, and a TIME like 90s, 10m or 1:30:00.\n"
             "An option that is not given comes from a variable such as HITHER_CACHE_SIZE,\n"
             "else from ~/.config/hither/config.ini, else from /etc/hither/config.ini.\n"
             "\n"
             "The exit status is COMMAND's, or 128+N if signal N ended it. It is 125 if hither\n"
             "failed, 126 if COMMAND cannot be run, and 127 if it was not found.",
};
