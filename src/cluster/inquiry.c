#include "cluster/inquiry.h"

#include "cache/manifest.h"
#include "cluster/data_match.h"
#include "cluster/rpc.h"
#include "cluster/ssh.h"
#include "sys/numbers.h"
#include "util/json.h"
#include "util/paths.h"
#include "util/units.h"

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
    *out = (struct inquiry){.job = job, .dir = getcwd(NULL, 0)};
    if (!out->dir)
        return error_set(error, -errno, "cannot submit: %s", strerror(errno));
    int code =
        cluster_open(&(struct node_selection){.hosts = job->host_lists}, &out->cluster, error);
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
    free(inquiry->dir);
}

void inquiry_pause(usec_t usual)
{
    usec_t random = hash_mix(time_now(), (uint64_t)getpid());
    struct timespec pause = usec_to_timespec(usual / 2 + random % (usual + 1));
    (void)nanosleep(&pause, NULL);
}

/* The first problem that is found is the one that is shown. */
__attribute__((format(printf, 2, 3))) static void rule_out(struct host *host, const char *format,
                                                           ...)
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
            rule_out(&inquiry->hosts[i], "%s", cluster->nodes[i].reason);
    return json_incref(answers);
}

static const json_t *answer_on_path(const json_t *answers, size_t host, size_t path)
{
    return json_array_get(json_object_get(json_array_get(answers, host), "paths"), path);
}

/* The views of one path. Each host has two: at the path itself, and at that of its export. */
struct comparison {
    struct data_view (*views)[2];
    enum data_match (*matches)[2];
    size_t path;
    int64_t settled_before;
};
enum { AS_NAMED, AS_EXPORTED };

static bool is_changed_by(const struct string_list *pairs, const char *word)
{
    AUTO_FREE char *changed = replacements_apply(pairs, word);
    return changed && strcmp(changed, word) != 0;
}

/* Gives a host's job the paths of an export, and returns true, if that changes its working
 * directory or its command. */
static bool redirect(struct inquiry *inquiry, size_t host, const char *path,
                     const struct export *export)
{
    AUTO(string_list_clear) struct string_list pairs = {0};
    if (!replacements_add(&pairs, export->mount, export->root) ||
        !replacements_add(&pairs, path, export->path))
        return false;
    bool has_effect = is_changed_by(&pairs, inquiry->dir);
    for (char *const *word = inquiry->job->command; *word; word++)
        has_effect = has_effect || is_changed_by(&pairs, *word);
    for (size_t i = 0; has_effect && i < pairs.count; i += 2)
        has_effect =
            replacements_add(&inquiry->replacements[host], pairs.items[i], pairs.items[i + 1]);
    return has_effect;
}

static void explain_mismatch(struct host *host, const char *path, const struct data_view *view,
                             enum data_match match)
{
    if (match == DATA_MISSING && view->error == -ENOENT)
        rule_out(host, "it lacks %s", path);
    else if (match == DATA_MISSING)
        rule_out(host, "it cannot reach %s: %s", path,
                 view->error == -ETIMEDOUT ? "the storage does not answer"
                                           : strerror(-view->error));
    else if (match == DATA_EMPTY)
        rule_out(host, "it has no files in %s", path);
    else if (match == DATA_LINKS_BROKEN)
        rule_out(host, "it lacks what links in %s lead to", path);
    else
        rule_out(host, "it has %s at %s (%s in %s %s)",
                 match == DATA_OTHER ? "other files" : "files", path, format_size(view->bytes).text,
                 format_count(view->files).text, view->files == 1 ? "file" : "files");
}

/* The view through which a host's job would read a path, or NULL once the host is ruled out. */
static const struct data_view *choose_view(struct inquiry *inquiry, const json_t *answers,
                                           const struct comparison *comparison, size_t host)
{
    const char *path = inquiry->paths.items[comparison->path];
    const struct data_view *views = comparison->views[host];
    const enum data_match *matches = comparison->matches[host];
    struct export export;
    bool is_server =
        matches[AS_EXPORTED] == DATA_SAME &&
        export_parse(json_object_get(answer_on_path(answers, host, comparison->path), "export"),
                     &export);
    bool reads_its_disk = matches[AS_NAMED] == DATA_SAME && views[AS_NAMED].direct.is_own;
    if (is_server && !reads_its_disk && redirect(inquiry, host, path, &export))
        return &views[AS_EXPORTED];
    if (matches[AS_NAMED] == DATA_SAME)
        return &views[AS_NAMED];
    if (is_server)
        rule_out(&inquiry->hosts[host],
                 "it has the data at %s, but the command has no word in which to replace %s",
                 export.path, path);
    inquiry->is_in_doubt |= matches[AS_NAMED] == DATA_IN_DOUBT;
    inquiry->is_unsettled |=
        (matches[AS_NAMED] == DATA_OTHER || matches[AS_NAMED] == DATA_IN_DOUBT) &&
        views[AS_NAMED].direct.newest >= comparison->settled_before;
    explain_mismatch(&inquiry->hosts[host], path, &views[AS_NAMED], matches[AS_NAMED]);
    if (views[AS_NAMED].error == -ETIMEDOUT)
        node_set_state(&inquiry->cluster.nodes[host], NODE_UNREACHABLE,
                       inquiry->hosts[host].problem);
    return NULL;
}

/* Another host may have a copy at the export's path, but what a job writes would be lost there. */
static void read_views(const struct inquiry *inquiry, const json_t *answers,
                       const struct comparison *comparison)
{
    for (size_t i = 0; i < inquiry->cluster.count; i++) {
        const json_t *answer = answer_on_path(answers, i, comparison->path);
        bool is_server =
            json_is_true(json_object_get(answer, "is_server")) ||
            export_names_match(inquiry->exports[comparison->path].server, inquiry->hosts[i].name);
        data_view_parse(json_object_get(answer, "view"), &comparison->views[i][AS_NAMED]);
        data_view_parse(is_server ? json_object_get(answer, "exported_view") : NULL,
                        &comparison->views[i][AS_EXPORTED]);
    }
}

/* A listing may have been cut short, so the longest gives the size, and each its own shares. */
static void add_shares(struct inquiry *inquiry, const json_t *answers,
                       const struct comparison *comparison)
{
    uint64_t bytes = 0, files = 0;
    for (size_t i = 0; i < 2 * inquiry->cluster.count; i++) {
        if (comparison->matches[i / 2][i % 2] == DATA_SAME) {
            bytes = max_u64(bytes, comparison->views[i / 2][i % 2].bytes);
            files = max_u64(files, comparison->views[i / 2][i % 2].files);
        }
    }
    inquiry->bytes += bytes;
    inquiry->files += files;
    for (size_t i = 0; i < inquiry->cluster.count; i++) {
        const struct data_view *view = choose_view(inquiry, answers, comparison, i);
        double scale = view && view->bytes ? (double)bytes / (double)view->bytes : 0;
        inquiry->hosts[i].owned += view ? scale * (double)view->owned : 0;
        inquiry->hosts[i].held += view ? scale * (double)(view->owned + view->cached) : 0;
    }
}

static int judge(struct inquiry *inquiry, const json_t *answers, const struct data_view *ours,
                 int64_t settled_before)
{
    size_t count = inquiry->cluster.count;
    AUTO_FREE void *views = calloc(2 * count, sizeof(struct data_view));
    AUTO_FREE void *matches = calloc(2 * count, sizeof(enum data_match));
    if (!views || !matches)
        return -ENOMEM;
    for (size_t path = 0; path < inquiry->paths.count; path++) {
        const struct comparison comparison = {views, matches, path, settled_before};
        read_views(inquiry, answers, &comparison);
        data_match(&ours[path], views, 2 * count, settled_before, matches);
        add_shares(inquiry, answers, &comparison);
    }
    for (size_t i = 0; i < count; i++) {
        struct host *host = &inquiry->hosts[i];
        const json_t *answer = json_array_get(answers, i);
        host->held /= (double)max_u64(1, inquiry->bytes);
        host->owned /= (double)max_u64(1, inquiry->bytes);
        if (!json_is_true(json_object_get(answer, "has_folder")) &&
            !is_changed_by(&inquiry->replacements[i], inquiry->dir))
            rule_out(host, "it lacks this working folder");
        (void)manifest_save(inquiry->job->state, json_object_get(answer, "result"));
    }
    return 0;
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
                export_parse(json_object_get(answer_on_path(answers, i, path), "source"), export);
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

int inquiry_ask(struct inquiry *inquiry, bool also_failed)
{
    forget_data(inquiry, also_failed);
    const struct submission *job = inquiry->job;
    const struct host_question question = {
        job->manifest_command, job->variables,   &job->needs,
        &inquiry->paths,       inquiry->exports, data_view_settled_before(),
    };
    AUTO_MOUNTS struct mounts *mounts = NULL;
    AUTO_FREE struct data_view *ours =
        data_views_take(&inquiry->paths, question.settled_before, NULL);
    if (!ours || mounts_read(NULL, &mounts) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < inquiry->paths.count; i++)
        if (ours[i].error || *ours[i].real != '/' ||
            !export_find(mounts, ours[i].real, &inquiry->exports[i]))
            *inquiry->exports[i].server = '\0';
    for (bool is_first = true;; is_first = false) {
        json_auto_t *request = agent_request_host(&question);
        json_auto_t *answers = ask(inquiry, request, DATA_TIMEOUT, false);
        if (!answers)
            return -ENOMEM;
        if (!is_first || !learn_exports(inquiry, answers, ours))
            return judge(inquiry, answers, ours, question.settled_before);
    }
}

int inquiry_await_room(struct inquiry *inquiry, usec_t timeout)
{
    json_auto_t *request = agent_request_room(&inquiry->job->needs, timeout);
    json_auto_t *answers = ask(inquiry, request, timeout + ROOM_TIMEOUT, true);
    return answers ? 0 : -ENOMEM;
}
