#include "probe/advice.h"

#include "probe/readers.h"
#include "util/quote.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The most milliseconds that a random read takes on local flash, and on a local disk that spins.
 * Cloud disks take longer than the first. */
static const double local_flash = 0.4, local_platter = 20;

/* The most milliseconds that a lookup takes on a healthy server in the same building. */
static const double nearby_server = 3;

/* The share of its rated clock that a CPU keeps while all its cores run vector code. */
static const double under_load = 0.75;

static const double noticeable_share = 0.2, slow_core = 0.67, least_room = 256e6;

enum storage_kind measured_kind(const struct path_result *result)
{
    double latency = result->figures[FIG_RANDOM_READ];
    if (isnan(latency))
        return STORAGE_UNKNOWN;
    return latency < (result->chain.spins ? local_platter : local_flash) ? STORAGE_LOCAL
                                                                         : STORAGE_NETWORK;
}

double expected_of_path(const struct path_result *result, enum figure figure)
{
    if (figure == FIG_RANDOM_READ && result->chain.kind == STORAGE_LOCAL)
        return result->chain.spins ? local_platter : local_flash;
    return figure == FIG_LOOKUP && result->chain.kind == STORAGE_NETWORK ? nearby_server
                                                                         : (double)NAN;
}

double expected_of_node(const struct node_result *result, enum figure figure)
{
    return figure == FIG_CLOCK || figure == FIG_SLOWEST_CLOCK
               ? result->figures[FIG_RATED_CLOCK] * under_load
               : (double)NAN;
}

static bool looks_local(const struct path_result *result)
{
    return result->chain.kind == STORAGE_LOCAL || result->chain.kind == STORAGE_MEMORY;
}

const char *disagreement(const struct path_result *result)
{
    enum storage_kind measured = measured_kind(result);
    bool is_disk = result->chain.kind == STORAGE_UNKNOWN && result->chain.count > 1;
    if (measured == STORAGE_NETWORK && (looks_local(result) || is_disk))
        return "looks local, answers like a network disk or an overloaded one";
    if (measured == STORAGE_LOCAL && result->chain.kind == STORAGE_NETWORK)
        return "is on the network, answers like a local disk; a cache may be answering";
    return NULL;
}

bool is_really_local(const struct path_result *result)
{
    enum storage_kind measured = measured_kind(result);
    return result->status == PATH_OK && result->chain.kind != STORAGE_NETWORK &&
           measured != STORAGE_NETWORK && (looks_local(result) || measured == STORAGE_LOCAL);
}

/* A disk is better than RAM, which counts against the job's memory. Among paths on one disk the
 * last is chosen, since the default list has the scratch directories after the working directory,
 * the home and "/". */
const struct path_result *best_cache(const struct path_result *results, size_t count)
{
    const struct path_result *best = NULL;
    for (const struct path_result *at = results; at < results + count; at++) {
        if (!is_really_local(at) || !at->writable || !(at->figures[FIG_FREE] >= least_room))
            continue;
        bool in_memory = at->chain.kind == STORAGE_MEMORY;
        if (!best || (in_memory != (best->chain.kind == STORAGE_MEMORY)
                          ? !in_memory
                          : at->device == best->device ||
                                at->figures[FIG_STREAM_PEAK] > best->figures[FIG_STREAM_PEAK]))
            best = at;
    }
    return best;
}

/* The directory in `parent` to suggest for --cache. It is absolute, because the advice is likely to
 * be pasted into a script that runs elsewhere. */
static struct shown suggested_cache(const char *parent)
{
    char real[PATH_MAX];
    char dir[PATH_MAX + 32];
    if (*parent != '/' && realpath(parent, real))
        parent = real;
    snprintf(dir, sizeof dir, "%s%shither-%u", parent, parent[strlen(parent) - 1] == '/' ? "" : "/",
             (unsigned)geteuid());
    return show_word(dir);
}

static void explain_cache(const struct path_result *results, size_t count, struct string_list *out)
{
    const struct path_result *best = best_cache(results, count);
    if (!best && count == 1 && results->status != PATH_OK)
        return;
    if (!best) {
        string_list_add(
            out, count > 1 ? "None of these is a local folder that could hold a cache."
                           : "This is no place for a cache. 'hither probe' alone looks for one.");
        return;
    }
    string_list_addf(out, "For a cache, use %s, with %s free%s: hither run --cache %s", best->path,
                     format_figure(FIG_FREE, best->figures[FIG_FREE]).text,
                     best->chain.kind == STORAGE_MEMORY ? " (it is RAM, and counts against the job)"
                                                        : "",
                     suggested_cache(best->path).text);
}

static void explain_loader(const struct path_result *result, struct string_list *out)
{
    const double *figures = result->figures;
    if (isnan(figures[FIG_RANDOM_PEAK]) || figures[FIG_RANDOM_RATE] <= 0)
        return;
    double jobs = fmax(1, round(figures[FIG_RANDOM_PEAK] / figures[FIG_RANDOM_RATE]));
    char streams[64] = "";
    if (figures[FIG_STREAM] > 0 && figures[FIG_STREAM_PEAK] > 0)
        snprintf(streams, sizeof streams, ", or %.0f with a stream each",
                 fmax(1, round(figures[FIG_STREAM_PEAK] / figures[FIG_STREAM])));
    string_list_addf(
        out,
        "On %s, a loader that reads at random gets %s with one worker. Through this node, the "
        "storage can feed %s %.0f such job%s at once%s.",
        result->path, format_figure(FIG_RANDOM_RATE, figures[FIG_RANDOM_RATE]).text,
        figures[FIG_RANDOM_READERS] >= MOST_RANDOM_READERS ? "at least" : "about", jobs,
        jobs < 2 ? "" : "s", streams);
}

static void explain_node(const double *figures, struct string_list *out)
{
    if (figures[FIG_CPU_QUOTA] < figures[FIG_CPUS])
        string_list_addf(out,
                         "Programs see %.0f CPUs here, but a quota allows %.3g. Start no more "
                         "threads than that.",
                         figures[FIG_CPUS], figures[FIG_CPU_QUOTA]);
    else if (figures[FIG_SLOWEST_CORE] < slow_core * figures[FIG_ALL_CORES] / figures[FIG_CPUS])
        string_list_addf(out,
                         "CPU %.0f is much slower than the others, and will hold back threads "
                         "that wait for each other.",
                         figures[FIG_SLOWEST_CPU]);
    else if (figures[FIG_CLOCK] < figures[FIG_RATED_CLOCK] / 2)
        string_list_addf(out, "These CPUs give %s, though they are rated at %s.",
                         format_figure(FIG_CLOCK, figures[FIG_CLOCK]).text,
                         format_figure(FIG_CLOCK, figures[FIG_RATED_CLOCK]).text);
    if (figures[FIG_OTHER_LOAD] > noticeable_share)
        string_list_addf(out, "Other processes are using %s of these CPUs.",
                         format_figure(FIG_OTHER_LOAD, figures[FIG_OTHER_LOAD]).text);
    if (figures[FIG_STEAL] > noticeable_share)
        string_list_addf(out, "The host of this virtual machine takes %s of its CPUs.",
                         format_figure(FIG_STEAL, figures[FIG_STEAL]).text);
    if (figures[FIG_THERMAL_EVENTS] > 0)
        string_list_add(out, "The CPUs slowed down for heat during the probe.");
}

void explain_probe(const struct path_result *results, size_t count, const struct node_result *node,
                   struct string_list *out)
{
    explain_cache(results, count, out);
    for (const struct path_result *at = results; at < results + count; at++)
        if (!at->same_as && (at->chain.kind != STORAGE_MEMORY || count == 1))
            explain_loader(at, out);
    explain_node(node->figures, out);
}
