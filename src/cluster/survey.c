#include "cluster/survey.h"

#include "cluster/outliers.h"
#include "cluster/retrial.h"
#include "cluster/rpc.h"
#include "probe/path_probe.h"
#include "util/clock.h"
#include "util/json.h"
#include "why/record_file.h"
#include "why/report.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_REQUESTS = 2 + NODE_RESULTS_PATHS * (1 + NODE_RESULTS_ROUNDS), MOST_EXPLAINED = 100 };

/* Seconds for a node's own probe, and that a load is held. */
static const double node_patience = 60, least_load = 1.5;

enum errand { ASK_NODE, ASK_PATH, ASK_LOAD, ASK_JOB };

struct pass {
    const struct survey *survey;
    struct retrial *retrial;
    const bool *wanted; /* NULL in the first pass, which is for all */
    size_t count;
    struct request requests[MOST_REQUESTS];
    struct {
        enum errand errand;
        size_t path, round;
    } about[MOST_REQUESTS];
};

static json_t *bytes_of(const char *text)
{
    return json_bytes(text, strlen(text));
}

static void add(struct pass *pass, enum errand errand, size_t path, struct request request)
{
    pass->about[pass->count].errand = errand;
    pass->about[pass->count].path = path;
    pass->about[pass->count].round = pass->survey->node_results->round_count;
    pass->requests[pass->count++] = request;
}

static void add_paths(struct pass *pass, enum errand errand, enum pace pace, size_t limit)
{
    const struct survey *survey = pass->survey;
    double seconds = errand == ASK_LOAD ? fmax(least_load, survey->seconds) : survey->seconds;
    for (size_t i = 0; i < survey->node_results->paths.count; i++) {
        json_t *json = json_pack("{ss so sf sb sb}", "do", "path", "path",
                                 bytes_of(survey->node_results->paths.items[i]), "seconds", seconds,
                                 "read_only", survey->read_only, "load", errand == ASK_LOAD);
        add(pass, errand, i, (struct request){json, pace, limit, probe_deadline(seconds) + 10});
    }
}

static void add_job(struct pass *pass, enum pace pace)
{
    const struct survey *survey = pass->survey;
    json_t *words = json_array();
    for (char *const *word = survey->command; *word; word++)
        json_array_append_new(words, bytes_of(*word));
    json_t *json = json_pack("{ss so so sf}", "do", "job", "words", words, "folder",
                             bytes_of(survey->dir), "seconds", survey->timeout);
    add(pass, ASK_JOB, 0, (struct request){json, pace, 0, survey->timeout + 30});
}

/* Rounds of 1, 2, 4 and so on, and of all. */
static void add_rounds(struct pass *pass, size_t ready)
{
    struct node_results *node_results = pass->survey->node_results;
    for (size_t nodes = 1; node_results->paths.count && nodes < 2 * ready; nodes *= 2) {
        add_paths(pass, ASK_LOAD, PACE_TOGETHER, nodes);
        node_results->round_count++;
    }
}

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

static bool concerns(void *context, size_t node, size_t request)
{
    const struct pass *pass = context;
    enum errand errand = pass->about[request].errand;
    int subject = errand == ASK_NODE  ? SUBJECT_NODE
                  : errand == ASK_JOB ? SUBJECT_JOB
                                      : (int)pass->about[request].path;
    return !pass->wanted || retrial_asks(pass->retrial, node, subject);
}

static void answered(void *context, size_t node, size_t request, const json_t *answer)
{
    const struct pass *pass = context;
    struct node_results *node_results = pass->survey->node_results;
    struct entry *entry = &node_results->entries[node];
    size_t path = pass->about[request].path;
    if (pass->about[request].errand == ASK_NODE) {
        struct node_result old = entry->node;
        node_result_parse(answer, &entry->node);
        retrial_measured(pass->retrial, node, SUBJECT_NODE, old.figures);
    } else if (pass->about[request].errand == ASK_PATH) {
        double old[FIG_COUNT];
        memcpy(old, entry->paths[path].figures, sizeof old);
        path_result_parse(answer, &entry->paths[path]);
        retrial_measured(pass->retrial, node, (int)path, old);
    } else if (pass->about[request].errand == ASK_LOAD) {
        struct round *round = &node_results->rounds[pass->about[request].round];
        round->nodes += path == 0;
        round->stream[path] += fmax(0, figure_parse(answer, FIG_STREAM_PEAK));
        round->random[path] += fmax(0, figure_parse(answer, FIG_RANDOM_PEAK));
    } else {
        take_job(entry, answer);
        retrial_measured(pass->retrial, node, SUBJECT_JOB, NULL);
    }
}

static bool progress(void *context, size_t done, size_t all)
{
    const struct pass *pass = context;
    return pass->survey->progress(
        pass->survey->context, pass->wanted ? "repeating on suspects" : "probing nodes", done, all);
}

/* `wanted` is NULL for the first pass. Suspects are repeated alone in any case. */
static int make_pass(const struct survey *survey, struct retrial *retrial, const bool *wanted)
{
    struct pass pass = {survey, retrial, .wanted = wanted};
    bool together = survey->together && !wanted;
    size_t ready = 0;
    for (size_t i = 0; i < survey->fleet->count; i++)
        ready += survey->fleet->nodes[i].state == NODE_READY;
    add(&pass, ASK_NODE, 0,
        (struct request){json_pack("{ss}", "do", "node"), wanted ? PACE_ALONE : PACE_FREE, 0,
                         node_patience});
    add_paths(&pass, ASK_PATH, together ? PACE_TOGETHER : PACE_ALONE, 0);
    if (together)
        add_rounds(&pass, ready);
    if (survey->command)
        add_job(&pass, together ? PACE_TOGETHER : PACE_ALONE);

    /* A node also waits for the few before it. A command's time is not known. */
    double seconds = 120 + 10 * (double)pass.count * fmax(least_load, survey->seconds);
    struct fleet_needs needs = {survey->command ? 0 : seconds, !survey->command, false};
    int error = rpc_run(&(struct rpcs){survey->fleet, wanted, pass.requests, pass.count, needs,
                                       concerns, answered, progress, &pass});
    for (size_t i = 0; i < pass.count; i++)
        json_decref(pass.requests[i].json);
    return error;
}

static int judge_and_repeat(const struct survey *survey, struct retrial *retrial)
{
    while (node_results_judge(survey->node_results, survey->earlier)) {
        const bool *wanted = retrial_plan(retrial);
        int error = wanted ? make_pass(survey, retrial, wanted) : 0;
        if (error || !wanted)
            return error;
        retrial_conclude(retrial);
    }
    return -ENOMEM;
}

/* The node of the same CPU model whose command took the time nearest to the median. */
static const struct entry *typical_for(const struct node_results *node_results,
                                       const struct entry *entry)
{
    const struct entry *best = NULL;
    size_t job = node_results->column_count - 1;
    for (const struct entry *at = node_results->entries;
         at < node_results->entries + node_results->count; at++)
        if (at != entry && at->record && !isnan(at->slowness[job]) &&
            strcmp(at->node.model, entry->node.model) == 0 &&
            (!best || fabs(log(at->slowness[job])) < fabs(log(best->slowness[job]))))
            best = at;
    return best;
}

static void explain_job(const struct node_results *node_results, struct entry *entry)
{
    static struct record good;
    static struct record bad;
    static struct report report;
    const struct entry *typical = typical_for(node_results, entry);
    if (!typical || record_parse(typical->record, strlen(typical->record), &good) ||
        record_parse(entry->record, strlen(entry->record), &bad) || bad.elapsed < good.elapsed)
        return;
    report_on_pair(&good, &bad, &report);
    if (!report.finding_count)
        return;
    snprintf(entry->cause, sizeof entry->cause, "%s", report.findings[0].cause);
    snprintf(entry->explanation, sizeof entry->explanation, "%.399s", report.findings[0].evidence);
}

int survey_run(const struct survey *survey)
{
    struct node_results *node_results = survey->node_results;
    node_results->time = clock_seconds(CLOCK_REALTIME);
    struct retrial *retrial = node_results_allocate(node_results, survey->fleet->count)
                                  ? retrial_new(node_results)
                                  : NULL;
    int error = retrial ? make_pass(survey, retrial, NULL) : -ENOMEM;
    for (size_t i = 0; !error && i < node_results->count; i++) {
        const struct fleet_node *node = &survey->fleet->nodes[i];
        snprintf(node_results->entries[i].name, HOST_NAME, "%s", node->name);
        node_results->entries[i].state = node->state;
        memcpy(node_results->entries[i].reason, node->reason, sizeof node->reason);
    }
    if (!error)
        error = judge_and_repeat(survey, retrial);
    retrial_free(retrial);
    for (size_t i = 0, explained = 0;
         !error && i < node_results->count && explained < MOST_EXPLAINED; i++) {
        struct entry *entry = &node_results->entries[i];
        if (entry_is_outlier(entry) && entry->record && entry->job_status == 0) {
            explain_job(node_results, entry);
            explained++;
        }
    }
    return error;
}
