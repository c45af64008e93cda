#include "cluster/retrial.h"

#include "cluster/outliers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { REPEATS = 2, SUBJECTS = NODE_RESULTS_PATHS - SUBJECT_JOB };

struct external {
    unsigned repeats;
    bool is_asked;
    const struct entry *witness; /* the healthy node that is measured beside a suspect, or NULL */
};

struct docket {
    struct external hearings[SUBJECTS];
    double latest[NODE_RESULTS_COLUMNS]; /* of this round; NAN if not measured */
};

struct retrial {
    struct node_results *node_results;
    struct docket *dockets;
    bool *wanted;
};

struct retrial *retrial_new(struct node_results *node_results)
{
    struct retrial *retrial = malloc(sizeof *retrial);
    if (!retrial)
        return NULL;
    *retrial =
        (struct retrial){node_results, calloc(node_results->count + 1, sizeof *retrial->dockets),
                         calloc(node_results->count + 1, sizeof *retrial->wanted)};
    if (retrial->dockets && retrial->wanted)
        return retrial;
    retrial_free(retrial);
    return NULL;
}

void retrial_free(struct retrial *retrial)
{
    if (!retrial)
        return;
    free(retrial->dockets);
    free(retrial->wanted);
    free(retrial);
}

static struct docket *docket_of(const struct retrial *retrial, const struct entry *entry)
{
    return &retrial->dockets[entry - retrial->node_results->entries];
}

static struct external *hearing_of(const struct retrial *retrial, const struct entry *entry,
                                   int subject)
{
    return &docket_of(retrial, entry)->hearings[subject - SUBJECT_JOB];
}

static int subject_of_column(const struct column *column)
{
    return column->figure == FIG_JOB ? SUBJECT_JOB : column->path;
}

static int subject_of(const struct node_results *node_results, const struct outlier *outlier)
{
    if (outlier->column != SIZE_MAX)
        return subject_of_column(&node_results->columns[outlier->column]);
    return outlier->path == NO_PATH ? SUBJECT_JOB : outlier->path;
}

static void ask(struct retrial *retrial, const struct entry *entry, int subject)
{
    hearing_of(retrial, entry, subject)->is_asked = true;
    retrial->wanted[entry - retrial->node_results->entries] = true;
}

/* The first that fits, so that all suspects of one model share a witness. */
static const struct entry *find_witness(const struct node_results *node_results,
                                        const struct entry *suspect, int subject)
{
    for (const struct entry *at = node_results->entries;
         at < node_results->entries + node_results->count; at++) {
        bool fits = at->state == NODE_READY &&
                    (subject != SUBJECT_NODE || strcmp(at->node.model, suspect->node.model) == 0);
        for (size_t i = 0; fits && i < at->outlier_count; i++)
            fits = subject_of(node_results, &at->outliers[i]) != subject;
        if (fits)
            return at;
    }
    return NULL;
}

static bool try_again(struct retrial *retrial, struct entry *entry, const struct outlier *outlier)
{
    int subject = subject_of(retrial->node_results, outlier);
    struct external *external = hearing_of(retrial, entry, subject);
    if (external->is_asked || external->repeats == REPEATS)
        return false;
    external->repeats++;
    ask(retrial, entry, subject);
    /* A failure needs no witness, and the user's command may be long. */
    if (outlier->column != SIZE_MAX && subject != SUBJECT_JOB)
        external->witness = find_witness(retrial->node_results, entry, subject);
    if (external->witness)
        ask(retrial, external->witness, subject);
    return true;
}

const bool *retrial_plan(struct retrial *retrial)
{
    struct node_results *node_results = retrial->node_results;
    for (size_t node = 0; node < node_results->count; node++) {
        struct docket *docket = &retrial->dockets[node];
        retrial->wanted[node] = false;
        for (struct external *at = docket->hearings; at < docket->hearings + SUBJECTS; at++)
            *at = (struct external){.repeats = at->repeats};
        for (size_t column = 0; column < NODE_RESULTS_COLUMNS; column++)
            docket->latest[column] = NAN;
    }
    bool any = false;
    for (struct entry *entry = node_results->entries;
         entry < node_results->entries + node_results->count; entry++)
        for (size_t i = 0; entry_is_outlier(entry) && i < entry->outlier_count; i++)
            any |= try_again(retrial, entry, &entry->outliers[i]);
    return any ? retrial->wanted : NULL;
}

bool retrial_asks(const struct retrial *retrial, size_t node, int subject)
{
    return hearing_of(retrial, &retrial->node_results->entries[node], subject)->is_asked;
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

void retrial_measured(struct retrial *retrial, size_t node, int subject, const double *old)
{
    const struct node_results *node_results = retrial->node_results;
    struct entry *entry = &node_results->entries[node];
    unsigned repeats = hearing_of(retrial, entry, subject)->repeats;
    if (repeats > entry->repeats)
        entry->repeats = repeats;
    for (size_t i = 0; i < node_results->column_count; i++)
        if (subject_of_column(&node_results->columns[i]) == subject)
            retrial->dockets[node].latest[i] = node_results_value(entry, &node_results->columns[i]);
    if (subject == SUBJECT_NODE)
        keep_better(old, entry->node.figures, FIG_PATH_END, FIG_COUNT);
    else if (subject != SUBJECT_JOB)
        keep_better(old, entry->paths[subject].figures, 0, FIG_PATH_END);
}

/* The suspect's figure is corrected by as much as the witness fell short of its own best. That
 * best may be far above a median that was itself taken in a busy spell, so a round in which the
 * suspect was clearly the worse of the two excuses nothing. */
static void correct(const struct retrial *retrial, struct entry *entry, size_t index)
{
    const struct column *column = &retrial->node_results->columns[index];
    const struct entry *witness = hearing_of(retrial, entry, subject_of_column(column))->witness;
    if (!witness)
        return;
    double own = docket_of(retrial, entry)->latest[index];
    double beside = docket_of(retrial, witness)->latest[index];
    double value = own * node_results_value(witness, column) / beside;
    double *best = &entry->corrected[index];
    if (!isnan(value) && !column_is_worse(column, own, beside) &&
        (*best <= 0 || (figure_is_time(column->figure) ? value < *best : value > *best)))
        *best = value;
}

void retrial_conclude(struct retrial *retrial)
{
    struct node_results *node_results = retrial->node_results;
    for (struct entry *entry = node_results->entries;
         entry < node_results->entries + node_results->count; entry++)
        for (size_t i = 0; i < node_results->column_count; i++)
            correct(retrial, entry, i);
}
