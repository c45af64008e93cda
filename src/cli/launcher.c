/* `hither agent launch`, which starts a launcher so that its ranks are followed. Mostly it becomes
 * the launcher. If the ranks write back or have frozen directories, it stays as its parent, since
 * the job must not go on before it can see what they did. Whatever goes wrong, the launcher runs.
 */
#include "cli/launch.h"
#include "cli/rank.h"
#include "cluster/hostlist.h"
#include "fetch/frozen_versions.h"
#include "follow/launch.h"
#include "follow/uploads.h"
#include "job/child.h"
#include "job/job.h"
#include "job/library.h"
#include "shm/runs.h"
#include "util/text.h"
#include "view/message.h"

#include <unistd.h>

/* The run in which the launcher was started. Both are NULL if there is none. */
struct outer_run {
    struct shm *shm;
    struct run *run;
};

static struct outer_run find_outer_run(void)
{
    const char *address = getenv(SHM_VARIABLE);
    if (!address)
        return (struct outer_run){0};
    int segment = (int)take_hex(&address);
    struct shm *shm = shm_attach(segment, take_hex(&address), UINT64_MAX);
    return (struct outer_run){shm, shm ? run_by_id(shm, (uint32_t)take_hex(&address)) : NULL};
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

static void announce(json_t *plan, const char *launcher, const char *state)
{
    char uploads[PATH_MAX];
    const struct unique_name launch = unique_name();
    json_auto_t *entry = roll_entry_of_launch(launch.text, launcher);
    notes_choose_dir(state, uploads);
    plan_set(plan, PLAN_LAUNCH, launch.text);
    plan_set(plan, PLAN_UPLOADS,
             json_is_true(json_object_get(plan, PLAN_WRITES_BACK)) ? uploads : NULL);
    announce_launch(plan, PLAN_SUMMARIES, entry);
    announce_launch(plan, PLAN_RECORDS, entry);
    announce_launch(plan, PLAN_UPLOADS, entry);
}

static bool await_uploads(const char *dir)
{
    AUTO(string_list_clear) struct string_list nodes = {0};
    bool has_arrived = uploads_await(dir, &nodes);
    AUTO_FREE char *list = nodes.count ? hostlist_compress(&nodes) : NULL;
    if (!has_arrived)
        say("what the ranks wrote may not all have arrived; run 'hither recover' on %s.",
            list ? show(list).text : "their nodes");
    notes_remove(dir);
    return has_arrived;
}

static void end_with_parent(void *parent)
{
    die_with_parent(*(const pid_t *)parent);
}

static int stay_as_parent(const char *path, char *const *arguments, const char *uploads,
                          const char *state, struct outer_run outer)
{
    pid_t self = getpid();
    const struct job_hooks hooks = {.before_exec = end_with_parent, .context = &self, path};
    if (outer.run && uploads)
        outer.run->ranks.uploading++;
    struct ending ending = launch_and_wait(arguments, &hooks, &(struct recording){0});
    bool has_arrived = !uploads || await_uploads(uploads);
    if (outer.run && !has_arrived)
        outer.run->ranks.has_stranded_files = true;
    if (outer.run && uploads)
        outer.run->ranks.uploading--;
    if (outer.run)
        frozen_versions_follow(outer.shm, outer.run, state);
    if (ending.error)
        return cannot_start(path, ending.error);
    return ending.status || has_arrived ? job_end_as(ending.status) : EXIT_HITHER_FAILED;
}

int launcher_main(const char *path, char *const *arguments)
{
    AUTO_ARGS struct args changed = {0};
    json_auto_t *plan = plan_read();
    AUTO_FREE char *state = plan_get(plan, PLAN_STATE);
    struct outer_run outer = find_outer_run();
    if (outer.run)
        frozen_versions_publish(outer.run, state);
    library_unload_all();
    plan_drop();
    announce(plan, basename(path), state);
    if (launch_prepare(path, arguments, plan, &changed) == 0)
        arguments = changed.words.items;
    AUTO_FREE char *uploads = plan_get(plan, PLAN_UPLOADS);
    if (uploads || (outer.run && outer.run->frozen.count))
        return stay_as_parent(path, arguments, uploads, state, outer);
    execv(path, arguments);
    return cannot_start(path, -errno);
}
