#include "cluster/placement.h"

#include "node/kernel.h"
#include "util/files.h"
#include "util/replace.h"
#include "util/units.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CLAIMS "claims-v1"

/* What a job commonly gets from shared storage that others use too, and pays for each file. */
static const double usual_rate = 50e6, file_cost = 0.001;

/* Nodes within this of the best share are as good, and a smaller share is not worth a wait. */
static const double as_good = 0.1;

enum { CLAIM_LIFE = 600 };

/* About how many seconds it takes to fetch a share of the data. */
static double fetch_cost(const struct holders *holders, double share)
{
    return share * ((double)holders->bytes / usual_rate + (double)holders->files * file_cost);
}

static bool is_eligible(const struct fleet_node *node, const struct string_list *barred)
{
    return (node->state == NODE_READY || node->state == NODE_BUSY) &&
           !string_list_has(barred, node->name);
}

static bool read_claim(const char *state, const char *entry, char out[static HOST_NAME])
{
    char path[PATH_MAX];
    struct stat st;
    snprintf(path, sizeof path, "%s/" CLAIMS "/%s", state, entry);
    if (*entry == '.' || stat(path, &st) < 0)
        return false;
    if (st.st_mtime + CLAIM_LIFE < time(NULL))
        (void)remove(path);
    return kernel_read(out, HOST_NAME, "%s", path) > 0;
}

/* The node that a job for this data was lately sent to. Or else the one with most idle CPUs, among
 * those that the fewest other data are on their way to. */
static const struct fleet_node *choose_first(const struct fleet *fleet,
                                             const struct holders *holders,
                                             const struct string_list *barred, const char *state)
{
    char text[PATH_MAX];
    char name[HOST_NAME];
    snprintf(text, sizeof text, "%016" PRIx64, holders->fingerprint);
    const struct fleet_node *best = read_claim(state, text, name) ? fleet_find(fleet, name) : NULL;
    if (best && is_eligible(best, barred))
        return best;
    unsigned *claims = calloc(fleet->count, sizeof *claims);
    snprintf(text, sizeof text, "%s/" CLAIMS, state);
    DIR *dir = claims ? opendir(text) : NULL;
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (read_claim(state, entry->d_name, name) && (best = fleet_find(fleet, name)))
            claims[best - fleet->nodes]++;
    best = NULL;
    for (size_t i = 0, chosen = 0; claims && i < fleet->count; i++) {
        const struct fleet_node *node = &fleet->nodes[i];
        if (node->state == NODE_READY && is_eligible(node, barred) &&
            (!best || claims[i] < claims[chosen] ||
             (claims[i] == claims[chosen] && node->idle_cpus > best->idle_cpus)))
            best = &fleet->nodes[chosen = i];
    }
    if (dir)
        closedir(dir);
    free(claims);
    return best;
}

static void explain(const struct holders *holders, double best, struct preference *out)
{
    char *list = hostlist_compress(&out->nodes);
    if (out->is_claim)
        snprintf(out->reason, PLACEMENT_REASON,
                 "no usable node holds the data yet; preferring %s for %s, so that its jobs stay "
                 "together",
                 list ? list : "", format_seconds(out->wait).text);
    else
        snprintf(out->reason, PLACEMENT_REASON, "preferring %.800s, with %.0f%% of the %s, for %s",
                 list ? list : "", floor(best * 100), format_size(holders->bytes).text,
                 format_seconds(out->wait).text);
    free(list);
}

bool preference_find(const struct fleet *fleet, const struct holders *holders,
                     const struct string_list *barred, const char *state, double wait,
                     struct preference *out)
{
    double best = 0;
    bool fine = true;
    for (const struct fleet_node *at = fleet->nodes; at < fleet->nodes + fleet->count; at++)
        best = fmax(best, is_eligible(at, barred) ? holders_fraction(holders, at->name) : 0);
    const struct fleet_node *first = best < as_good && state && holders->bytes
                                         ? choose_first(fleet, holders, barred, state)
                                         : NULL;
    *out = (struct preference){.is_claim = first};
    out->wait = ceil(wait >= 0 ? wait : fetch_cost(holders, first ? 1 : best));
    for (const struct fleet_node *at = fleet->nodes; fine && at < fleet->nodes + fleet->count;
         at++) {
        bool is_good = first ? at == first
                             : best >= as_good && is_eligible(at, barred) &&
                                   holders_fraction(holders, at->name) > best - as_good;
        fine = string_list_add(is_good ? &out->nodes : &out->others, at->name);
    }
    explain(holders, best, out);
    if (!out->nodes.count || !out->others.count || out->wait <= 0) {
        snprintf(out->reason, PLACEMENT_REASON, "taking any node, as %s",
                 !out->nodes.count ? "no usable one holds the data"
                 : out->wait <= 0  ? "it is not to wait"
                                   : "all are as good");
        preference_free(out);
    }
    return fine;
}

void preference_free(struct preference *preference)
{
    string_list_clear(&preference->nodes);
    string_list_clear(&preference->others);
}

void preference_claim(const struct preference *preference, const struct holders *holders,
                      const char *state)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path - 20, "%s/" CLAIMS, state ? state : "");
    if (!state || !preference->is_claim || !preference->nodes.count || length >= PATH_MAX - 20 ||
        make_dirs(path) < 0)
        return;
    snprintf(path + length, 20, "/%016" PRIx64, holders->fingerprint);
    (void)replace_file(path, preference->nodes.items[0], strlen(preference->nodes.items[0]));
}

/* A machine with no idle CPU costs as much as `wait`, and more the longer its queue. */
const json_t *placement_among(const json_t *answers, const struct holders *holders, double wait,
                              char reason[static PLACEMENT_REASON])
{
    enum { USUAL_WAIT = 60 };
    const json_t *best = NULL;
    double least = HUGE_VAL;
    for (size_t i = 0; i < json_array_size(answers); i++) {
        const json_t *answer = json_array_get(answers, i);
        const char *name = json_string_value(json_object_get(answer, "name"));
        double cpus = json_number_value(json_object_get(answer, "cpus"));
        double idle = cpus - json_number_value(json_object_get(answer, "busy_cpus"));
        double crowding =
            fmax(1, json_number_value(json_object_get(answer, "load")) / fmax(1, cpus));
        if (cpus < 1 || !json_is_true(json_object_get(answer, "has_folder")))
            continue;
        double share = holders_fraction(holders, name);
        double cost = fetch_cost(holders, 1 - share) + (1 - share) * 1e-3 - idle * 1e-6 +
                      (idle < 0.5 ? (wait >= 0 ? wait : USUAL_WAIT) * crowding : 0);
        if (cost < least) {
            least = cost;
            best = answer;
            snprintf(reason, PLACEMENT_REASON,
                     "running on %s, which has %.0f%% of the %s, and %.0f of %.0f CPUs idle", name,
                     floor(share * 100), format_size(holders->bytes).text, fmax(0, idle), cpus);
        }
    }
    return best;
}
