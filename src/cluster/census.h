/* The results of many nodes, and what stands out among them. */
#pragma once

#include "cluster/fleet.h"
#include "cluster/hostlist.h"
#include "measure/results.h"

enum { CENSUS_PATHS = 8, CENSUS_ODDITIES = 8, CENSUS_ROUNDS = 18 };
enum { CENSUS_COLUMNS = 7 + 4 * CENSUS_PATHS, NO_PATH = -1 };

/* One figure that is compared: of the node, of its command, or of one path. */
struct column {
    enum figure figure;
    int path;
    double median, earlier; /* over all nodes, now and in the saved results; NAN if not known */
    bool is_private;        /* the path is on each node's own disk */
    bool has_worsened;      /* clearly, on the whole */
};

struct oddity {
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

    double slowness[CENSUS_COLUMNS];  /* times worse than its like's median; NAN if not known */
    double corrected[CENSUS_COLUMNS]; /* for what befell a healthy node beside it; 0 if not known */
    size_t oddity_count;
    struct oddity oddities[CENSUS_ODDITIES]; /* the worst first */
};

/* What some nodes got from one path at the same time, in all. */
struct round {
    size_t nodes;
    double stream[CENSUS_PATHS], random[CENSUS_PATHS];
};

struct census {
    double time;              /* since 1970 */
    double earlier_time;      /* of the results that it was compared with, or 0 */
    struct string_list paths; /* "" is each node's own best scratch folder */
    char *command;
    size_t count;
    struct entry *entries; /* in the order of hostlist_sort */
    size_t column_count, round_count;
    struct column columns[CENSUS_COLUMNS];
    struct round rounds[CENSUS_ROUNDS];
};

/* Makes `count` entries with no names and no figures, once the paths are set. False if memory runs
 * out. */
bool census_allocate(struct census *census, size_t count);
void census_free(struct census *census);

double census_value(const struct entry *entry, const struct column *column);

/* "scratch" for "". */
const char *census_path_name(const struct census *census, int path);

/* Whether anything is wrong with a node that was measured. */
bool entry_is_odd(const struct entry *entry);

bool entry_is_odd_in(const struct entry *entry, size_t column);

/* The logarithm of how many times worse it is, and infinite for a failure. */
double oddity_severity(const struct oddity *oddity);

/* The odd nodes as a list with ranges, which the caller frees. */
char *census_odd_nodes(const struct census *census);
