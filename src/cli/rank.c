/* The parent of one rank. It stands in for the rank towards the launcher, so that the launcher does
 * not end what is left on the node before the rank's files have arrived and its notes are saved.
 * Whatever goes wrong here, the rank runs. */
#include "cli/rank.h"

#include "cache/manifest.h"
#include "cli/cache_context.h"
#include "cli/launch.h"
#include "follow/launch.h"
#include "follow/notes.h"
#include "job/child.h"
#include "job/job.h"
#include "job/library.h"
#include "shm/external.h"
#include "shm/processes.h"
#include "shm/runs.h"
#include "sys/segment.h"
#include "util/text.h"
#include "util/timeout.h"
#include "view/message.h"
#include "view/summary_ranks.h"
#include "why/record_file.h"
#include "writeback/relay.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The time that the supervisor has to finish if it uploads nothing, and that a record has to be
 * saved. */
enum { LEAVE_TIMEOUT = 20 * SECOND, SAVE_TIMEOUT = 10 * SECOND };

struct parent {
    pid_t pid;
    struct rank rank;
    char *launch, node[NODE_NAME_SIZE];
    const char *path;
    int link;           /* to the supervisor, or negative */
    struct cache cache; /* only its shared index and its run, if the rank is served */
    struct write_back *write_back;
    struct relay relay;
    struct recording recording;
};

static int leave_note(const struct parent *parent, const char *dir, const void *body, size_t size,
                      char path[static PATH_MAX])
{
    json_auto_t *entry = roll_entry_of_ranks(parent->launch, &parent->rank,
                                             json_pack("[I]", (json_int_t)parent->rank.number));
    return notes_leave(dir, entry, body, size, path);
}

/* A rank that is a `hither run` has a cache and a summary of its own. */
static bool leaves_it_to_own_run(const struct parent *parent, const json_t *plan,
                                 char *const *arguments)
{
    static struct node_summary nothing = {.summary.is_partial = true};
    if (strcmp(basename(parent->path), "hither") != 0 || !arguments[1] ||
        strcmp(arguments[1], "run") != 0)
        return false;
    AUTO_FREE char *dir = plan_get(plan, PLAN_SUMMARIES);
    node_summary_seal(&nothing);
    if (dir)
        (void)leave_note(parent, dir, &nothing, sizeof nothing, (char[PATH_MAX]){0});
    return true;
}

/* That a rank starts is news from outside to a run that is under way. */
static void join_run(struct parent *parent, const struct run_address *address)
{
    char library[PATH_MAX];
    struct cache *cache = &parent->cache;
    *cache = (struct cache){.segment = address->segment, .run_id = address->run_id};
    if (address->run_id && cache_context_find_library(library) == 0)
        cache->shm = shm_attach(address->segment, address->token, UINT64_MAX);
    cache->run = cache->shm ? run_by_id(cache->shm, cache->run_id) : NULL;
    if (!cache->run)
        return;
    (void)admit_jobs(cache, library);
    cache->run->ranks.expected = parent->rank.count_here;
    cache->run->ranks.joined++;
    mark_inherited_writers(cache);
    run_note_external_input(cache->shm, cache->run);
    if (cache->run->config.write_back)
        parent->write_back = segment_attach(cache->run->config.write_back - 1, WRITE_BACK_MAGIC,
                                            address->token, sizeof *parent->write_back);
    if (parent->write_back)
        parent->relay = relay_start(parent->write_back, true);
}

static void have_served(struct parent *parent, const json_t *plan, char *const *arguments)
{
    struct run_address address;
    struct supervision supervision = {plan, parent->launch, &parent->rank, arguments};
    parent->link =
        link_join(parent->launch, &parent->rank, supervise_ranks, &supervision, &address);
    if (parent->link >= 0)
        join_run(parent, &address);
    else if (parent->rank.is_first_here)
        say("on %s: running without a cache, as hither cannot start there: %s.",
            show(parent->node).text, strerror(-parent->link));
}

static void have_recorded(struct parent *parent, const json_t *plan, char *const *arguments)
{
    char file[PATH_MAX];
    AUTO_FREE char *dir = plan_get(plan, PLAN_RECORDS);
    if (!dir || leave_note(parent, dir, NULL, 0, file) < 0 ||
        recording_begin(MODE_WATCHED, arguments, file, &parent->recording) < 0)
        return;
    if (json_is_true(json_object_get(plan, PLAN_METER)))
        recording_add_meter(&parent->recording);
}

/* What the launcher has said of its own child is now to hold for this process. */
static void take_parents_place(const struct parent *parent)
{
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    die_with_parent(parent->pid);
    const char *task = getenv("SLURM_TASK_PID");
    if (task && strtol(task, NULL, 10) == parent->pid)
        (void)setenv("SLURM_TASK_PID", pid, 1);
    (void)(getpgrp() == parent->pid ? setenv(LEADER_VARIABLE, pid, 1) : unsetenv(LEADER_VARIABLE));
}

static void announce_exec(void *context)
{
    const struct parent *parent = context;
    take_parents_place(parent);
    relay_connect(&parent->relay);
    if (parent->cache.run)
        process_execs(parent->cache.shm, parent->cache.run, getpid(), parent->path);
}

static void announce_end(void *context, pid_t job, int status)
{
    const struct parent *parent = context;
    if (parent->cache.run)
        process_ended(parent->cache.shm, parent->cache.run, job, WIFSIGNALED(status));
}

/* Returns whether all that the rank has written back has arrived. The last rank on a node waits for
 * the files of all, and so for those of ranks that were killed. */
static bool leave_run(struct parent *parent, const struct ending *ending)
{
    static struct farewell farewell;
    struct write_back *shared = parent->write_back;
    if (parent->link < 0)
        return true;
    int error =
        link_leave(parent->link, ending->term_at, shared ? FOREVER : LEAVE_TIMEOUT, &farewell);
    if (!error)
        say_for_node(parent->node, farewell.messages);
    relay_finish(&parent->relay);
    if (error && shared && shared->pending)
        say("on %s: what the rank wrote has not all arrived; see 'hither recover --list' there.",
            show(parent->node).text);
    return !shared || (error ? !shared->pending : farewell.has_arrived && !shared->has_diverted);
}

static void save_record(void *data)
{
    const struct recording *recording = *(const struct recording **)data;
    (void)record_save(recording->record, recording->file);
}

int rank_main(const char *path, char *const *arguments)
{
    static struct parent parent;
    json_auto_t *plan = plan_read();
    parent = (struct parent){getpid(), rank_of_self(), plan_get(plan, PLAN_LAUNCH), .path = path,
                             .link = -1};
    (void)prctl(PR_SET_NAME, RANK_PARENT_NAME);
    node_own_name(parent.node);
    launch_undo(plan);
    (void)plan_write(plan, FOLLOW_LAUNCHERS);
    if (parent.launch && json_object_get(plan, PLAN_OPTIONS) &&
        !leaves_it_to_own_run(&parent, plan, arguments))
        have_served(&parent, plan, arguments);
    if (parent.launch)
        have_recorded(&parent, plan, arguments);

    const struct job_hooks hooks = {{parent.relay.pid}, announce_exec, NULL,
                                    announce_end,       &parent,       path};
    struct ending ending = launch_and_wait(arguments, &hooks, &parent.recording);
    if (ending.error) {
        execv(path, arguments);
        return cannot_start(path, -errno);
    }
    const struct recording *recording = &parent.recording;
    if (recording->record)
        (void)call_within(save_record, (void *)&recording, sizeof(void *), SAVE_TIMEOUT);
    bool has_arrived = leave_run(&parent, &ending);
    return ending.status || has_arrived ? job_end_as(ending.status) : EXIT_HITHER_FAILED;
}
