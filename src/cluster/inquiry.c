#include "cluster/inquiry.h"

#include "cache/manifest.h"
#include "cluster/eligibility.h"
#include "cluster/rpc.h"
#include "cluster/ssh.h"
#include "cluster/work_dir.h"
#include "sys/numbers.h"
#include "util/json.h"
#include "util/paths.h"

#include <stdarg.h>
#include <unistd.h>

/* The times that a host has for its greeting, and for each kind of answer. */
enum { LOGIN_TIMEOUT = 15 * SECOND, ROOM_TIMEOUT = 30 * SECOND, DATA_TIMEOUT = 35 * SECOND };

/* A host whose sshd is crowded is tried again, after a pause that doubles. */
enum { MOST_TRIES = 7, FIRST_PAUSE = 200 * MILLISECOND };

/* When a host fails while all watch for room, the others get this long to answer. */
enum { FAILURE_GRACE = 3 * SECOND };

int inquiry_open(const struct submission *job, struct inquiry *out, struct error *error)
{
    *out = (struct inquiry){.job = job};
    int code = work_dir_names(&out->dirs);
    if (code)
        return error_set(error, code, "cannot submit: %s", strerror(-code));
    code = cluster_open(&(struct node_selection){.hosts = job->host_lists}, &out->cluster, error);
    if (code)
        return code;
    out->hosts = calloc(out->cluster.count, sizeof *out->hosts);
    out->replacements = calloc(out->cluster.count, sizeof *out->replacements);
    out->exports = calloc(job->data->count, sizeof *out->exports);
    bool is_complete = out->hosts && out->replacements && out->exports;
    for (size_t i = 0; is_complete && i < job->data->count; i++) {
        char *path = NULL;
        is_complete =
            absolute_path(job->data->items[i], &path) == 0 && string_list_take(&out->paths, path);
    }
    for (size_t i = 0; is_complete && i < out->cluster.count; i++)
        out->hosts[i].name = out->cluster.nodes[i].name;
    return is_complete ? 0 : error_set(error, -ENOMEM, "out of memory");
}

void inquiry_close(struct inquiry *inquiry)
{
    for (size_t i = 0; inquiry->replacements && i < inquiry->cluster.count; i++)
        string_list_clear(&inquiry->replacements[i]);
    cluster_close(&inquiry->cluster);
    string_list_clear(&inquiry->paths);
    free(inquiry->hosts);
    free(inquiry->replacements);
    free(inquiry->exports);
    string_list_clear(&inquiry->dirs);
}

void inquiry_pause(usec_t usual)
{
    usec_t random = hash_mix(time_now(), (uint64_t)getpid());
    struct timespec pause = usec_to_timespec(usual / 2 + random % (usual + 1));
    (void)nanosleep(&pause, NULL);
}

void inquiry_rule_out(struct host *host, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!*host->problem)
        (void)vsnprintf(host->problem, sizeof host->problem, format, arguments);
    va_end(arguments);
}

/* One request to the hosts. */
struct round {
    struct inquiry *inquiry;
    json_t *answers; /* null for a host that gave none */
    bool *wanted;
    bool awaits_room;
    usec_t ends; /* if it does: at the first answer, or soon after the first failure */
};

static void keep_answer(void *context, size_t node, size_t request, const json_t *answer)
{
    struct round *round = context;
    struct host *host = &round->inquiry->hosts[node];
    const char *problem = json_string_value(json_object_get(answer, "problem"));
    (void)request;
    round->ends = 0;
    json_array_set(round->answers, node, (json_t *)answer);
    host->room = room_parse(json_object_get(answer, "room"));
    if (problem)
        node_set_state(&round->inquiry->cluster.nodes[node], NODE_UNREACHABLE, problem);
}

static bool goes_on(void *context, const char *doing, size_t done, size_t all)
{
    struct round *round = context;
    const struct rpc_progress *progress = &round->inquiry->job->progress;
    if (!round->awaits_room)
        return progress->report(progress->context, doing, done, all);
    if (done)
        round->ends = min_u64(round->ends, time_now() + FAILURE_GRACE);
    return time_until(round->ends);
}

/* Leaves only those hosts wanted that are to be tried again, and returns whether there are any. */
static bool want_again(struct round *round)
{
    bool has_any = false;
    for (size_t i = 0; i < round->inquiry->cluster.count; i++) {
        struct cluster_node *node = &round->inquiry->cluster.nodes[i];
        round->wanted[i] = round->wanted[i] && ssh_was_turned_away(node);
        has_any |= round->wanted[i];
        if (round->wanted[i])
            node->state = NODE_READY;
    }
    return has_any;
}

/* Sends a request to the hosts that have no problem so far, and takes in their room. Returns the
 * answers, or NULL if memory runs out. */
static json_t *ask(struct inquiry *inquiry, json_t *request, usec_t timeout, bool awaits_room)
{
    struct cluster *cluster = &inquiry->cluster;
    const struct needs *needs = &inquiry->job->needs;
    json_auto_t *answers = json_array();
    AUTO_FREE bool *wanted = calloc(cluster->count, sizeof *wanted);
    if (!wanted)
        return NULL;
    for (size_t i = 0; i < cluster->count; i++) {
        const struct room *room = &inquiry->hosts[i].room;
        json_array_append_new(answers, json_null());
        wanted[i] = !*inquiry->hosts[i].problem &&
                    (!awaits_room || (room_fits_ever(room, needs) && !room_fits_now(room, needs)));
    }
    struct round round = {inquiry, answers, wanted, awaits_room, FOREVER};
    const struct rpc_batch batch = {
        .cluster = cluster,
        .wanted = wanted,
        .requests = &(struct rpc_request){request, RPC_AT_ONCE, .timeout = timeout},
        .request_count = 1,
        .start_timeout = LOGIN_TIMEOUT,
        .doing = "hosts that have answered",
        .progress = {goes_on, &round},
        .answered = keep_answer,
        .context = &round,
    };
    for (unsigned tries = 1;; tries++) {
        if (rpc_run(&batch) == -ENOMEM)
            return NULL;
        if (tries == MOST_TRIES || !want_again(&round))
            break;
        inquiry_pause(awaits_room ? SECOND : (usec_t)FIRST_PAUSE << (tries - 1));
        if (awaits_room) /* the next round asks all of them again */
            break;
    }
    for (size_t i = 0; i < cluster->count; i++)
        if (cluster->nodes[i].state != NODE_READY)
            inquiry_rule_out(&inquiry->hosts[i], "%s", cluster->nodes[i].reason);
    return json_incref(answers);
}

/* Where we have no mount of a path, a host's may say who serves it. Returns whether one did. */
static bool learn_exports(struct inquiry *inquiry, const json_t *answers,
                          const struct data_view *ours)
{
    bool has_learnt = false;
    for (size_t path = 0; path < inquiry->paths.count; path++) {
        struct export *export = &inquiry->exports[path];
        for (size_t i = 0; !ours[path].files && !*export->server && i < inquiry->cluster.count; i++)
            has_learnt |=
                !data_view_is_broken(&ours[path]) &&
                export_parse(json_object_get(agent_answer_on_path(answers, i, path), "source"),
                             export);
    }
    return has_learnt;
}

static void forget_data(struct inquiry *inquiry, bool also_failed)
{
    inquiry->bytes = inquiry->files = 0;
    inquiry->is_in_doubt = inquiry->is_unsettled = false;
    for (size_t i = 0; i < inquiry->cluster.count; i++) {
        string_list_clear(&inquiry->replacements[i]);
        if (also_failed)
            inquiry->cluster.nodes[i].state = NODE_READY;
        if (inquiry->cluster.nodes[i].state == NODE_READY)
            inquiry->hosts[i] = (struct host){.name = inquiry->hosts[i].name};
    }
}

/* The mount table names the server even of a mount that is broken or hangs. */
static void find_export(const struct mounts *mounts, const char *path, const struct data_view *ours,
                        struct export *out)
{
    char real[PATH_MAX];
    snprintf(real, sizeof real, "%s", ours->error ? "" : ours->real);
    if (data_view_is_broken(ours))
        (void)resolve_locally(mounts, path, real);
    if (*real != '/' || !export_find(mounts, real, out))
        *out->server = '\0';
    out->is_read_only |= ours->is_read_only;
}

int inquiry_ask(struct inquiry *inquiry, bool also_failed)
{
    forget_data(inquiry, also_failed);
    const struct submission *job = inquiry->job;
    const struct host_question question = {
        job->manifest_command,
        job->variables,
        &job->needs,
        &inquiry->dirs,
        job->data,
        inquiry->exports,
        data_view_settled_before(),
    };
    AUTO_MOUNTS struct mounts *mounts = NULL;
    AUTO_FREE struct data_view *ours =
        data_views_take(&inquiry->paths, question.settled_before, NULL);
    if (!ours || mounts_read(NULL, &mounts) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < inquiry->paths.count; i++)
        find_export(mounts, inquiry->paths.items[i], &ours[i], &inquiry->exports[i]);
    for (bool is_first = true;; is_first = false) {
        json_auto_t *request = agent_request_host(&question);
        json_auto_t *answers = ask(inquiry, request, DATA_TIMEOUT, false);
        if (!answers)
            return -ENOMEM;
        if (is_first && learn_exports(inquiry, answers, ours))
            continue;
        for (size_t i = 0; i < inquiry->cluster.count; i++)
            (void)manifest_save(job->state, json_object_get(json_array_get(answers, i), "result"));
        return eligibility_judge(inquiry, answers, ours, question.settled_before);
    }
}

int inquiry_await_room(struct inquiry *inquiry, usec_t timeout)
{
    json_auto_t *request = agent_request_room(&inquiry->job->needs, timeout);
    json_auto_t *answers = ask(inquiry, request, timeout + ROOM_TIMEOUT, true);
    return answers ? 0 : -ENOMEM;
}
