/* hither run: starts the helper and the job, and says afterwards how it went. */
#include "cli/cache_context.h"
#include "cli/commands.h"
#include "cli/following.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/reporting.h"
#include "cli/summarize.h"
#include "cli/write_back.h"
#include "cluster/cluster.h"
#include "fetch/frozen_versions.h"
#include "follow/plan.h"
#include "job/job.h"
#include "node/kernel.h"
#include "prefetch/helper.h"
#include "shm/frozen.h"
#include "shm/processes.h"
#include "util/cleanup.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

struct launch {
    const struct settings *settings;
    const struct output_flags *flags;
    char *const *command;
    struct cache_context node;
    struct output *output; /* or NULL */
    struct writing_back writing;
    char library[PATH_MAX];
    struct recording recording;
    struct reporting reporting;
    struct following following;
};

/* Drops the frozen records below `place`, which is absolute and need not exist yet. Its files are
 * not known one by one, so it counts as a directory. */
static void unfreeze_output(const struct cache *cache, const char *place)
{
    char start[PATH_MAX], real[PATH_MAX], path[2 * PATH_MAX];
    if (!cache->run || !cache->run->frozen.count)
        return;
    snprintf(start, sizeof start, "%s", place);
    for (char *slash; !realpath(*start ? start : "/", real) && (slash = strrchr(start, '/'));)
        *slash = '\0';
    snprintf(path, sizeof path, "%s%s", real, place + strlen(start));
    struct frozen_change change =
        frozen_change_of(cache->run, path, &(struct attrs){.mode = S_IFDIR});
    frozen_forget(cache->shm, cache->run, &change);
}

static void announce_exec(void *context)
{
    const struct launch *launch = context;
    const struct cache *cache = &launch->node.cache;
    if (launch->output)
        spool_note_job(&launch->output->spool);
    if (launch->writing.shared)
        spool_note_job(&launch->writing.spool);
    relay_connect(&launch->writing.relay);
    if (!cache->run)
        return;
    process_execs(cache->shm, cache->run, getpid(), launch->command[0]);
    struct task_stat stat;
    if (kernel_task_stat(getpid(), 0, &stat) == 0) {
        cache->run->stats.job_birth = stat.birth;
        cache->run->stats.job = getpid();
    }
}

/* A signal that comes after the job has ended must not end us before the output has gone. */
static void guard_output(void *context)
{
    const struct launch *launch = context;
    if (launch->output || launch->writing.shared)
        interrupt_catch();
}

static void announce_end(void *context, pid_t job, int status)
{
    struct launch *launch = context;
    const struct cache *cache = &launch->node.cache;
    if (launch->writing.shared)
        uploader_job_ended(&launch->writing.uploader);
    if (launch->output && status == 0)
        spool_note_success(&launch->output->spool);
    if (launch->output)
        uploader_job_ended(&launch->output->uploader);
    if (cache->run)
        process_ended(cache->shm, cache->run, job, WIFSIGNALED(status));
}

/* A launcher that the command is has been spoken of before the job. */
static void stop_helping(struct launch *launch, pid_t helper, const struct ranks_summary *ranks,
                         bool has_run)
{
    static struct summary summary;
    uint32_t unfollowed = launch->node.cache.run->programs.unfollowed;
    stop_and_summarize(&launch->node, helper, &summary);
    reporting_stop(&launch->reporting);
    if (!has_run || launch->settings->quiet)
        return;
    summary.has_output = launch->flags->place || launch->writing.shared;
    summary.was_submitted = getenv(SUBMITTED_VARIABLE);
    ranks_summary_print(ranks, &summary);
    if (unfollowed && &launchers[unfollowed - 1] != launcher_at(*launch->command))
        say_unfollowed(&launchers[unfollowed - 1]);
}

/* The local directory of --output is on this node alone. So that job's launchers stay in the run,
 * which sees to it that they do not leave the node. */
static void follow_launchers(struct launch *launch)
{
    const struct settings *settings = launch->settings;
    if (launch->output && !launch->output->spool.config.is_shared) {
        plan_drop();
        return;
    }
    following_serve(settings->quiet ? NULL : &launch->following, settings);
    if (launch->recording.recorder)
        following_record(&launch->following, settings, false);
}

/* The job's own failure counts for more than that of its output. */
static int supervise(struct launch *launch)
{
    static struct ranks_summary ranks;
    bool has_cache = launch->node.cache.run;
    struct writing_back *writing = &launch->writing;
    write_back_begin(launch->settings, launch->command, has_cache ? &launch->node : NULL, writing);
    if (writing->shared)
        writing->relay = relay_start(writing->shared, false);
    pid_t helper = has_cache ? helper_start(&launch->node.plan) : 0;
    struct job_hooks hooks = {{helper, launch->output ? launch->output->uploader.pid : 0,
                               writing->uploader.pid, writing->relay.pid},
                              announce_exec,
                              guard_output,
                              announce_end,
                              .context = launch};
    if (has_cache)
        follow_launchers(launch);
    usec_t began = time_now();
    struct ending ending = launch_and_wait(launch->command, &hooks, &launch->recording);
    struct run *run = launch->node.cache.run;
    bool has_arrived = !run || following_await_uploads(run, &ending);
    if (run)
        following_read_summaries(&launch->following, run, &ranks);
    ranks.has_failed = ending.status;
    writing->of_ranks = ranks.written;
    writing->is_part = !has_arrived || ranks.attendance.incomplete;
    has_arrived &= write_back_finish(writing, &ending, began);
    if (has_cache)
        stop_helping(launch, helper, &ranks, !ending.error);
    has_arrived &= !launch->output || output_finish(launch->output, &ending);
    if (launch->output)
        unfreeze_output(&launch->node.cache, launch->flags->place);
    if (run && run->programs.launches)
        frozen_versions_publish(run, launch->settings->state);
    cache_context_close(&launch->node);
    following_read_records(&launch->following, *launch->command, launch->recording.record);
    following_end(&launch->following);
    int code = launch_finish(&ending, launch->command, &launch->recording);
    if (!has_arrived && interrupt_signal() == SIGINT)
        interrupt_obey();
    return code || has_arrived ? code : EXIT_HITHER_FAILED;
}

static int supervise_with_output(struct launch *launch)
{
    AUTO(output_end) struct output output = {.spool.fd = -1};
    struct cache_context *node = launch->node.cache.run ? &launch->node : NULL;
    if (output_begin(launch->settings, launch->flags, node, &output) < 0)
        return EXIT_HITHER_FAILED;
    launch->output = output.is_direct ? NULL : &output;
    launch->command = output.command.items;
    int code = supervise(launch);
    launch->output = NULL;
    return code;
}

/* With no cache to be had, the job runs all the same. */
static int launch_job(struct launch *launch)
{
    const struct settings *settings = launch->settings;
    struct cache_context *node = &launch->node;
    int status = cache_context_open(settings, node);
    if (status < 0 && !cache_context_is_mistake(settings, status)) {
        cache_context_say_none(settings, status);
        cache_context_close(node);
    } else if (status == 0 && (status = admit_jobs(&node->cache, launch->library)) == 0) {
        node->plan.command = launch->command;
        mark_inherited_writers(&node->cache);
        if (reporting_start(&launch->reporting, settings, node) < 0)
            return EXIT_HITHER_FAILED;
    } else {
        cache_context_refuse(settings, status);
        return EXIT_HITHER_FAILED;
    }
    output_mention_waiting(settings, status ? settings->cache : node->cache.dir);
    if (launch->flags->place)
        return supervise_with_output(launch);
    if (!status || launch->recording.recorder || settings->write_back.count)
        return supervise(launch);
    execvp(launch->command[0], launch->command);
    return cannot_start(launch->command[0], -errno);
}

static int command_run(struct settings *settings)
{
    char *const *command = settings->command;
    struct launch launch = {.settings = settings, .flags = settings->flags, .command = command};
    if (cache_context_find_library(launch.library) < 0 ||
        (settings->record &&
         recording_begin(MODE_SPED_UP, command, settings->record, &launch.recording) < 0))
        return EXIT_HITHER_FAILED;
    recording_add_settings(&launch.recording, settings);
    const struct launcher *launcher = launcher_at(command[0]);
    if (!settings->quiet && launcher && !launcher->starts)
        say_unfollowed(launcher);
    int code = launch_job(&launch);
    reporting_stop(&launch.reporting);
    cache_context_close(&launch.node);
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
    .shared = WITH_CACHE | WITH(RECHECK) | WITH(LOOKAHEAD) | WITH(FROZEN) | WITH(PATH) |
              WITH(SKIP) | WITH(WRITE_BACK) | WITH(RECORD) | WITH(DEBUG_LOG),
    .flags = (const struct setting[]){OUTPUT_OPTIONS(0), {0}},
    .examples = "hither run -- python train.py\n"
                "hither run --write-back /shared/results -- ./job.sh\n"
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
