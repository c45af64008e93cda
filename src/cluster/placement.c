#include "cluster/placement.h"

#include "node/kernel.h"
#include "sys/numbers.h"
#include "util/files.h"
#include "util/replace.h"
#include "util/units.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <sys/stat.h>

/* In the state directory. A claim is a file that is named for the data, and holds a list of nodes.
 */
#define CLAIMS "claims-v1"

/* What a job commonly gets from busy shared storage: bytes a second, and seconds for each file. */
static const double usual_rate = 50e6, file_cost = 0.001;

/* Nodes within this of the best share are as good, and a smaller share is not worth a wait. */
static const double as_good = 0.1;

enum { CLAIM_LIFETIME = 10 * MINUTE, LONGEST_CLAIM = 4096 };

/* How many sets of holders the scheduler is asked about, each wider than the last. */
enum { MOST_TIERS = 3 };

/* Slurm takes a job with no time limit to last a year, so a wait of this order is not known. */
static const usec_t unknown_wait = (usec_t)180 * 24 * 60 * MINUTE;

double placement_fetch_seconds(uint64_t bytes, uint64_t files)
{
    return (double)bytes / usual_rate + (double)files * file_cost;
}

/* About how many seconds it takes to fetch a share of the data. */
static double fetch_cost(const struct locality *locality, double share)
{
    return share * placement_fetch_seconds(locality->bytes, locality->files);
}

static bool is_eligible(const struct cluster_node *node, const struct string_list *excluded)
{
    return (node->state == NODE_READY || node->state == NODE_BUSY) &&
           !hostlist_has(excluded, node->name);
}

/* Gives the sorted nodes of a claim, if it exists. One that has expired is removed. */
static void read_claim(const char *state, const char *entry, struct string_list *out)
{
    char path[PATH_MAX];
    char list[LONGEST_CLAIM];
    struct stat st;
    snprintf(path, sizeof path, "%s/" CLAIMS "/%s", state, entry);
    if (*entry == '.' || stat(path, &st) < 0)
        return;
    if (usec_from_timespec(st.st_mtim) + CLAIM_LIFETIME < clock_read(CLOCK_REALTIME))
        (void)remove(path);
    else if (kernel_read(list, sizeof list, "%s", path) > 0)
        (void)hostlist_expand(list, out, &(struct error){0});
    hostlist_sort(out);
}

/* The node with most idle CPUs among those that have the fewest claims, or NULL if all are busy. */
static const struct cluster_node *
least_claimed(const struct cluster *cluster, const struct string_list *excluded, const char *state)
{
    char path[PATH_MAX];
    AUTO_FREE unsigned *claims = calloc(cluster->count, sizeof *claims);
    snprintf(path, sizeof path, "%s/" CLAIMS, state);
    AUTO_CLOSEDIR DIR *dir = claims ? opendir(path) : NULL;
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        AUTO(string_list_clear) struct string_list names = {0};
        read_claim(state, entry->d_name, &names);
        for (size_t i = 0; i < names.count; i++) {
            const struct cluster_node *node = cluster_find(cluster, names.items[i]);
            if (node)
                claims[node - cluster->nodes]++;
        }
    }
    const struct cluster_node *best = NULL;
    for (size_t i = 0, chosen = 0; claims && i < cluster->count; i++) {
        const struct cluster_node *node = &cluster->nodes[i];
        if (node->state == NODE_READY && is_eligible(node, excluded) &&
            (!best || claims[i] < claims[chosen] ||
             (claims[i] == claims[chosen] && node->idle_cpus > best->idle_cpus)))
            best = &cluster->nodes[chosen = i];
    }
    return best;
}

/* The search for nodes to prefer. */
struct search {
    const struct cluster *cluster;
    const struct submission *job;
    const struct queue *queue;
    struct estimate anywhere; /* for the job with no preference */
    usec_t asked;             /* when that was asked for, on time_now; 0 before */
    bool is_over;             /* nodes are preferred, or other nodes would fare no better */
    struct preference *out;
};

static void estimate_free(struct estimate *estimate)
{
    string_list_clear(&estimate->nodes);
}

/* Prefers no node. The first reason stands, since it is about the best nodes. */
__attribute__((format(printf, 2, 3))) static void reject(struct search *search, const char *format,
                                                         ...)
{
    char *reason = search->out->reason;
    va_list arguments;
    va_start(arguments, format);
    if (!*reason) {
        size_t length = (size_t)snprintf(reason, PLACEMENT_REASON, "taking any node, as ");
        vsnprintf(reason + length, PLACEMENT_REASON - length, format, arguments);
    }
    va_end(arguments);
    preference_free(search->out);
}

static void prefer(struct search *search, const char *list, double share, const char *remark)
{
    struct preference *out = search->out;
    search->is_over = true;
    if (out->is_claim)
        snprintf(out->reason, PLACEMENT_REASON,
                 "no usable node holds the data yet; preferring %.700s for %s, so that its jobs "
                 "stay together%s",
                 list, format_duration(out->wait).text, remark);
    else
        snprintf(out->reason, PLACEMENT_REASON,
                 "preferring %.700s, with %.0f%% of the %s, for %s%s", list, floor(share * 100),
                 format_size(search->job->locality->bytes).text, format_duration(out->wait).text,
                 remark);
}

/* Asks about the job on any node, unless that is done. False if the search is over. */
static bool estimate_anywhere(struct search *search)
{
    const struct queue *queue = search->queue;
    struct error error;
    if (search->asked || search->is_over)
        return !search->is_over;
    search->asked = time_now();
    search->is_over = queue->estimate(queue->context, NULL, &search->anywhere, &error) < 0;
    if (search->is_over)
        reject(search, "Slurm gives no start time for the job: %.700s", error.text);
    return !search->is_over;
}

static size_t count_ready(const struct cluster *cluster, const struct string_list *names)
{
    size_t ready = 0;
    for (size_t i = 0; i < names->count; i++) {
        const struct cluster_node *node = cluster_find(cluster, names->items[i]);
        ready += node && node->state == NODE_READY;
    }
    return ready;
}

/* Where Slurm cannot say when a node will be free, a wait up to this long is risked all the same.
 * Jobs whose data is that small tend to be short, and so are those beside them. */
static const usec_t worth_the_risk = MINUTE;

/* Slurm adds the same guess for the jobs in the queue to every start, so only the difference
 * between two starts means something. "Now" has moved on between them, and is in whole seconds. */
static void weigh_wait(struct search *search, const char *list, double share, usec_t start)
{
    const struct preference *out = search->out;
    usec_t later = start - min_u64(start, search->anywhere.start);
    usec_t slack = time_now() - search->asked + SECOND;
    bool is_unknown = later > unknown_wait || (start > clock_read(CLOCK_REALTIME) + unknown_wait &&
                                               !count_ready(search->cluster, &out->nodes));
    char remark[100] = "";
    if (search->queue->has_dependency) {
        prefer(search, list, share, "");
    } else if (is_unknown && (search->job->has_wait || out->wait <= worth_the_risk)) {
        prefer(search, list, share, "; Slurm cannot say when the job would start there");
    } else if (is_unknown) {
        reject(search,
               "Slurm cannot say when the job would start on %.700s, and there is no --wait", list);
    } else if (later > slack && later - slack > out->wait) {
        reject(search, "Slurm expects the job to start %s later on %.700s, which is worth only %s",
               format_duration(later).text, list, format_duration(out->wait).text);
    } else {
        if (later > slack)
            snprintf(remark, sizeof remark, "; Slurm expects the job to start %s later there",
                     format_duration(later).text);
        prefer(search, list, share, remark);
    }
}

/* Sorts the nodes into the preference's two lists. False if that leaves nothing to choose. */
static bool divide(struct search *search, const struct string_list *names)
{
    const struct cluster *cluster = search->cluster;
    struct preference *out = search->out;
    bool is_complete = true;
    for (const struct cluster_node *at = cluster->nodes; at < cluster->nodes + cluster->count;
         at++) {
        bool is_good = is_eligible(at, search->queue->excluded) && hostlist_has(names, at->name);
        is_complete &= string_list_add(is_good ? &out->nodes : &out->others, at->name);
    }
    if (!is_complete || !out->nodes.count)
        preference_free(out);
    else if (!out->wait)
        reject(search, "it is not to wait");
    else if (!out->others.count)
        reject(search, "all are as good");
    return out->nodes.count;
}

/* Prefers the nodes in `names`, which spare the job this share of its fetching, if they can run it
 * and are worth their wait. */
static void try_nodes(struct search *search, const struct string_list *names, double share)
{
    const struct submission *job = search->job;
    const struct queue *queue = search->queue;
    struct preference *out = search->out;
    if (search->is_over)
        return;
    out->wait = usec_from_seconds(
        ceil(job->has_wait ? usec_to_seconds(job->wait) : fetch_cost(job->locality, share)));
    if (!divide(search, names) || !estimate_anywhere(search))
        return;
    AUTO(estimate_free) struct estimate there = {0};
    AUTO_FREE char *compressed = hostlist_compress(&out->nodes);
    const char *list = compressed ? compressed : "them";
    struct error error;
    int code = queue->estimate(queue->context, &out->others, &there, &error);
    search->is_over = code && code != -ENODEV;
    if (search->is_over)
        reject(search, "Slurm gives no start time for the job: %.700s", error.text);
    else if (code)
        reject(search, "the job does not fit on %.400s (%.400s)", list, error.text);
    else if (there.cpus < search->anywhere.cpus && there.nodes.count < search->anywhere.nodes.count)
        reject(search, "the job would get fewer nodes from %.700s", list); /* as with -N1-8 */
    else
        weigh_wait(search, list, share, there.start);
}

/* Each tier adds the nodes with the next lower share to those before it. False if no usable node
 * holds enough of the data. */
static bool try_holders(struct search *search)
{
    const struct cluster *cluster = search->cluster;
    AUTO(string_list_clear) struct string_list names = {0};
    AUTO_FREE double *shares = calloc(cluster->count, sizeof *shares); /* 0 once it is in a tier */
    for (size_t i = 0; shares && i < cluster->count; i++)
        if (is_eligible(&cluster->nodes[i], search->queue->excluded))
            shares[i] = locality_fraction(search->job->locality, cluster->nodes[i].name);
    for (int tier = 0; shares && tier < MOST_TIERS && !search->is_over; tier++) {
        double best = 0;
        for (size_t i = 0; i < cluster->count; i++)
            best = fmax(best, shares[i]);
        if (best < as_good)
            break;
        for (size_t i = 0; i < cluster->count; i++)
            if (shares[i] > best - as_good && string_list_add(&names, cluster->nodes[i].name))
                shares[i] = 0;
        hostlist_sort(&names);
        try_nodes(search, &names, best);
    }
    return names.count;
}

/* For data that no node holds: the nodes that have a claim for it, or else the least claimed one,
 * or else those that the scheduler would take, if they have room. */
static void try_claims(struct search *search)
{
    const struct submission *job = search->job;
    AUTO(string_list_clear) struct string_list names = {0};
    char entry[20];
    snprintf(entry, sizeof entry, "%016" PRIx64, job->locality->fingerprint);
    search->out->is_claim = true;
    read_claim(job->state, entry, &names);
    try_nodes(search, &names, 1);
    string_list_clear(&names);
    const struct cluster_node *node =
        search->is_over ? NULL
                        : least_claimed(search->cluster, search->queue->excluded, job->state);
    if (node && string_list_add(&names, node->name))
        try_nodes(search, &names, 1);
    const struct string_list *taken = &search->anywhere.nodes;
    if (count_ready(search->cluster, taken) == taken->count)
        try_nodes(search, taken, 1);
}

void preference_find(const struct cluster *cluster, const struct submission *job,
                     const struct queue *queue, struct preference *out)
{
    struct search search = {cluster, job, queue, .out = out};
    *out = (struct preference){0};
    if (!try_holders(&search) && job->state && job->locality->bytes)
        try_claims(&search);
    if (!out->nodes.count)
        reject(&search, "no usable one holds the data");
    estimate_free(&search.anywhere);
}

void preference_free(struct preference *preference)
{
    string_list_clear(&preference->nodes);
    string_list_clear(&preference->others);
}

void preference_claim(const struct preference *preference, const struct submission *job)
{
    char path[PATH_MAX];
    if (!preference->is_claim || !preference->nodes.count)
        return;
    int length = snprintf(path, sizeof path, "%s/" CLAIMS, job->state);
    if (length >= PATH_MAX - 20 || make_dirs(path) < 0)
        return;
    snprintf(path + length, 20, "/%016" PRIx64, job->locality->fingerprint);
    AUTO_FREE char *list = hostlist_compress(&preference->nodes);
    if (list && strlen(list) < LONGEST_CLAIM)
        (void)replace_file(path, list, strlen(list));
}
