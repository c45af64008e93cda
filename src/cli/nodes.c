/* hither nodes: probes many nodes, and flags the outliers. */
#include "view/nodes.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/page.h"
#include "cli/remote.h"
#include "cluster/survey.h"
#include "probe/path_probe.h"
#include "util/files.h"
#include "util/json.h"
#include "util/text.h"
#include "view/message.h"
#include "view/progress.h"

struct flags {
    char *partition, *reservation, *nodelist, *html, *save, *against;
    usec_t time, timeout;
    bool json, read_only, together;
};

static void print_page(const void *results, FILE *out)
{
    node_results_print_html(results, out);
}

static void print_json(const void *results, FILE *out)
{
    json_print(node_results_json(results), out);
}

/* The copy of what --save kept last, which is compared with unless --against names other results.
 * The caller frees it. NULL if there is no folder for it. */
static char *last_saved_path(const struct settings *settings)
{
    char *path;
    return settings->state && asprintf(&path, "%s/last-nodes.json", settings->state) >= 0 ? path
                                                                                          : NULL;
}

static bool save(const struct settings *settings, const struct node_results *results)
{
    const struct flags *flags = settings->flags;
    AUTO_FREE char *copy = last_saved_path(settings);
    if (page_save(flags->save, print_json, results) < 0)
        return false;
    if (copy && make_dirs(settings->state) == 0)
        (void)page_save(copy, print_json, results);
    return true;
}

static int present(const struct settings *settings, const struct node_results *results)
{
    const struct flags *flags = settings->flags;
    bool is_complete = true;
    for (int path = NO_PATH; path < (int)results->paths.count; path++)
        is_complete &= node_results_any_works(results, path);
    /* Results that lack figures must not replace those of an earlier day. */
    bool saved = !flags->save || !is_complete || save(settings, results);
    saved = (!flags->html || page_save(flags->html, print_page, results) == 0) && saved;
    if (flags->json)
        print_json(results, stdout);
    else
        node_results_print(results, stdout);
    return is_complete && saved ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int survey(const struct settings *settings, struct cluster *cluster,
                  const struct node_results *earlier)
{
    const struct flags *flags = settings->flags;
    AUTO(node_results_free) struct node_results results = {0};
    struct progress progress = {.quiet = settings->quiet};
    const struct survey survey = {
        .cluster = cluster,
        .earlier = earlier,
        .repeats_paths = flags->against,
        .paths = &settings->operands,
        .duration = flags->time == SETTING_UNSET ? 0 : flags->time,
        .read_only = flags->read_only,
        .together = flags->together,
        .command = settings->command,
        .timeout = flags->timeout,
        .progress = {remote_show_progress, &progress},
    };
    interrupt_catch();
    int code = survey_run(&survey, &results);
    progress_clear(&progress);
    interrupt_obey();
    if (code)
        say("cannot probe the nodes: %s", strerror(-code));
    return code ? EXIT_FAILURE : present(settings, &results);
}

static int command_nodes(struct settings *settings)
{
    const struct flags *flags = settings->flags;
    const struct node_selection selection = {&settings->hosts, flags->partition, flags->reservation,
                                             .nodelist = flags->nodelist};
    AUTO(node_results_free) struct node_results earlier = {0};
    AUTO(cluster_close) struct cluster cluster = {0};
    struct error error;
    if (flags->against && node_results_load(flags->against, &earlier, &error) < 0) {
        say("cannot read %s: %s", show(flags->against).text, error.text);
        return EXIT_FAILURE;
    }
    if ((flags->html && page_check(flags->html) < 0) ||
        (flags->save && target_check(flags->save, "--save", node_results_is_at) < 0))
        return EXIT_FAILURE;
    AUTO_FREE char *last = last_saved_path(settings);
    bool has_earlier = flags->against || (last && node_results_load(last, &earlier, &error) == 0);
    int code = cluster_open(&selection, &cluster, &error);
    if (code)
        say("cannot list the nodes: %s%s", show(error.text).text,
            code == -ENOENT ? "; without Slurm, name them with --hosts a,b" : "");
    return code ? EXIT_FAILURE : survey(settings, &cluster, has_earlier ? &earlier : NULL);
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

const struct usage usage_nodes = {
    .name = "nodes",
    .purpose = "probe many nodes, through Slurm or ssh, and flag the odd ones",
    .question = "Which node is the sick one?",
    .answer = "nodes",
    .page = "probe.md",
    .main = command_nodes,
    .misuse = misuse,
    .stays_in_outer_run = true,
    DEFAULTS(struct flags, .time = SETTING_UNSET, .timeout = 10 * MINUTE),
    .words = TAKES_BOTH,
    .shared = WITH(HOSTS) | WITH(STATE) | WITH(QUIET),
    .flags =
        (const struct setting[]){
            {"partition", 'p', VALUE_TEXT, "NAME", FLAG(partition),
             "use the nodes of this Slurm partition"},
            {"reservation", 0, VALUE_TEXT, "NAME", FLAG(reservation),
             "use those of this Slurm reservation"},
            {"nodelist", 'w', VALUE_HOST_LIST, "HOSTS", FLAG(nodelist),
             "use these nodes, through Slurm"},
            {"time", 0, VALUE_TIME, "TIME", FLAG(time),
             "measure each path this long\n(default: 2s, and down to 0.5s for many nodes)"},
            {"read-only", 0, VALUE_SWITCH, NULL, FLAG(read_only), "write nothing"},
            {"together", 0, VALUE_SWITCH, NULL, FLAG(together),
             "use the storage from all nodes at once, and show\nhow the total grows with them"},
            {"timeout", 0, VALUE_TIME, "TIME", FLAG(timeout),
             "end COMMAND after this long (default: 10m)"},
            {"save", 0, VALUE_TARGET, "FILE", FLAG(save), "keep the result"},
            {"against", 0, VALUE_PLACE, "FILE", FLAG(against),
             "compare with this result, and not the last one kept"},
            {JSON_OPTION},
            {"html", 0, VALUE_TARGET, "FILE", FLAG(html), "also write one page with a heat map"},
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
