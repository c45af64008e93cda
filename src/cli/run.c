/* hither run: starts the helper and the job, and says afterwards how it went. */
#include "cli/cache_context.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/reporting.h"
#include "cli/write_back.h"
#include "job/job.h"
#include "node/kernel.h"
#include "prefetch/helper.h"
#include "shm/frozen.h"
#include "shm/mappers.h"
#include "shm/marks.h"
#include "shm/output_notes.h"
#include "shm/processes.h"
#include "sys/path.h"
#include "util/cleanup.h"
#include "view/message.h"
#include "view/summary.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DRAWN = 64 }; /* the size of the sample in draw_checked */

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
};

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

/* The same for the file that `fd` is on. */
static void unfreeze_written(const struct cache *cache, int fd, const struct attrs *attrs)
{
    char path[PATH_MAX] = "";
    (void)kernel_link(path, sizeof path, "%s", fd_link(fd).text);
    struct frozen_change change = frozen_change_of(cache->run, *path ? path : NULL, attrs);
    frozen_forget(cache->shm, cache->run, &change);
}

/* The job writes through the descriptors that it inherits, though it never opens those files. */
static void mark_inherited_writers(const struct cache *cache)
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

static void print_summary(const struct launch *launch, usec_t elapsed, bool helper_died)
{
    const struct run *run = launch->node.cache.run;
    struct summary summary = {
        .files = run->outcome.files,
        .has_dropped_events = run->events.has_dropped,
        .fetched_bytes = run->outcome.fetched_bytes,
        .wanted_bytes = run->outcome.wanted_bytes,
        .origin_reads = run->outcome.origin_reads,
        .foreseen_reads = run->outcome.foreseen_reads,
        .elapsed = elapsed,
        .has_found_change = run->external.has_found_change,
        .unseen = run->programs.unseen,
        .unseen_name = run->programs.unseen_name,
        .cache = launch->node.cache.dir,
        .cache_size = launch->node.plan.limits.size,
        .hidden_limiter = launch->node.hidden_limiter,
        .cache_in_memory = launch->node.space.in_memory,
        .read_ahead = run->outcome.read_ahead,
        .cache_full = run->outcome.cache_full,
        .cache_slow = run->outcome.cache_slow,
        .cache_error = run->outcome.cache_error,
        .helper_died = helper_died,
        .has_output = launch->flags->place || launch->writing.shared,
    };
    stats_total(&run->stats, &summary.totals);
    char dir[SHORT_PATH_MAX];
    summary.costliest_is_frozen = frozen_respell(run, summary.totals.reasons[0].path, dir);
    if (summary_blames_checks(&summary) && find_dir_to_freeze(&launch->node.cache, dir))
        summary.checked_dir = dir;
    summary_print(&summary);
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

static void stop_helping(struct launch *launch, pid_t helper, bool has_run)
{
    struct cache *cache = &launch->node.cache;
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
    bool has_cache = launch->node.cache.run;
    struct writing_back *writing = &launch->writing;
    write_back_begin(launch->settings, launch->command, has_cache ? &launch->node : NULL, writing);
    if (writing->shared)
        writing->relay = relay_start(writing->shared);
    pid_t helper = has_cache ? helper_start(&launch->node.plan) : 0;
    struct job_hooks hooks = {{helper, launch->output ? launch->output->uploader.pid : 0,
                               writing->uploader.pid, writing->relay.pid},
                              announce_exec,
                              guard_output,
                              announce_end,
                              launch};
    usec_t began = time_now();
    struct ending ending = launch_and_wait(launch->command, &hooks, &launch->recording);
    bool has_arrived = write_back_finish(writing, &ending, began);
    if (has_cache)
        stop_helping(launch, helper, !ending.error);
    has_arrived &= !launch->output || output_finish(launch->output, &ending);
    if (launch->output)
        unfreeze_output(&launch->node.cache, launch->flags->place);
    cache_context_close(&launch->node);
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
    struct cache_context *node = &launch->node;
    int status = cache_context_open(settings, node);
    if (status < 0 && !cache_context_is_mistake(settings, status)) {
        cache_context_say_none(settings, status);
        cache_context_close(node);
    } else if (status == 0 && (status = cache_context_admit_jobs(node, launch->library)) == 0) {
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
    if (!settings->quiet)
        advise_on_launcher(command[0]);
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
