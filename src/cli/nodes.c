/* hither nodes: probes many nodes, and flags the odd ones. */
#include "view/nodes.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/page.h"
#include "cluster/node_results_file.h"
#include "cluster/survey.h"
#include "probe/path_probe.h"
#include "settings/settings.h"
#include "util/expand.h"
#include "util/json.h"
#include "util/quote.h"
#include "view/message.h"
#include "view/progress.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Seconds. Paths are probed on one node at a time, so each gets less the more there are. */
static const double least_time = 0.5, most_time = 2, all_paths_time = 120;

struct flags {
    char *partition, *reservation, *nodelist, *html, *save, *against;
    uint64_t time, timeout;
    bool json, read_only, together;
};

static bool show_progress(void *context, const char *doing, size_t done, size_t all)
{
    progress_show(context, "%s: %zu of %zu", doing, done, all);
    return !interrupt_came();
}

static void print_page(const void *node_results, FILE *out)
{
    node_results_print_html(node_results, out);
}

static void print_json(const void *node_results, FILE *out)
{
    json_print(node_results_json(node_results), out);
}

/* Whether each path and the command worked on some node. */
static bool has_results(const struct node_results *node_results)
{
    for (size_t path = 0; path <= node_results->paths.count; path++) {
        bool worked = false;
        for (const struct entry *at = node_results->entries;
             at < node_results->entries + node_results->count; at++)
            worked |= at->state == NODE_READY &&
                      (path < node_results->paths.count ? at->paths[path].status == PATH_OK
                                                        : at->job_status <= 0);
        if (!worked)
            return false;
    }
    return true;
}

static int present(const struct flags *flags, const struct node_results *node_results)
{
    bool any = has_results(node_results);
    /* What lacks figures must not replace an earlier day's. */
    bool saved = !flags->save || !any || page_save(flags->save, print_json, node_results);
    saved = (!flags->html || page_save(flags->html, print_page, node_results)) && saved;
    if (flags->json)
        print_json(node_results, stdout);
    else
        node_results_print(node_results, stdout);
    return any && saved ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* With neither paths nor a command, they are those of the earlier day, or else the working
 * directory and each node's scratch. */
static bool choose_paths(const struct settings *settings, const struct node_results *earlier,
                         struct node_results *node_results)
{
    const struct string_list *named = &settings->operands;
    bool fine = true;
    for (size_t i = 0; fine && i < named->count; i++)
        fine = string_list_take(&node_results->paths, absolute_path(named->items[i]));
    for (size_t i = 0; fine && !named->count && earlier && i < earlier->paths.count; i++)
        fine = string_list_add(&node_results->paths, earlier->paths.items[i]);
    if (settings->command)
        return fine && (node_results->command = quote_words(settings->command));
    return fine &&
           (node_results->paths.count || (string_list_take(&node_results->paths, getcwd(NULL, 0)) &&
                                          string_list_add(&node_results->paths, "")));
}

static int survey(const struct settings *settings, const struct flags *flags, struct fleet *fleet,
                  const struct node_results *earlier)
{
    struct node_results node_results = {0};
    struct progress progress = {.quiet = settings->quiet};
    char *dir = getcwd(NULL, 0);
    int error = choose_paths(settings, earlier, &node_results) ? 0 : -errno;
    double share = all_paths_time / (double)(fleet->count * node_results.paths.count + 1);
    struct survey survey = {
        .fleet = fleet,
        .node_results = &node_results,
        .earlier = earlier,
        .seconds = flags->time == SETTING_UNSET ? fmax(least_time, fmin(most_time, share))
                                                : (double)flags->time / 1e6,
        .read_only = flags->read_only,
        .together = flags->together,
        .command = settings->command,
        .dir = dir ? dir : "/",
        .timeout = (double)flags->timeout / 1e6,
        .progress = show_progress,
        .context = &progress,
    };
    interrupt_catch();
    if (!error)
        error = survey_run(&survey);
    progress_clear(&progress);
    interrupt_obey();
    if (error)
        say("cannot probe the nodes: %s", strerror(-error));
    int code = error ? EXIT_FAILURE : present(flags, &node_results);
    node_results_free(&node_results);
    free(dir);
    return code;
}

static int find_nodes(const struct settings *settings, const struct flags *flags,
                      const struct node_results *earlier)
{
    struct fleet fleet;
    char problem[LINK_COMPLAINT];
    struct fleet_choice choice = {&settings->hosts, flags->partition, flags->reservation,
                                  flags->nodelist, false};
    if (!fleet_open(&choice, &fleet, problem)) {
        say("cannot list the nodes: %s%s", show(problem).text,
            strstr(problem, "not found") ? "; without Slurm, name them with --hosts a,b" : "");
        return EXIT_FAILURE;
    }
    int code = survey(settings, flags, &fleet, earlier);
    fleet_close(&fleet);
    return code;
}

static int command_nodes(struct settings *settings)
{
    const struct flags *flags = settings->flags;
    struct node_results earlier = {0};
    const char *problem = flags->against ? node_results_load(flags->against, &earlier) : NULL;
    if (problem)
        say("cannot read %s: %s", show(flags->against).text, problem);
    int code = problem || (flags->html && !page_check(flags->html)) ||
                       (flags->save && !output_check(flags->save, "--save", node_results_is_at))
                   ? EXIT_FAILURE
                   : find_nodes(settings, flags, flags->against ? &earlier : NULL);
    node_results_free(&earlier);
    return code;
}

static const char *misuse(const struct settings *settings)
{
    const struct flags *flags = settings->flags;
    if (settings->flagged & WITH(HOSTS) &&
        (flags->partition || flags->reservation || flags->nodelist))
        return "--hosts is for ssh, and does not go with Slurm's options";
    if (settings->operands.count > NODE_RESULTS_PATHS)
        return "at most 8 paths can be compared";
    if (flags->time != SETTING_UNSET && !probe_time_is_sane(flags->time))
        return PROBE_TIME_RULE;
    return flags->timeout ? NULL : "--timeout needs a time above 0";
}

#define FIELD(name) offsetof(struct flags, name)

const struct usage usage_nodes = {
    .name = "nodes",
    .purpose = "probe many nodes, through Slurm or ssh, and flag the odd ones",
    .question = "Which node is the sick one?",
    .answer = "nodes",
    .page = "probe.md",
    .main = command_nodes,
    .misuse = misuse,
    .stays_in_outer_run = true,
    DEFAULTS(struct flags, .time = SETTING_UNSET, .timeout = 600 * 1000 * 1000),
    .words = TAKES_BOTH,
    .shared = WITH(HOSTS) | WITH(QUIET),
    .flags =
        (const struct setting[]){
            {"partition", 'p', VALUE_TEXT, "NAME", FIELD(partition),
             "use the nodes of this Slurm partition"},
            {"reservation", 0, VALUE_TEXT, "NAME", FIELD(reservation),
             "use those of this Slurm reservation"},
            {"nodelist", 'w', VALUE_HOST_LIST, "HOSTS", FIELD(nodelist),
             "use these nodes, through Slurm"},
            {"time", 0, VALUE_TIME, "TIME", FIELD(time),
             "measure each path this long\n(default: 2s, and down to 0.5s for many nodes)"},
            {"read-only", 0, VALUE_SWITCH, NULL, FIELD(read_only), "write nothing"},
            {"together", 0, VALUE_SWITCH, NULL, FIELD(together),
             "use the storage from all nodes at once, and show\nhow the total grows with them"},
            {"timeout", 0, VALUE_TIME, "TIME", FIELD(timeout),
             "end COMMAND after this long (default: 10m)"},
            {"save", 0, VALUE_TARGET, "FILE", FIELD(save), "keep the result"},
            {"against", 0, VALUE_PLACE, "FILE", FIELD(against),
             "compare with a result that was kept"},
            JSON_OPTION(FIELD(json)),
            {"html", 0, VALUE_TARGET, "FILE", FIELD(html), "also write one page with a heat map"},
            {0},
        },
    .examples = "hither nodes --partition main /shared/particles\n"
                "hither nodes --hosts 'n[1-3]' --save june.json\n"
                "hither nodes --nodelist 'n[1-3]' --against june.json -- python train.py",
    .synopsis = "hither nodes [OPTION...] [PATH...] [-- COMMAND [ARGUMENT...]]",
    .description = "Runs 'hither probe' on each node, and flags those that are much slower than\n"
                   "their like. With a COMMAND, it also times that on each, and explains the slow\n"
                   "ones. With neither, the paths are the working folder and each node's scratch.",
    .notes = "With no option that names nodes, it takes the hosts of the config file, else the\n"
             "current allocation, else all of Slurm's nodes.",
    .status = "The exit status is 0 whether or not a node is odd, 1 if a path or COMMAND worked\n"
              "on none, or 2 for a wrong command line.",
};
