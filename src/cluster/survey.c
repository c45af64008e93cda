#include "cluster/survey.h"

#include "cluster/outliers.h"
#include "cluster/retest.h"
#include "probe/path_probe.h"
#include "sys/numbers.h"
#include "util/json.h"
#include "util/paths.h"
#include "util/quote.h"
#include "why/record_file.h"
#include "why/report.h"

#include <math.h>
#include <unistd.h>

enum { MOST_REQUESTS = 2 + NODE_RESULTS_PATHS * (1 + NODE_RESULTS_ROUNDS), MOST_EXPLAINED = 100 };

enum {
    /* Paths are probed on one node at a time, so each probe gets less the more there are. */
    ALL_PROBES = 2 * MINUTE,
    SHORTEST_PROBE = SECOND / 2,
    LONGEST_PROBE = 2 * SECOND,

    SHORTEST_LOAD = 1500 * MILLISECOND, /* of a round in which several nodes read at once */
    NODE_TIMEOUT = MINUTE,              /* of the probe of CPUs and memory */
};

enum { NO_ROUND = -1 };

/* One visit to the nodes: the first, to all of them, or one that measures outliers again. */
struct pass {
    const struct survey *survey;
    struct node_results *results;
    struct retest *retest;
    usec_t duration;    /* of the probe of a path */
    const bool *wanted; /* NULL in the first pass */
    size_t count;
    struct rpc_request requests[MOST_REQUESTS];
    struct purpose {
        int subject;
        int round; /* of the measurement of scaling, or NO_ROUND */
    } purposes[MOST_REQUESTS];
};

static void add(struct pass *pass, int subject, int round, struct rpc_request request)
{
    pass->purposes[pass->count] = (struct purpose){subject, round};
    pass->requests[pass->count++] = request;
}

/* Round N is on 2 to the power of N nodes. */
static void add_paths(struct pass *pass, enum rpc_mode mode, int round)
{
    const struct string_list *paths = &pass->results->paths;
    bool is_load = round != NO_ROUND;
    usec_t duration = is_load ? max_u64(SHORTEST_LOAD, pass->duration) : pass->duration;
    usec_t timeout = probe_time_limit(duration) + 10 * SECOND;
    for (size_t i = 0; i < paths->count; i++) {
        json_t *json =
            agent_request_path(paths->items[i], duration, pass->survey->read_only, is_load);
        add(pass, (int)i, round,
            (struct rpc_request){json, mode, is_load ? (size_t)1 << round : 0, timeout});
    }
}

/* Adds rounds of 1, 2, 4 and so on nodes, up to one of all that are ready. */
static void add_rounds(struct pass *pass)
{
    const struct cluster *cluster = pass->survey->cluster;
    size_t ready = 0;
    for (size_t i = 0; i < cluster->count; i++)
        ready += cluster->nodes[i].state == NODE_READY;
    for (size_t nodes = 1; pass->results->paths.count && nodes < 2 * ready; nodes *= 2)
        add_paths(pass, RPC_TOGETHER, (int)pass->results->round_count++);
}

/* Of several runs of the command, the fastest that succeeded counts. */
static void take_job(struct entry *entry, const json_t *answer)
{
    double seconds = figure_parse(answer, FIG_JOB);
    int status = (int)(json_integer_value(json_object_get(answer, "status")) & 0xff);
    if (entry->job_status == 0 && (status || seconds >= entry->node.figures[FIG_JOB]))
        return;
    entry->job_status = status;
    entry->node.figures[FIG_JOB] = status ? (double)NAN : seconds;
    json_get_text(answer, "error", entry->explanation, sizeof entry->explanation);
    free(entry->record);
    entry->record = json_bytes_value(json_object_get(answer, "record"));
}

static bool skips(void *context, size_t node, size_t request)
{
    const struct pass *pass = context;
    return pass->wanted && !retest_asks(pass->retest, node, pass->purposes[request].subject);
}

static void answered(void *context, size_t node, size_t request, const json_t *answer)
{
    const struct pass *pass = context;
    struct entry *entry = &pass->results->entries[node];
    int subject = pass->purposes[request].subject;
    double old[FIG_COUNT];
    if (pass->purposes[request].round != NO_ROUND) {
        struct round *round = &pass->results->rounds[pass->purposes[request].round];
        round->nodes += subject == 0;
        round->stream[subject] += fmax(0, figure_parse(answer, FIG_STREAM_PEAK));
        round->random[subject] += fmax(0, figure_parse(answer, FIG_RANDOM_PEAK));
        return;
    }
    memcpy(old, subject < 0 ? entry->node.figures : entry->paths[subject].figures, sizeof old);
    if (subject == SUBJECT_JOB)
        take_job(entry, answer);
    else if (subject == SUBJECT_NODE)
        node_result_parse(answer, &entry->node);
    else
        path_result_parse(answer, &entry->paths[subject]);
    retest_measured(pass->retest, node, subject, old);
}

/* Outliers are always measured again on one node at a time. */
static int run_pass(struct pass *pass)
{
    const struct survey *survey = pass->survey;
    enum rpc_mode mode = survey->together && !pass->wanted ? RPC_TOGETHER : RPC_ALONE;
    pass->count = 0;
    add(pass, SUBJECT_NODE, NO_ROUND,
        (struct rpc_request){agent_request_node(), pass->wanted ? RPC_ALONE : RPC_ANY_TIME, 0,
                             NODE_TIMEOUT});
    add_paths(pass, mode, NO_ROUND);
    if (mode == RPC_TOGETHER)
        add_rounds(pass);
    if (survey->command)
        add(pass, SUBJECT_JOB, NO_ROUND,
            (struct rpc_request){agent_request_job(survey->command, survey->timeout), mode, 0,
                                 survey->timeout + 30 * SECOND});

    /* A node also waits for the few before it. What a command needs is not known. */
    usec_t time_limit = 2 * MINUTE + 10 * pass->count * max_u64(SHORTEST_LOAD, pass->duration);
    int code = rpc_run(&(struct rpc_batch){
        .cluster = survey->cluster,
        .wanted = pass->wanted,
        .requests = pass->requests,
        .request_count = pass->count,
        .resources = {survey->command ? 0 : time_limit, .little_memory = !survey->command},
        .doing = pass->wanted ? "repeating on suspects" : "probing nodes",
        .progress = survey->progress,
        .skips = skips,
        .answered = answered,
        .context = pass,
    });
    for (size_t i = 0; i < pass->count; i++)
        json_decref(pass->requests[i].json);
    return code;
}

/* The entries keep the states of the first pass, even if a node cannot be reached again. */
static int measure(struct pass *pass)
{
    struct node_results *results = pass->results;
    int code = run_pass(pass);
    for (size_t i = 0; i < results->count; i++) {
        const struct cluster_node *node = &pass->survey->cluster->nodes[i];
        snprintf(results->entries[i].name, HOST_NAME, "%s", node->name);
        results->entries[i].state = node->state;
        memcpy(results->entries[i].reason, node->reason, sizeof node->reason);
    }
    while (!code && !(code = outliers_find(results, pass->survey->earlier)) &&
           (pass->wanted = retest_plan(pass->retest))) {
        code = run_pass(pass);
        retest_conclude(pass->retest);
    }
    return code;
}

/* The node of the same CPU model whose command took the time nearest to the median. */
static const struct entry *typical_for(const struct node_results *results,
                                       const struct entry *entry)
{
    const struct entry *best = NULL;
    size_t job = results->column_count - 1;
    for (const struct entry *at = results->entries; at < results->entries + results->count; at++)
        if (at != entry && at->record && !isnan(at->slowness[job]) &&
            strcmp(at->node.model, entry->node.model) == 0 &&
            (!best || fabs(log(at->slowness[job])) < fabs(log(best->slowness[job]))))
            best = at;
    return best;
}

/* Compares the record of a slow node's command with that of a typical node. */
static void explain_job(const struct node_results *results, struct entry *entry)
{
    static struct record good;
    static struct record bad;
    static struct report report;
    const struct entry *typical = typical_for(results, entry);
    if (!typical || record_parse(typical->record, strlen(typical->record), &good) ||
        record_parse(entry->record, strlen(entry->record), &bad) || bad.elapsed < good.elapsed)
        return;
    report_on_pair(&good, &bad, &report);
    if (!report.finding_count)
        return;
    snprintf(entry->cause, sizeof entry->cause, "%s", report.findings[0].cause);
    *entry->explanation = '\0';
    for (size_t i = 0, length = 0; i < report.finding_count;
         i++, length = strlen(entry->explanation))
        snprintf(entry->explanation + length, sizeof entry->explanation - length, "%s%s%s%.300s",
                 i ? " Also " : "", i ? report.findings[i].cause : "", i ? ": " : "",
                 report.findings[i].evidence);
}

static int choose_paths(const struct survey *survey, struct string_list *out)
{
    for (size_t i = 0; i < survey->paths->count; i++) {
        char *path = NULL;
        int code = absolute_path(survey->paths->items[i], &path);
        if (code || !string_list_take(out, path))
            return code ? code : -ENOMEM;
    }
    for (size_t i = 0;
         !survey->paths->count && survey->repeats_paths && i < survey->earlier->paths.count; i++)
        if (!string_list_add(out, survey->earlier->paths.items[i]))
            return -ENOMEM;
    if (out->count || survey->command)
        return 0;
    return string_list_take(out, getcwd(NULL, 0)) && string_list_add(out, "") ? 0 : -errno;
}

int survey_run(const struct survey *survey, struct node_results *out)
{
    *out = (struct node_results){.time = clock_read(CLOCK_REALTIME)};
    int code = choose_paths(survey, &out->paths);
    if (code || (code = node_results_allocate(out, survey->cluster->count)))
        return code;
    if (survey->command && !(out->command = quote_words(survey->command)))
        return -ENOMEM;
    struct pass pass = {survey, out, retest_new(out), .duration = survey->duration};
    usec_t share = ALL_PROBES / (out->count * out->paths.count + 1);
    if (!pass.duration)
        pass.duration = max_u64(SHORTEST_PROBE, min_u64(LONGEST_PROBE, share));
    code = pass.retest ? measure(&pass) : -ENOMEM;
    retest_free(pass.retest);
    for (size_t i = 0, explained = 0; !code && i < out->count && explained < MOST_EXPLAINED; i++) {
        struct entry *entry = &out->entries[i];
        if (entry_is_outlier(entry) && entry->record && entry->job_status == 0) {
            explain_job(out, entry);
            explained++;
        }
    }
    return code;
}
