#include "cluster/retest.h"

#include "cluster/outliers.h"

#include <math.h>

enum { REPEATS = 2, SUBJECTS = NODE_RESULTS_PATHS - SUBJECT_JOB };

/* One subject on one node. */
struct measurement {
    unsigned repeats;
    bool is_asked;               /* in this round */
    const struct entry *control; /* the healthy node that is measured beside it, or NULL */
};

struct retested_node {
    struct measurement subjects[SUBJECTS];
    double latest[NODE_RESULTS_COLUMNS]; /* of this round; NAN if not measured */
};

struct retest {
    struct node_results *results;
    bool *wanted; /* by node */
    struct retested_node nodes[];
};

struct retest *retest_new(struct node_results *results)
{
    AUTO_FREE struct retest *retest =
        calloc(1, sizeof *retest + results->count * sizeof *retest->nodes);
    if (!retest || !(retest->wanted = calloc(results->count + 1, sizeof *retest->wanted)))
        return NULL;
    retest->results = results;
    return TAKE(retest);
}

void retest_free(struct retest *retest)
{
    if (retest)
        free(retest->wanted);
    free(retest);
}

static struct retested_node *node_of(struct retest *retest, const struct entry *entry)
{
    return &retest->nodes[entry - retest->results->entries];
}

static struct measurement *measurement_of(struct retest *retest, const struct entry *entry,
                                          int subject)
{
    return &node_of(retest, entry)->subjects[subject - SUBJECT_JOB];
}

static int subject_of_column(const struct column *column)
{
    return column->figure == FIG_JOB ? SUBJECT_JOB : column->path;
}

static int subject_of(const struct node_results *results, const struct outlier *outlier)
{
    if (outlier->column != SIZE_MAX)
        return subject_of_column(&results->columns[outlier->column]);
    return outlier->path == NO_PATH ? SUBJECT_JOB : outlier->path;
}

static void ask(struct retest *retest, const struct entry *entry, int subject)
{
    measurement_of(retest, entry, subject)->is_asked = true;
    retest->wanted[entry - retest->results->entries] = true;
}

/* Takes the first node that fits, so that all outliers of one CPU model share a control. */
static const struct entry *find_control(const struct node_results *results,
                                        const struct entry *outlier, int subject)
{
    for (const struct entry *at = results->entries; at < results->entries + results->count; at++) {
        bool fits = at->state == NODE_READY &&
                    (subject != SUBJECT_NODE || strcmp(at->node.model, outlier->node.model) == 0);
        for (size_t i = 0; fits && i < at->outlier_count; i++)
            fits = subject_of(results, &at->outliers[i]) != subject;
        if (fits)
            return at;
    }
    return NULL;
}

static bool try_again(struct retest *retest, struct entry *entry, const struct outlier *outlier)
{
    int subject = subject_of(retest->results, outlier);
    struct measurement *measurement = measurement_of(retest, entry, subject);
    if (measurement->is_asked || measurement->repeats == REPEATS)
        return false;
    measurement->repeats++;
    ask(retest, entry, subject);
    /* A failure needs no control, and the user's command may be long. */
    if (outlier->column != SIZE_MAX && subject != SUBJECT_JOB)
        measurement->control = find_control(retest->results, entry, subject);
    if (measurement->control)
        ask(retest, measurement->control, subject);
    return true;
}

const bool *retest_plan(struct retest *retest)
{
    struct node_results *results = retest->results;
    for (size_t node = 0; node < results->count; node++) {
        struct retested_node *retested = &retest->nodes[node];
        retest->wanted[node] = false;
        for (struct measurement *at = retested->subjects; at < retested->subjects + SUBJECTS; at++)
            *at = (struct measurement){.repeats = at->repeats};
        for (size_t column = 0; column < NODE_RESULTS_COLUMNS; column++)
            retested->latest[column] = NAN;
    }
    bool any = false;
    for (struct entry *entry = results->entries; entry < results->entries + results->count; entry++)
        for (size_t i = 0; entry_is_outlier(entry) && i < entry->outlier_count; i++)
            any |= try_again(retest, entry, &entry->outliers[i]);
    return any ? retest->wanted : NULL;
}

bool retest_asks(const struct retest *retest, size_t node, int subject)
{
    return retest->nodes[node].subjects[subject - SUBJECT_JOB].is_asked;
}

static void keep_better(const double *old, double *new, enum figure first, enum figure end)
{
    static const enum figure rates[] = {FIG_STREAM, FIG_ONE_CORE, FIG_SLOWEST_CORE, FIG_CLOCK,
                                        FIG_SLOWEST_CLOCK};
    for (enum figure figure = first; figure < end; figure++)
        if (figure_is_time(figure))
            new[figure] = fmin(old[figure], new[figure]);
    for (size_t i = 0; i < sizeof rates / sizeof *rates; i++)
        if (rates[i] >= first && rates[i] < end)
            new[rates[i]] = fmax(old[rates[i]], new[rates[i]]);
    if (first == FIG_PATH_END && !(fabs(old[FIG_CPUS] - new[FIG_CPUS]) > 0)) {
        new[FIG_ALL_CORES] = fmax(old[FIG_ALL_CORES], new[FIG_ALL_CORES]);
        new[FIG_MEMORY_RATE] = fmax(old[FIG_MEMORY_RATE], new[FIG_MEMORY_RATE]);
    }
}

void retest_measured(struct retest *retest, size_t node, int subject, const double *old)
{
    const struct node_results *results = retest->results;
    struct entry *entry = &results->entries[node];
    unsigned repeats = measurement_of(retest, entry, subject)->repeats;
    if (repeats > entry->repeats)
        entry->repeats = repeats;
    for (size_t i = 0; i < results->column_count; i++)
        if (subject_of_column(&results->columns[i]) == subject)
            retest->nodes[node].latest[i] = node_results_value(entry, &results->columns[i]);
    if (subject == SUBJECT_NODE)
        keep_better(old, entry->node.figures, FIG_PATH_END, FIG_COUNT);
    else if (subject != SUBJECT_JOB)
        keep_better(old, entry->paths[subject].figures, 0, FIG_PATH_END);
}

/* The outlier's figure is corrected by as much as the control fell short of its own best. That best
 * may be far above a median that was itself taken in a busy spell, so a round in which the outlier
 * was clearly the worse of the two corrects nothing. */
static void correct(struct retest *retest, struct entry *entry, size_t index)
{
    const struct column *column = &retest->results->columns[index];
    const struct entry *control = measurement_of(retest, entry, subject_of_column(column))->control;
    if (!control)
        return;
    double own = node_of(retest, entry)->latest[index];
    double beside = node_of(retest, control)->latest[index];
    double value = own * node_results_value(control, column) / beside;
    double *best = &entry->corrected[index];
    if (!isnan(value) && !column_is_worse(column, own, beside) &&
        (*best <= 0 || (figure_is_time(column->figure) ? value < *best : value > *best)))
        *best = value;
}

void retest_conclude(struct retest *retest)
{
    struct node_results *results = retest->results;
    for (struct entry *entry = results->entries; entry < results->entries + results->count; entry++)
        for (size_t i = 0; i < results->column_count; i++)
            correct(retest, entry, i);
}
