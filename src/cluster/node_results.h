/* The results of many nodes, and what stands out among them. */
#pragma once

#include "cluster/fleet.h"
#include "cluster/hostlist.h"
#include "probe/results.h"

enum { NODE_RESULTS_PATHS = 8, NODE_RESULTS_OUTLIERS = 8, NODE_RESULTS_ROUNDS = 18 };
enum { NODE_RESULTS_COLUMNS = 7 + 4 * NODE_RESULTS_PATHS, NO_PATH = -1 };

/* One figure that is compared: of the node, of its command, or of one path. */
struct column {
    enum figure figure;
    int path;
    double median, earlier; /* over all nodes, now and in the saved results; NAN if not known */
    bool is_private;        /* the path is on each node's own disk */
    bool has_worsened;      /* clearly, on the whole */
};

struct outlier {
    size_t column; /* SIZE_MAX if a path did not work */
    int path;
    double value, usual;
    bool against_earlier; /* `usual` is the node's own of an earlier day, not its peers' */
};

struct entry {
    char name[HOST_NAME];
    enum node_state state;
    char reason[LINK_COMPLAINT];
    struct node_result node; /* its figures have FIG_JOB too */
    struct path_result *paths;
    unsigned repeats;

    int job_status; /* -1 if there was no command */
    char *record;   /* of the command, as JSON; may be NULL */
    char cause[32], explanation[RESULT_TEXT];

    double
        slowness[NODE_RESULTS_COLUMNS]; /* times worse than its like's median; NAN if not known */
    double corrected[NODE_RESULTS_COLUMNS]; /* for what befell a healthy node beside it; 0 if not
                                               known */
    size_t outlier_count;
    struct outlier outliers[NODE_RESULTS_OUTLIERS]; /* the worst first */
};

/* What some nodes got from one path at the same time, in all. */
struct round {
    size_t nodes;
    double stream[NODE_RESULTS_PATHS], random[NODE_RESULTS_PATHS];
};

struct node_results {
    double time;              /* since 1970 */
    double earlier_time;      /* of the results that it was compared with, or 0 */
    struct string_list paths; /* "" is each node's own best scratch directory */
    char *command;
    size_t count;
    struct entry *entries; /* in the order of hostlist_sort */
    size_t column_count, round_count;
    struct column columns[NODE_RESULTS_COLUMNS];
    struct round rounds[NODE_RESULTS_ROUNDS];
};

/* Makes `count` entries with no names and no figures, once the paths are set. False if memory runs
 * out. */
bool node_results_allocate(struct node_results *node_results, size_t count);
void node_results_free(struct node_results *node_results);

double node_results_value(const struct entry *entry, const struct column *column);

/* "scratch" for "". */
const char *node_results_path_name(const struct node_results *node_results, int path);

/* Whether anything is wrong with a node that was measured. */
bool entry_is_outlier(const struct entry *entry);

bool entry_is_outlier_in(const struct entry *entry, size_t column);

/* The logarithm of how many times worse it is, and infinite for a failure. */
double outlier_severity(const struct outlier *outlier);

/* The odd nodes as a list with ranges, which the caller frees. */
char *node_results_outliers(const struct node_results *node_results);
