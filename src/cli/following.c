#include "cli/following.h"

#include "cache/manifest.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cluster/coprocess.h"
#include "follow/notes.h"
#include "follow/plan.h"
#include "util/json.h"
#include "util/text.h"
#include "view/message.h"
#include "why/report.h"

#include <unistd.h>

/* A meter behind libhither.so would not measure the same as that of an outer `hither why`. */
void following_serve(struct following *following, const struct settings *settings)
{
    json_auto_t *plan = plan_read();
    char node[NODE_NAME_SIZE];
    AUTO_FREE char *dir = getcwd(NULL, 0);
    AUTO_ARGS struct args options = {0};
    if (settings->state)
        args_addf(&options, "--state=%s", settings->state);
    settings_pass_on(settings, &usage_env, " state ", &options);
    if (following)
        notes_choose_dir(settings->state, following->summaries);
    json_put(plan, PLAN_OPTIONS, json_words(options.words.items));
    json_put(plan, PLAN_VARIABLES, json_words(settings->variables.items));
    node_own_name(node);
    plan_set(plan, PLAN_DIR, dir);
    plan_set(plan, PLAN_NODE, node);
    plan_set(plan, PLAN_STATE, settings->state);
    json_put(plan, PLAN_WRITES_BACK, json_boolean(settings->write_back.count));
    plan_set(plan, PLAN_SUMMARIES, following ? following->summaries : NULL);
    plan_set(plan, PLAN_METER, NULL);
    (void)plan_write(plan, FOLLOW_LAUNCHERS);
}

void following_record(struct following *following, const struct settings *settings, bool meters)
{
    json_auto_t *plan = plan_read();
    notes_choose_dir(settings->state, following->records);
    plan_set(plan, PLAN_RECORDS, following->records);
    json_put(plan, PLAN_METER, json_boolean(meters));
    (void)plan_write(plan, FOLLOW_LAUNCHERS);
}

/* A TERM for all of a job's processes ends its script at once, while its launchers still wait. */
bool following_await_uploads(const struct run *run, const struct ending *ending)
{
    enum { GRACE = 25 * SECOND, PAUSE = 20 * MILLISECOND };
    unsigned interrupts = interrupt_count();
    while (run->ranks.uploading && ending->term_at && time_until(ending->term_at + GRACE) &&
           interrupt_count() == interrupts)
        usleep(PAUSE);
    if (run->ranks.uploading)
        say("the job has ended before its launcher, so what its ranks wrote may not all have "
            "arrived; see 'hither recover --list' on their nodes.");
    return !run->ranks.uploading && !run->ranks.has_stranded_files;
}

static bool take_summary(void *node, void *sum, const struct note *note)
{
    if (!node_summary_load(note->body, note->size, node))
        return false;
    ranks_summary_add(sum, roll_entry_node(note->entry), node);
    return true;
}

static void finish_summaries(void *node, void *result, const struct attendance *attendance)
{
    (void)node;
    struct ranks_summary *sum = result;
    sum->attendance = *attendance;
}

static struct attendance nobody_heard(void)
{
    return (struct attendance){.launches = 1, .incomplete = 1, .missing = "any rank"};
}

void following_read_summaries(struct following *following, const struct run *run,
                              struct ranks_summary *out)
{
    if (!run->programs.launches && !run->programs.unseen)
        return;
    static struct node_summary node;
    const struct notes_reader reader = {take_summary, finish_summaries, &node, out, sizeof *out};
    following->has_summaries =
        *following->summaries && notes_read(following->summaries, &reader) == 0;
    if (*following->summaries && !following->has_summaries && run->programs.launches)
        out->attendance = nobody_heard();
}

static bool take_record(void *ranks, void *job, const struct note *note)
{
    (void)job;
    const struct rank_origin origin = {roll_entry_launch(note->entry), roll_entry_node(note->entry),
                                       roll_entry_rank(note->entry), note->path};
    return origin.launch && rank_set_add(ranks, &origin, note->body, note->size);
}

static void finish_records(void *ranks, void *job, const struct attendance *attendance)
{
    rank_set_conclude(ranks, attendance, job);
}

/* A launcher that ends at once, as sbatch does, is missed by the samples. */
void following_read_records(struct following *following, const char *program, struct record *job)
{
    const struct launcher *launcher = launcher_at(program);
    if (job && launcher && !launcher->starts) {
        memcpy(job->work.launcher, launcher->name, sizeof job->work.launcher);
        job->work.launcher_wait = job->elapsed;
    }
    struct rank_set *ranks = *following->records && job ? rank_set_create() : NULL;
    if (!ranks)
        return;
    const struct notes_reader reader = {take_record, finish_records, ranks, job, sizeof *job};
    following->has_records = notes_read(following->records, &reader) == 0;
    if (!following->has_records && job->work.has_launched)
        job->ranks.attendance = nobody_heard();
    rank_set_free(ranks);
}

void following_end(const struct following *following)
{
    if (following->has_summaries)
        notes_remove(following->summaries);
    if (following->has_records)
        notes_remove(following->records);
}
