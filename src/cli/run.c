/* hither run: starts the helper and the job, and says afterwards how it went. */
#include "cli/cache_context.h"
#include "cli/commands.h"
#include "cli/frozen.h"
#include "cli/interrupt.h"
#include "cli/launch.h"
#include "cli/output.h"
#include "cli/reporting.h"
#include "job/job.h"
#include "prefetch/helper.h"
#include "settings/settings.h"
#include "shm/mappers.h"
#include "shm/marks.h"
#include "shm/output_notes.h"
#include "shm/processes.h"
#include "util/cleanup.h"
#include "util/text.h"
#include "view/message.h"
#include "view/summary.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct launch {
    const struct settings *settings;
    const struct output_flags *flags;
    char *const *command;
    struct cache_context cache_context;
    struct output *output; /* or NULL */
    char library[PATH_MAX];
    struct recording recording;
    struct reporting reporting;
};

/* The job writes through the descriptors that it inherits, though it never opens those files. */
static void mark_inherited_writers(const struct cache *cache)
{
    AUTO_CLOSEDIR DIR *fds = opendir("/proc/self/fd");
    for (const struct dirent *entry; fds && (entry = readdir(fds));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct attrs attrs;
        if (fcntl(fd, F_GETFD) == 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY &&
            attrs_of_fd(fd, &attrs) == 0 && S_ISREG(attrs.mode)) {
            mark_set(cache->shm, cache->run_id, attrs.id, MARK_WRITTEN);
            files_kill_written(cache->shm, attrs.id);
            frozen_note_writer(cache, fd, &attrs);
            mappers_alert(cache->shm, attrs.id);
        }
    }
}

static void print_summary(const struct launch *launch, usec_t elapsed, bool helper_died)
{
    const struct run *run = launch->cache_context.cache.run;
    struct summary summary = {
        .files = run->outcome.files,
        .fetched_bytes = run->outcome.fetched_bytes,
        .wanted_bytes = run->outcome.wanted_bytes,
        .elapsed = elapsed,
        .has_found_change = run->external.has_found_change,
        .unseen = run->programs.unseen,
        .unseen_name = run->programs.unseen_name,
        .cache = launch->cache_context.cache.dir,
        .cache_size = launch->cache_context.plan.limits.size,
        .hidden_limiter = launch->cache_context.hidden_limiter,
        .cache_in_memory = launch->cache_context.in_memory,
        .read_ahead = run->outcome.read_ahead,
        .cache_full = run->outcome.cache_full,
        .cache_slow = run->outcome.cache_slow,
        .cache_error = run->outcome.cache_error,
        .helper_died = helper_died,
        .uploads_output = launch->output,
    };
    stats_total(&run->stats, &summary.totals);
    char dir[SHORT_PATH_MAX];
    if (summary_blames_checks(&summary) && frozen_suggest(&launch->cache_context.cache, dir))
        summary.checked_dir = dir;
    summary_print(&summary);
}

static void announce_exec(void *context)
{
    const struct launch *launch = context;
    const struct cache *cache = &launch->cache_context.cache;
    if (launch->output)
        spool_note_job(&launch->output->spool);
    if (cache->run)
        process_execs(cache->shm, cache->run, getpid(), launch->command[0]);
}

/* A signal that comes after the job has ended must not end us before the output has gone. */
static void guard_output(void *context)
{
    if (((const struct launch *)context)->output)
        interrupt_catch();
}

static void announce_end(void *context, pid_t job, int status)
{
    const struct launch *launch = context;
    const struct cache *cache = &launch->cache_context.cache;
    if (launch->output && status == 0)
        spool_note_success(&launch->output->spool);
    if (launch->output)
        uploader_job_ended(&launch->output->uploader);
    if (cache->run)
        process_ended(cache->shm, cache->run, job, WIFSIGNALED(status));
}

static void stop_helping(struct launch *launch, pid_t helper, bool has_run)
{
    struct cache *cache = &launch->cache_context.cache;
    usec_t elapsed = shm_now(cache->shm) - cache->run->started;
    bool helper_lived = helper > 0 && helper_stop(cache, helper);
    processes_count_unreaped(cache->shm, cache->run);
    reporting_stop(&launch->reporting);
    if (has_run && !launch->settings->quiet)
        print_summary(launch, elapsed, !helper_lived);
}

/* The job's own failure counts for more than that of its output. */
static int supervise(struct launch *launch)
{
    bool has_cache = launch->cache_context.cache.run;
    struct job_hooks job_hooks = {has_cache ? helper_start(&launch->cache_context.plan) : 0,
                                  launch->output ? launch->output->uploader.pid : 0,
                                  announce_exec,
                                  guard_output,
                                  announce_end,
                                  launch};
    struct ending ending = launch_and_wait(launch->command, &job_hooks, &launch->recording);
    if (has_cache)
        stop_helping(launch, job_hooks.helper, !ending.error);
    bool has_arrived = !launch->output || output_finish(launch->output, &ending);
    if (launch->output)
        frozen_note_output(&launch->cache_context.cache, launch->flags->place);
    cache_context_close(&launch->cache_context);
    int code = launch_finish(&ending, launch->command, &launch->recording);
    if (!has_arrived && interrupt_signal() == SIGINT)
        interrupt_obey();
    return code || has_arrived ? code : EXIT_HITHER_FAILED;
}

static int supervise_with_output(struct launch *launch)
{
    struct output output;
    struct cache_context *cache_context =
        launch->cache_context.cache.run ? &launch->cache_context : NULL;
    int code = EXIT_HITHER_FAILED;
    if (output_begin(launch->settings, launch->flags, cache_context, &output)) {
        launch->output = output.is_direct ? NULL : &output;
        launch->command = output.command.items;
        code = supervise(launch);
        launch->output = NULL;
    }
    output_end(&output);
    return code;
}

/* A launcher starts its work on other nodes, where this cache is not. */
static void advise_on_launcher(const char *program)
{
    const char *name = basename(program);
    const struct launcher *launcher = launcher_named(name, strlen(name));
    if (launcher && launcher->kind == LAUNCHER_BATCH)
        say("this does not reach the batch job; use %s'hither run' in the script.",
            strcmp(name, "sbatch") == 0 ? "'hither submit', or " : "");
    else if (launcher)
        say("this speeds up nothing on other nodes; put hither inside: '%s ... hither run -- "
            "PROGRAM'.",
            name);
}

/* With no cache to be had, the job runs all the same. */
static int launch_job(struct launch *launch)
{
    const struct settings *settings = launch->settings;
    struct cache_context *cache_context = &launch->cache_context;
    int status = cache_context_open(settings, cache_context);
    if (status < 0 && status != -E2BIG && (!settings->cache || !cache_is_misnamed(status))) {
        cache_context_say_none(settings, status);
        cache_context_close(cache_context);
    } else if (status == 0 &&
               (status = cache_context_admit_jobs(cache_context, launch->library)) == 0) {
        cache_context->plan.command = launch->command;
        mark_inherited_writers(&cache_context->cache);
        if (reporting_start(&launch->reporting, settings, cache_context) < 0)
            return EXIT_HITHER_FAILED;
    } else {
        cache_context_refuse(settings, status);
        return EXIT_HITHER_FAILED;
    }
    output_mention_waiting(settings, status ? settings->cache : cache_context->cache.dir);
    if (launch->flags->place)
        return supervise_with_output(launch);
    if (!status || launch->recording.recorder)
        return supervise(launch);
    execvp(launch->command[0], launch->command);
    return cannot_start(launch->command[0], -errno);
}

static int command_run(struct settings *settings)
{
    char *const *command = settings->command;
    struct launch launch = {.settings = settings, .flags = settings->flags, .command = command};
    if (!cache_context_find_library(launch.library) ||
        (settings->record &&
         !recording_begin(MODE_SPED_UP, command, settings->record, &launch.recording)))
        return EXIT_HITHER_FAILED;
    if (!settings->quiet)
        advise_on_launcher(command[0]);
    int code = launch_job(&launch);
    reporting_stop(&launch.reporting);
    cache_context_close(&launch.cache_context);
    recording_end(&launch.recording);
    return code;
}

static const char *misuse(const struct settings *settings)
{
    return output_misuse(settings->flags);
}

/* The small exit codes are the job's. */
static int refusal(char *const *argv)
{
    (void)argv;
    return EXIT_HITHER_FAILED;
}

const struct usage usage_run = {
    .name = "run",
    .purpose = "run a program, serving its reads of shared storage from this node",
    .question = "Can this job read and write faster?",
    .answer = "run -- COMMAND",
    .page = "run.md",
    .main = command_run,
    .misuse = misuse,
    .refusal = refusal,
    DEFAULTS(struct output_flags, 0),
    .words = TAKES_COMMAND,
    .shared = WITH_CACHE | WITH(RECHECK) | WITH(FROZEN) | WITH(PATH) | WITH(SKIP) | WITH(RECORD) |
              WITH(DEBUG_LOG),
    .flags = (const struct setting[]){OUTPUT_OPTIONS(0), {0}},
    .examples = "hither run -- python train.py\n"
                "hither run --output /shared/out.zarr -- python convert.py {output}\n"
                "hither run --cache /scratch/$USER/hither --cache-size 500G -- python train.py\n"
                "hither run --frozen /shared/tiles --skip '*.log' -- ./job.sh",
    .synopsis = "hither run [OPTION...] [--] COMMAND [ARGUMENT...]",
    .description = "Runs COMMAND, and serves what it reads on shared storage from this node.",
    .notes = "An option from --cache on may also come from a variable such as\n"
             "HITHER_CACHE_SIZE, or from ~/.config/hither/config.ini.",
    .status = "The exit status is COMMAND's, or 128+N if signal N ended it. It is 125 if hither\n"
              "failed or output has not arrived, 126 if COMMAND cannot be run, and 127 if it\n"
              "was not found.",
};
