#include "cluster/outliers.h"
#include "probe/advice.h"

#include <math.h>

/* A value is an outlier if it is `ratio` times worse than the median, and for a time also `margin`
 * longer. Among MANY peers, it must also be `deviations` standard deviations off, or else
 * `widest_noise` times worse. Somebody else's work on the same physical cores can take two thirds
 * of the matrix code's speed for many seconds, so a smaller loss must show in the clock. */
static const struct rule {
    enum figure figure;
    double ratio, margin;
} rules[] = {
    {FIG_ONE_CORE, 3, 0},        {FIG_ALL_CORES, 3, 0},     {FIG_SLOWEST_CORE, 3, 0},
    {FIG_CLOCK, 1.5, 0},         {FIG_SLOWEST_CLOCK, 2, 0}, {FIG_MEMORY_RATE, 2, 0},
    {FIG_RANDOM_READ, 2.5, 0.3}, {FIG_OPEN, 2.5, 0.3},      {FIG_LOOKUP, 2.5, 0.3},
    {FIG_STREAM, 2.5, 0},        {FIG_JOB, 1.4, 0.2},
};
static const double deviations = 4, widest_noise = 6;
enum { MANY = 10 };

/* A minority of better nodes sets the standard only if it is at least this many times better. */
static const double least_gap = 2;

struct sample {
    struct entry *entry;
    const struct column *column;
    double badness; /* the logarithm of a time, or of one over a rate */
};

static const struct rule *rule_for(enum figure figure)
{
    const struct rule *rule = rules;
    while (rule->figure != figure)
        rule++;
    return rule;
}

static double badness_of(const struct column *column, double value)
{
    return figure_is_time(column->figure) ? log(value) : -log(value);
}

static double value_of(const struct column *column, double badness)
{
    return exp(figure_is_time(column->figure) ? badness : -badness);
}

bool column_is_worse(const struct column *column, double value, double usual)
{
    const struct rule *rule = rule_for(column->figure);
    return badness_of(column, value) - badness_of(column, usual) > log(rule->ratio) &&
           fabs(value - usual) > rule->margin;
}

static bool is_shared(const struct column *column)
{
    return column->path != NO_PATH && !column->is_private;
}

static bool is_on_network(const struct sample *sample)
{
    return sample->entry->paths[sample->column->path].chain.kind == STORAGE_NETWORK;
}

/* Orders samples so that peers are equal. Shared storage should be the same from every node but its
 * server. All else goes with the CPU's model, and the memory's speed and a command's time with the
 * number of CPUs too. */
static int order_of_peers(const struct sample *a, const struct sample *b)
{
    const struct column *column = a->column;
    if (is_shared(column))
        return is_on_network(a) - is_on_network(b);
    const struct node_result *left = &a->entry->node;
    const struct node_result *right = &b->entry->node;
    int order = strcmp(left->model, right->model);
    if (order || (column->figure != FIG_MEMORY_RATE && column->figure != FIG_JOB))
        return order;
    double cpus[] = {fmax(0, left->figures[FIG_CPUS]), fmax(0, right->figures[FIG_CPUS])};
    return (cpus[0] > cpus[1]) - (cpus[0] < cpus[1]);
}

static int by_badness(const void *left, const void *right)
{
    const struct sample *a = left;
    const struct sample *b = right;
    return (a->badness > b->badness) - (a->badness < b->badness);
}

static int by_peers(const void *a, const void *b)
{
    int order = order_of_peers(a, b);
    return order ? order : by_badness(a, b);
}

/* Keeps the outliers of an entry in order. */
static void add_outlier(struct entry *entry, struct outlier outlier)
{
    size_t at = entry->outlier_count++;
    for (; at > 0 && outlier_severity(&entry->outliers[at - 1]) < outlier_severity(&outlier); at--)
        entry->outliers[at] = entry->outliers[at - 1];
    entry->outliers[at] = outlier;
}

/* Adds an outlier, unless a slowdown that a control node saw too accounts for it. */
static void flag(const struct column *column, struct entry *entry, struct outlier outlier)
{
    double corrected = entry->corrected[outlier.column];
    if (corrected <= 0 || column_is_worse(column, corrected, outlier.usual))
        add_outlier(entry, outlier);
}

/* How many of the best peers are healthy. That is all of them, unless a clear gap parts a few from
 * the rest. Among very many, one lucky node is not enough. */
static size_t count_healthy(const struct sample *peers, size_t count)
{
    const struct column *column = peers->column;
    for (size_t i = 1 + count / 50; i <= (count - 1) / 2; i++)
        if (peers[i].badness - peers[i - 1].badness > log(least_gap) &&
            column_is_worse(column, value_of(column, peers[i].badness),
                            value_of(column, peers[i - 1].badness)))
            return i;
    return count;
}

/* Of two middle values the better is the median, so that one of two nodes can be an outlier. The
 * standard deviation is estimated from the better quartile, which slow nodes cannot widen. */
static void compare_peers(const struct node_results *results, const struct sample *peers,
                          size_t count)
{
    const struct column *column = peers->column;
    size_t index = (size_t)(column - results->columns);
    size_t healthy = count_healthy(peers, count);
    double median = peers[(healthy - 1) / 2].badness;
    double spread = healthy < MANY ? 0 : (median - peers[healthy / 4].badness) * 1.48;
    double usual = value_of(column, median);
    for (const struct sample *at = peers; at < peers + count; at++) {
        double value = value_of(column, at->badness);
        at->entry->slowness[index] = count > 1 ? exp(at->badness - median) : (double)NAN;
        if (column_is_worse(column, value, usual) &&
            at->badness - median > fmin(deviations * spread, log(widest_noise)))
            flag(column, at->entry,
                 (struct outlier){index, column->path, value, usual, AGAINST_PEERS});
    }
}

static void compare_with_peers(struct node_results *results, struct column *column,
                               struct sample *samples)
{
    size_t count = 0;
    for (struct entry *entry = results->entries; entry < results->entries + results->count;
         entry++) {
        double value = node_results_value(entry, column);
        entry->slowness[column - results->columns] = NAN;
        if (!isnan(value))
            samples[count++] = (struct sample){entry, column, badness_of(column, value)};
    }
    qsort(samples, count, sizeof *samples, by_badness);
    column->median = count ? value_of(column, samples[(count - 1) / 2].badness) : (double)NAN;
    qsort(samples, count, sizeof *samples, by_peers);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && order_of_peers(&samples[first], &samples[end]) == 0)
            end++;
        compare_peers(results, samples + first, end - first);
    }
}

static int by_name(const void *name, const void *entry)
{
    return hostlist_order(name, ((const struct entry *)entry)->name);
}

/* The same node's figure of the earlier day, if it was measured alike. */
static double earlier_value(const struct node_results *results, const struct node_results *earlier,
                            const struct entry *entry, const struct column *column)
{
    const struct entry *was =
        bsearch(entry->name, earlier->entries, earlier->count, sizeof *was, by_name);
    struct column same = {column->figure, NO_PATH, .is_private = column->is_private};
    for (size_t i = 0; column->path != NO_PATH && i < earlier->paths.count; i++)
        if (strcmp(earlier->paths.items[i], results->paths.items[column->path]) == 0)
            same.path = (int)i;
    if (!was || (column->path != NO_PATH && same.path == NO_PATH))
        return NAN;
    if (column->figure == FIG_JOB &&
        (!earlier->command || strcmp(earlier->command, results->command) != 0))
        return NAN;
    if ((column->figure == FIG_MEMORY_RATE || column->figure == FIG_JOB) &&
        fabs(was->node.figures[FIG_CPUS] - entry->node.figures[FIG_CPUS]) > 0)
        return NAN;
    return node_results_value(was, &same);
}

/* If shared storage or the command has slowed down for nearly all nodes, that is no fault of any
 * one, and is allowed for. A node's own hardware has no such excuse. */
static void compare_with_earlier(struct node_results *results, const struct node_results *earlier,
                                 struct column *column, struct sample *samples)
{
    size_t index = (size_t)(column - results->columns);
    size_t count = 0;
    for (struct entry *entry = results->entries; entry < results->entries + results->count;
         entry++) {
        double change = badness_of(column, node_results_value(entry, column)) -
                        badness_of(column, earlier_value(results, earlier, entry, column));
        if (!isnan(change))
            samples[count++] = (struct sample){entry, column, change};
    }
    if (!count)
        return;
    qsort(samples, count, sizeof *samples, by_badness);
    double drift = is_shared(column) || column->figure == FIG_JOB ? samples[count / 10].badness : 0;
    column->earlier =
        value_of(column, badness_of(column, column->median) - samples[(count - 1) / 2].badness);
    column->has_worsened = column_is_worse(column, column->median, column->earlier);
    for (const struct sample *at = samples; at < samples + count; at++) {
        double now = node_results_value(at->entry, column);
        double was = earlier_value(results, earlier, at->entry, column);
        double expected = value_of(column, badness_of(column, was) + fmax(0, drift));
        if (column_is_worse(column, now, expected) && !entry_is_outlier_in(at->entry, index))
            flag(column, at->entry,
                 (struct outlier){index, column->path, now, was, AGAINST_EARLIER});
    }
}

/* This finds a fault that all nodes have. On shared storage that is the storage's. */
static void compare_with_hardware(struct node_results *results, struct column *column)
{
    size_t index = (size_t)(column - results->columns);
    bool is_any_fine = false;
    for (struct entry *entry = results->entries; entry < results->entries + results->count;
         entry++) {
        double value = node_results_value(entry, column);
        double expected = column->path == NO_PATH
                              ? expected_of_node(&entry->node, column->figure)
                              : expected_of_path(&entry->paths[column->path], column->figure);
        if (isnan(value) || isnan(expected))
            continue;
        if (!column_is_worse(column, value, expected))
            is_any_fine = true;
        else if (is_shared(column))
            column->expected = expected;
        else if (!entry_is_outlier_in(entry, index))
            flag(column, entry,
                 (struct outlier){index, column->path, value, expected, AGAINST_HARDWARE});
    }
    if (is_any_fine)
        column->expected = 0;
}

/* A path or a command that fails everywhere says nothing about any node. */
static void flag_failures(struct node_results *results, int path)
{
    if (!node_results_any_works(results, path))
        return;
    for (size_t i = 0; i < results->count; i++)
        if (entry_has_failed(&results->entries[i], path))
            add_outlier(&results->entries[i], (struct outlier){.column = SIZE_MAX, path});
}

/* How many more nodes have the path on a disk of their own than on the network. */
static long local_majority(const struct node_results *results, int path)
{
    long balance = 0;
    for (const struct entry *at = results->entries; at < results->entries + results->count; at++)
        if (at->state == NODE_READY && at->paths[path].status == PATH_OK)
            balance += at->paths[path].chain.kind == STORAGE_NETWORK ? -1 : 1;
    return balance;
}

/* Adds a column for each figure from `first` to before `end` that has a rule. */
static void add_columns(struct node_results *results, int path, enum figure first, enum figure end)
{
    bool is_private = path != NO_PATH && local_majority(results, path) > 0;
    for (const struct rule *rule = rules; rule < rules + sizeof rules / sizeof *rules; rule++)
        if (rule->figure >= first && rule->figure < end)
            results->columns[results->column_count++] =
                (struct column){rule->figure, path, NAN, NAN, .is_private = is_private};
}

static void set_columns(struct node_results *results)
{
    results->column_count = 0;
    add_columns(results, NO_PATH, FIG_PATH_END, FIG_NODE_END);
    for (int path = 0; path < (int)results->paths.count; path++)
        add_columns(results, path, 0, FIG_PATH_END);
    if (results->command)
        add_columns(results, NO_PATH, FIG_JOB, FIG_JOB + 1);
}

/* Where a mount is missing, its bare mount point would pass for the fastest storage of all. */
static void find_missing_mounts(struct node_results *results, int path)
{
    if (local_majority(results, path) > 0)
        return;
    for (struct entry *at = results->entries; at < results->entries + results->count; at++) {
        struct path_result *result = &at->paths[path];
        if (at->state == NODE_READY && result->status == PATH_OK &&
            result->chain.kind != STORAGE_NETWORK && result->is_empty) {
            result->status = PATH_FAILED;
            snprintf(result->problem, RESULT_TEXT, "it is not mounted as on the others");
            figures_clear(result->figures);
        }
    }
}

int outliers_find(struct node_results *results, const struct node_results *earlier)
{
    AUTO_FREE struct sample *samples = calloc(results->count + 1, sizeof *samples);
    if (!samples)
        return -ENOMEM;
    for (int path = 0; path < (int)results->paths.count; path++)
        if (*results->paths.items[path])
            find_missing_mounts(results, path);
    set_columns(results);
    results->earlier_time = earlier ? earlier->time : 0;
    for (size_t i = 0; i < results->count; i++)
        results->entries[i].outlier_count = 0;
    for (int path = NO_PATH; path < (int)results->paths.count; path++)
        flag_failures(results, path);
    for (size_t i = 0; i < results->column_count; i++) {
        compare_with_peers(results, &results->columns[i], samples);
        if (earlier)
            compare_with_earlier(results, earlier, &results->columns[i], samples);
        compare_with_hardware(results, &results->columns[i]);
    }
    return 0;
}

bool entry_is_outlier(const struct entry *entry)
{
    return entry->state == NODE_READY && entry->outlier_count;
}

bool entry_is_outlier_in(const struct entry *entry, size_t column)
{
    for (size_t i = 0; i < entry->outlier_count; i++)
        if (entry->outliers[i].column == column)
            return true;
    return false;
}

double outlier_severity(const struct outlier *outlier)
{
    return outlier->column == SIZE_MAX ? HUGE_VAL : fabs(log(outlier->value / outlier->usual));
}

char *outliers_hostlist(const struct node_results *results)
{
    AUTO(string_list_clear) struct string_list names = {0};
    for (size_t i = 0; i < results->count; i++)
        if (entry_is_outlier(&results->entries[i]))
            (void)string_list_add(&names, results->entries[i].name);
    return hostlist_compress(&names);
}

const char *column_label(const struct column *column)
{
    return column->figure == FIG_ALL_CORES ? "each of all cores"
                                           : figure_facts[column->figure].label;
}

void outlier_describe(const struct node_results *results, const struct entry *entry,
                      const struct outlier *outlier, char *out, size_t size)
{
    static const char *const joints[] = {[AGAINST_PEERS] = "against",
                                         [AGAINST_EARLIER] = "was",
                                         [AGAINST_HARDWARE] = "where its hardware should give"};
    const char *path =
        outlier->path == NO_PATH ? "" : node_results_path_name(results, outlier->path);
    if (outlier->column == SIZE_MAX && outlier->path == NO_PATH) {
        snprintf(out, size, "the command failed with status %d", entry->job_status);
    } else if (outlier->column == SIZE_MAX) {
        const struct path_result *result = &entry->paths[outlier->path];
        snprintf(out, size, "%s: %s", path, result->status == PATH_HUNG ? "hung" : result->problem);
    } else {
        const struct column *column = &results->columns[outlier->column];
        snprintf(out, size, "%s%s%s %s, %s %s", path, *path ? ": " : "", column_label(column),
                 format_figure(column->figure, outlier->value).text, joints[outlier->against],
                 format_figure(column->figure, outlier->usual).text);
    }
}
