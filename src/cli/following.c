#include "cli/following.h"

#include "cli/commands.h"
#include "cluster/coprocess.h"
#include "follow/launch.h"
#include "follow/notes.h"
#include "follow/plan.h"
#include "job/library.h"
#include "util/json.h"
#include "util/text.h"
#include "why/report.h"

#include <unistd.h>

/* A meter behind libhither.so would not measure the same as that of an outer `hither why`. */
void following_serve(struct following *following, const struct settings *settings)
{
    json_auto_t *plan = plan_read();
    AUTO_FREE char *dir = getcwd(NULL, 0);
    AUTO_ARGS struct args options = {0};
    if (settings->state)
        args_addf(&options, "--state=%s", settings->state);
    settings_pass_on(settings, &usage_env, " state ", &options);
    if (following)
        notes_choose_dir(settings->state, following->summaries);
    json_put(plan, PLAN_OPTIONS, json_words(options.words.items));
    json_put(plan, PLAN_VARIABLES, json_words(settings->variables.items));
    plan_set(plan, PLAN_DIR, dir);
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

void following_read_summaries(struct following *following, struct ranks_summary *out)
{
    static struct node_summary node;
    const struct notes_reader reader = {take_summary, finish_summaries, &node, out, sizeof *out};
    following->has_summaries =
        *following->summaries && notes_read(following->summaries, &reader) == 0;
    if (*following->summaries && !following->has_summaries)
        out->attendance = nobody_heard();
}

static bool take_record(void *ranks, void *job, const struct note *note)
{
    (void)job;
    return rank_set_add(ranks, roll_entry_rank(note->entry), roll_entry_node(note->entry),
                        note->path, note->body, note->size);
}

static void finish_records(void *ranks, void *job, const struct attendance *attendance)
{
    rank_set_conclude(ranks, attendance, job);
}

void following_read_records(struct following *following, struct recording *recording)
{
    struct record *job = recording->record;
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

static void announce_launch(json_t *plan, const char *key, const json_t *entry)
{
    char dir[PATH_MAX];
    AUTO_FREE char *wanted = plan_get(plan, key);
    if (!wanted)
        return;
    snprintf(dir, sizeof dir, "%s", wanted);
    notes_begin(dir, entry);
    plan_set(plan, key, dir);
}

/* Whatever goes wrong here, the launcher runs. */
int following_start_launcher(const char *path, char *const *arguments)
{
    AUTO_ARGS struct args changed = {0};
    json_auto_t *plan = plan_read();
    const struct unique_name launch = unique_name();
    library_unload_all();
    plan_drop();
    json_auto_t *entry = roll_entry_of_launch(launch.text, basename(path));
    plan_set(plan, PLAN_LAUNCH, launch.text);
    announce_launch(plan, PLAN_SUMMARIES, entry);
    announce_launch(plan, PLAN_RECORDS, entry);
    if (launch_prepare(path, arguments, plan, &changed) == 0)
        arguments = changed.words.items;
    execv(path, arguments);
    return cannot_start(path, -errno);
}
