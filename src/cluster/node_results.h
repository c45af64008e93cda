/* The results of `hither nodes`: a table with an entry for each node and a column for each figure,
 * and its JSON form, which --json prints and --save keeps. outliers.h compares the entries. */
#pragma once

#include "cluster/cluster.h"
#include "cluster/hostlist.h"
#include "probe/results.h"

enum { NODE_RESULTS_PATHS = 8, NODE_RESULTS_ROUNDS = 18 };
enum { NODE_RESULTS_COLUMNS = 7 + 4 * NODE_RESULTS_PATHS, NO_PATH = -1 };

/* A node can be an outlier once in each column, and fail on each path and with the command. */
enum { NODE_RESULTS_OUTLIERS = NODE_RESULTS_COLUMNS + NODE_RESULTS_PATHS + 1 };

/* One figure that is compared: of the node, of its command, or of one path. */
struct column {
    enum figure figure;
    int path;
    double median, earlier; /* over all nodes, now and in the saved results; NAN if not known */
    bool is_private;        /* the path is on each node's own disk */
    bool has_worsened;      /* the median is clearly worse than the earlier one */
    /* For shared storage that is clearly worse from every node than healthy storage is, what that
     * gives; otherwise 0. */
    double expected;
};

/* What a node's figure is held against. */
enum yardstick { AGAINST_PEERS, AGAINST_EARLIER, AGAINST_HARDWARE };

/* A figure in which a node is much worse than usual, or a failure that others do not have. */
struct outlier {
    size_t column; /* SIZE_MAX if the path, or with NO_PATH the command, has failed */
    int path;
    double value, usual;
    enum yardstick against; /* where `usual` comes from */
};

struct entry {
    char name[HOST_NAME];
    enum node_state state;
    char reason[NODE_REASON];
    struct node_result node; /* its figures have FIG_JOB too */
    struct path_result *paths;
    unsigned repeats; /* how often it was measured again as an outlier */

    int job_status; /* -1 if there was no command */
    char *record;   /* of the command, as JSON; may be NULL */
    char cause[32], explanation[RESULT_TEXT];

    /* By column: how many times worse than the median of its peers it is; NAN if not known. */
    double slowness[NODE_RESULTS_COLUMNS];
    /* By column: its figure without the slowdown that a control node saw too; 0 if not known. */
    double corrected[NODE_RESULTS_COLUMNS];
    size_t outlier_count;
    struct outlier outliers[NODE_RESULTS_OUTLIERS]; /* the worst first */
};

/* The total throughput of each path while some nodes read it at the same time. */
struct round {
    size_t nodes;
    double stream[NODE_RESULTS_PATHS], random[NODE_RESULTS_PATHS];
};

struct node_results {
    usec_t time;              /* of the measurement, on CLOCK_REALTIME */
    usec_t earlier_time;      /* of the results that it was compared with, or 0 */
    struct string_list paths; /* "" is each node's own best scratch directory */
    char *command;
    size_t count;
    struct entry *entries; /* in the order of hostlist_sort */
    size_t column_count, round_count;
    struct column columns[NODE_RESULTS_COLUMNS]; /* the node's, each path's, and the command's */
    struct round rounds[NODE_RESULTS_ROUNDS];
};

/* Makes `count` empty entries, once the paths are set. Returns 0 or -ENOMEM. */
int node_results_allocate(struct node_results *results, size_t count);
void node_results_free(struct node_results *results);

/* A node's figure in a column, or NAN if it has none. */
double node_results_value(const struct entry *entry, const struct column *column);

/* The path of this number as users see it, which is "scratch" for "". */
const char *node_results_path_name(const struct node_results *results, int path);

/* Whether the path of this number, or with NO_PATH the command, has failed on a node. */
bool entry_has_failed(const struct entry *entry, int path);

/* Whether that has worked on any node. */
bool node_results_any_works(const struct node_results *results, int path);

/* The results in their stored format. */
json_t *node_results_json(const struct node_results *results);

/* Read that format, from a file or from JSON. They restore the figures, but not the outliers. */
int node_results_load(const char *path, struct node_results *out, struct error *error);
int node_results_parse(const json_t *root, struct node_results *out, struct error *error);

/* Whether the file starts as saved results do. */
bool node_results_is_at(const char *path);
