/* The supervisor of the ranks that one launcher has started on this node. */
#include "cache/manifest.h"
#include "cli/commands.h"
#include "cli/following.h"
#include "cli/output.h"
#include "cli/rank.h"
#include "cli/reporting.h"
#include "cli/summarize.h"
#include "cli/write_back.h"
#include "fetch/frozen_versions.h"
#include "follow/notes.h"
#include "follow/plan.h"
#include "follow/uploads.h"
#include "prefetch/helper.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "util/json.h"
#include "util/text.h"
#include "view/message.h"
#include "view/summary_ranks.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

struct supervisor {
    struct settings settings;
    struct cache_context node;
    struct reporting reporting;
    struct writing_back writing;
    struct upload_note upload_note;
    pid_t helper;
    int messages; /* what is written to the standard error can be read here */
};

/* A launcher waits until nobody holds a rank's output open, and signals all that a rank has
 * started. Returns the descriptor for the messages. */
static int leave_rank(int listener)
{
    int ends[2];
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    (void)signal(SIGCHLD, SIG_DFL);
    (void)prctl(PR_SET_NAME, "hither-node");
    int nothing = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    close_from(STDERR_FILENO + 1, &listener, 1);
    if (pipe2(ends, O_NONBLOCK) < 0)
        return -1;
    dup2(ends[1], STDERR_FILENO);
    close(ends[1]);
    return ends[0];
}

/* The head's flags and variables count as they did there, and the config files are this node's. */
static int read_settings(const json_t *plan, struct settings *out)
{
    static struct string_list words, variables; /* the settings and the environment keep these */
    struct error error;
    AUTO_FREE char *dir = plan_get(plan, PLAN_DIR);
    if (dir)
        (void)!chdir(dir);
    if (!string_list_add(&words, usage_env.name) ||
        !json_words_value(json_object_get(plan, PLAN_OPTIONS), &words) ||
        !json_words_value(json_object_get(plan, PLAN_VARIABLES), &variables))
        return -ENOMEM;
    for (size_t i = 0; i < variables.count; i++)
        putenv(variables.items[i]);
    *out = (struct settings){&usage_env, .frozen_unchecked = say_not_frozen};
    int code = settings_read(out, (int)words.count, words.items, &error);
    if (code)
        say("running without a cache: %s.", show(error.text).text);
    return code;
}

/* Appends from several nodes to one file would get lost on NFS. */
static void use_own_debug_log(const json_t *plan, struct settings *settings)
{
    char node[NODE_NAME_SIZE];
    char *path = NULL;
    AUTO_FREE char *head = plan_get(plan, PLAN_NODE);
    node_own_name(node);
    if (!settings->debug_log || (head && strcmp(head, node) == 0) ||
        asprintf(&path, "%s.%s", settings->debug_log, node) < 0)
        return;
    free(settings->debug_log);
    settings->debug_log = path;
}

/* Returns the run's address, which is all zeros if there is none. */
static struct run_address start_run(struct supervisor *self, const struct supervision *supervision)
{
    const struct settings *settings = &self->settings;
    struct cache_context *node = &self->node;
    if (read_settings(supervision->plan, &self->settings) != 0)
        return (struct run_address){0};
    int error = cache_context_open(settings, node);
    if (error) {
        cache_context_say_none(settings, error);
        cache_context_close(node);
        return (struct run_address){0};
    }
    node->plan.command = supervision->command;
    use_own_debug_log(supervision->plan, &self->settings);
    (void)reporting_start(&self->reporting, settings, node);
    output_mention_waiting(settings, node->cache.dir);
    write_back_begin(settings, supervision->command, node, &self->writing);
    self->writing.is_part = true;
    AUTO_FREE char *uploads = plan_get(supervision->plan, PLAN_UPLOADS);
    if (uploads && self->writing.shared)
        upload_note_make(&self->upload_note, uploads);
    self->helper = helper_start(&node->plan);
    return (struct run_address){node->cache.segment, node->cache.shm->token, node->cache.run_id};
}

static void bind_threads(pid_t pid, const cpu_set_t *cpus)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    AUTO_CLOSEDIR DIR *threads = pid > 0 ? opendir(path) : NULL;
    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        if (!is_dot_or_dots(entry->d_name))
            (void)sched_setaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof *cpus, cpus);
}

/* The workers start out bound to the CPUs of the first rank, which may be a single one. */
static void spread_workers(const cpu_set_t *cpus, void *context)
{
    const struct supervisor *self = context;
    bind_threads(self->helper, cpus);
    bind_threads(self->writing.uploader.pid, cpus);
}

/* The launcher may end now, and the job's script go on. */
static void lose_rank(void *context)
{
    const struct supervisor *self = context;
    if (self->writing.shared)
        self->writing.shared->is_unattended = true;
}

/* Returns whether all that was written back has arrived. The run `began` then. */
static bool finish_run(struct supervisor *self, const struct ending *ending, usec_t began,
                       struct node_summary *out)
{
    struct run *run = self->node.cache.run;
    upload_note_keep_fresh(&self->upload_note);
    bool has_arrived = write_back_finish(&self->writing, ending, began);
    has_arrived &= following_await_uploads(run, ending);
    out->written = self->writing.arrived;
    stop_and_summarize(&self->node, self->helper, &out->summary);
    frozen_versions_publish(run, self->settings.state);
    reporting_stop(&self->reporting);
    if (!self->settings.quiet)
        summary_say_cache_trouble(&out->summary);
    cache_context_close(&self->node);
    return has_arrived;
}

static bool report_to_head(const struct supervision *supervision, json_t *ranks,
                           struct node_summary *node)
{
    AUTO_FREE char *dir = plan_get(supervision->plan, PLAN_SUMMARIES);
    json_auto_t *entry =
        roll_entry_of_ranks(supervision->launch, supervision->rank, json_incref(ranks));
    node_summary_seal(node);
    return dir && notes_leave(dir, entry, node, sizeof *node, (char[PATH_MAX]){0}) == 0;
}

/* Files that wait on this node are too important to be left to a note. */
void supervise_ranks(int listener, void *supervision)
{
    static struct supervisor self;
    static struct node_summary node;
    static struct farewell farewell;
    self.messages = leave_rank(listener);
    usec_t began = time_now();
    struct link_server server = {listener, start_run(&self, supervision), spread_workers, lose_rank,
                                 .context = &self};
    link_serve(&server);

    const struct ending ending = {.term_at = server.terminated_at};
    node.summary.is_partial = true; /* unless there is a run */
    farewell.has_arrived = !self.node.cache.run || finish_run(&self, &ending, began, &node);
    char *messages = farewell.has_arrived ? node.messages : farewell.messages;
    (void)!read(self.messages, messages, PIPE_BUF - 1);
    if (!report_to_head(supervision, server.ranks, &node) && farewell.has_arrived)
        memcpy(farewell.messages, node.messages, PIPE_BUF);
    upload_note_end(&self.upload_note, farewell.has_arrived);
    link_close(&server, &farewell);
}
