#include "cluster/placement.h"

#include "node/kernel.h"
#include "util/files.h"
#include "util/replace.h"
#include "util/units.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <sys/stat.h>

/* In the state directory. A claim is a file that is named for the data, and holds a node's name. */
#define CLAIMS "claims-v1"

/* What a job commonly gets from busy shared storage: bytes a second, and seconds for each file. */
static const double usual_rate = 50e6, file_cost = 0.001;

/* Nodes within this of the best share are as good, and a smaller share is not worth a wait. */
static const double as_good = 0.1;

enum { CLAIM_LIFETIME = 10 * MINUTE };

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
           !string_list_has(excluded, node->name);
}

/* Whether the claim exists. One that has expired is removed. */
static bool read_claim(const char *state, const char *entry, char out[static HOST_NAME])
{
    char path[PATH_MAX];
    struct stat st;
    snprintf(path, sizeof path, "%s/" CLAIMS "/%s", state, entry);
    if (*entry == '.' || stat(path, &st) < 0)
        return false;
    if (usec_from_timespec(st.st_mtim) + CLAIM_LIFETIME < clock_read(CLOCK_REALTIME))
        (void)remove(path);
    return kernel_read(out, HOST_NAME, "%s", path) > 0;
}

/* The node for data that none holds yet: the one that has a claim for it. Failing that, the one
 * with most idle CPUs among those that have the fewest claims for other data. */
static const struct cluster_node *choose_to_claim(const struct cluster *cluster,
                                                  const struct locality *locality,
                                                  const struct string_list *excluded,
                                                  const char *state)
{
    char text[PATH_MAX];
    char name[HOST_NAME];
    snprintf(text, sizeof text, "%016" PRIx64, locality->fingerprint);
    const struct cluster_node *best =
        read_claim(state, text, name) ? cluster_find(cluster, name) : NULL;
    if (best && is_eligible(best, excluded))
        return best;
    AUTO_FREE unsigned *claims = calloc(cluster->count, sizeof *claims);
    snprintf(text, sizeof text, "%s/" CLAIMS, state);
    AUTO_CLOSEDIR DIR *dir = claims ? opendir(text) : NULL;
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (read_claim(state, entry->d_name, name) && (best = cluster_find(cluster, name)))
            claims[best - cluster->nodes]++;
    best = NULL;
    for (size_t i = 0, chosen = 0; claims && i < cluster->count; i++) {
        const struct cluster_node *node = &cluster->nodes[i];
        if (node->state == NODE_READY && is_eligible(node, excluded) &&
            (!best || claims[i] < claims[chosen] ||
             (claims[i] == claims[chosen] && node->idle_cpus > best->idle_cpus)))
            best = &cluster->nodes[chosen = i];
    }
    return best;
}

static void explain(const struct locality *locality, double best, struct preference *out)
{
    AUTO_FREE char *list = hostlist_compress(&out->nodes);
    if (out->is_claim)
        snprintf(out->reason, PLACEMENT_REASON,
                 "no usable node holds the data yet; preferring %s for %s, so that its jobs stay "
                 "together",
                 list ? list : "", format_duration(out->wait).text);
    else
        snprintf(out->reason, PLACEMENT_REASON, "preferring %.800s, with %.0f%% of the %s, for %s",
                 list ? list : "", floor(best * 100), format_size(locality->bytes).text,
                 format_duration(out->wait).text);
}

void preference_find(const struct cluster *cluster, const struct submission *job,
                     const struct string_list *excluded, struct preference *out)
{
    const struct locality *locality = job->locality;
    double best = 0;
    bool is_complete = true;
    for (const struct cluster_node *at = cluster->nodes; at < cluster->nodes + cluster->count; at++)
        best = fmax(best, is_eligible(at, excluded) ? locality_fraction(locality, at->name) : 0);
    const struct cluster_node *claimed =
        best < as_good && job->state && locality->bytes
            ? choose_to_claim(cluster, locality, excluded, job->state)
            : NULL;
    *out = (struct preference){.is_claim = claimed};
    double seconds =
        job->has_wait ? usec_to_seconds(job->wait) : fetch_cost(locality, claimed ? 1 : best);
    out->wait = usec_from_seconds(ceil(seconds));
    for (const struct cluster_node *at = cluster->nodes;
         is_complete && at < cluster->nodes + cluster->count; at++) {
        bool is_good = claimed ? at == claimed
                               : best >= as_good && is_eligible(at, excluded) &&
                                     locality_fraction(locality, at->name) > best - as_good;
        is_complete = string_list_add(is_good ? &out->nodes : &out->others, at->name);
    }
    explain(locality, best, out);
    if (!is_complete || !out->nodes.count || !out->others.count || !out->wait) {
        snprintf(out->reason, PLACEMENT_REASON, "taking any node, as %s",
                 !out->nodes.count ? "no usable one holds the data"
                 : !out->wait      ? "it is not to wait"
                                   : "all are as good");
        preference_free(out);
    }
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
    (void)replace_file(path, preference->nodes.items[0], strlen(preference->nodes.items[0]));
}

/* A host's cost is the seconds to fetch what it lacks. If it has no idle CPU, the job's wait is
 * added, times the number of tasks that share a CPU. Ties go to more data, then to idle CPUs. */
const char *placement_choose_host(const struct submission *job,
                                  char reason[static PLACEMENT_REASON])
{
    const struct locality *locality = job->locality;
    const double wait = usec_to_seconds(job->has_wait ? job->wait : MINUTE);
    const char *best = NULL;
    double least = HUGE_VAL;
    for (size_t i = 0; i < json_array_size(job->hosts); i++) {
        const json_t *answer = json_array_get(job->hosts, i);
        const char *name = json_string_value(json_object_get(answer, "name"));
        double cpus = json_number_value(json_object_get(answer, "cpus"));
        double idle = cpus - json_number_value(json_object_get(answer, "busy_cpus"));
        double crowding =
            fmax(1, json_number_value(json_object_get(answer, "load")) / fmax(1, cpus));
        if (cpus < 1 || !json_is_true(json_object_get(answer, "has_folder")))
            continue;
        double share = locality_fraction(locality, name);
        double cost = fetch_cost(locality, 1 - share) + (1 - share) * 1e-3 - idle * 1e-6 +
                      (idle < 0.5 ? wait * crowding : 0);
        if (cost < least) {
            least = cost;
            best = name;
            snprintf(reason, PLACEMENT_REASON,
                     "running on %s, which has %.0f%% of the %s, and %.0f of %.0f CPUs idle", name,
                     floor(share * 100), format_size(locality->bytes).text, fmax(0, idle), cpus);
        }
    }
    return best;
}
