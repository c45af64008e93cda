/* hither probe: what lies under some paths, what they deliver, and how this node does. */
#include "view/probe.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "node/scratch.h"
#include "probe/demand.h"
#include "probe/meaning.h"
#include "probe/node_probe.h"
#include "probe/path_probe.h"
#include "settings/settings.h"
#include "settings/suggest.h"
#include "util/text.h"
#include "view/message.h"
#include "view/progress.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_TIME = 3 * 1000 * 1000 };

struct flags {
    bool json, read_only;
    uint64_t time;
    struct string_list demands;
};

struct turn {
    struct progress progress;
    const char *path;
    size_t index, count;
};

static bool check_demand(const char *text)
{
    struct demand demand;
    char key[RESULT_NAME];
    int error = demand_parse(text, &demand, key);
    struct suggestion meant = {.typed = key};
    suggestion_offer(&meant, "local");
    for (enum figure figure = 0; figure < FIG_NODE_END; figure++)
        suggestion_offer(&meant, figure_facts[figure].key);
    if (error == -ENOENT && meant.best)
        say("--require '%s': no such figure; did you mean '%s'?", show(text).text, meant.best);
    else if (error == -ENOENT)
        say("--require '%s': no such figure; 'hither probe --json' shows them all",
            show(text).text);
    else if (error)
        say("--require '%s': write local, or a bound such as 'random_read_ms<0.5'",
            show(text).text);
    return !error;
}

static void add_once(struct string_list *paths, const char *path)
{
    if (path && *path && !string_list_has(paths, path))
        (void)string_list_add(paths, path);
}

/* A requirement is meant for where the job is, not for every disk of the node. */
static void add_default_paths(struct string_list *paths, bool only_here)
{
    static struct scratch found[SCRATCH_MAX];
    struct mounts *mounts;
    char *here = getcwd(NULL, 0);
    add_once(paths, here ? here : ".");
    free(here);
    if (only_here)
        return;
    add_once(paths, getenv("HOME"));
    add_once(paths, "/");
    if (mounts_read(NULL, &mounts) < 0)
        return;
    for (size_t i = 0, count = scratch_find(mounts, found); i < count; i++)
        add_once(paths, found[i].path);
    mounts_free(mounts);
}

static bool show_progress(void *context, const char *doing)
{
    struct turn *turn = context;
    progress_show(&turn->progress, "%zu of %zu, %s: %s", turn->index + 1, turn->count, turn->path,
                  doing);
    return !interrupt_came();
}

static void hold_to(const char *text, const struct probe_report *report, struct string_list *unmet)
{
    struct demand demand;
    (void)demand_parse(text, &demand, (char[RESULT_NAME]){""});
    bool on_node = demand_is_on_node(&demand);
    for (size_t i = 0; i < (on_node ? 1 : report->count); i++) {
        const struct path_result *path = &report->paths[i];
        const double *figures = on_node ? report->node->figures : path->figures;
        if (demand.local && !is_really_local(path))
            string_list_addf(unmet, "%s is not %slocal", path->path,
                             path->chain.kind == STORAGE_NETWORK ||
                                     measured_kind(path) == STORAGE_NETWORK
                                 ? ""
                                 : "known to be ");
        else if (!demand.local && !demand_bound_holds(&demand, figures))
            string_list_addf(unmet, "%s does not meet %s: it %s%s",
                             on_node ? "this node" : path->path, text,
                             isnan(figures[demand.figure]) ? "was not measured" : "has ",
                             isnan(figures[demand.figure])
                                 ? ""
                                 : format_figure(demand.figure, figures[demand.figure]).text);
    }
}

static int present(const struct flags *flags, struct probe_report report, bool were_named)
{
    struct string_list meaning = {0};
    struct string_list unmet = {0};
    explain_probe(report.paths, report.count, report.node, &meaning);
    for (size_t i = 0; i < flags->demands.count; i++)
        hold_to(flags->demands.items[i], &report, &unmet);
    report.meaning = &meaning;
    report.unmet = &unmet;
    (flags->json ? probe_print_json : probe_print)(&report, stdout);
    (void)fflush(stdout);
    bool failed = unmet.count;
    for (size_t i = 0; i < unmet.count; i++)
        say("%s.", show(unmet.items[i]).text);
    for (size_t i = 0; i < report.count; i++) {
        const struct path_result *path = &report.paths[i];
        if (path->status == PATH_HUNG || (path->status == PATH_FAILED && were_named)) {
            say("cannot measure %s: %s", show(path->path).text, path->problem);
            failed = true;
        }
    }
    string_list_clear(&meaning);
    string_list_clear(&unmet);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* The node comes first, before the storage's client has anything to finish. */
static int probe(struct settings *settings, const struct flags *flags)
{
    struct string_list *paths = &settings->operands;
    bool were_named = paths->count;
    if (!were_named)
        add_default_paths(paths, flags->demands.count);
    struct path_result *results = calloc(paths->count + 1, sizeof *results);
    if (!results) {
        say("out of memory");
        return EXIT_FAILURE;
    }
    struct node_result node;
    struct turn turn = {{.quiet = settings->quiet}, .count = paths->count};
    progress_show(&turn.progress, "measuring the CPUs and the memory");
    probe_node(&node);
    interrupt_catch();
    for (; turn.index < turn.count && !interrupt_came(); turn.index++) {
        struct probe_plan plan = {(double)flags->time / 1e6,   flags->read_only, .earlier = results,
                                  were_named ? 0 : turn.index, show_progress,    &turn};
        turn.path = paths->items[turn.index];
        (void)probe_path(turn.path, &plan, &results[turn.index]);
    }
    progress_clear(&turn.progress);
    interrupt_obey();
    int code =
        present(flags, (struct probe_report){results, turn.count, .node = &node}, were_named);
    free(results);
    return code;
}

static const char *misuse(const struct settings *settings)
{
    const struct flags *flags = settings->flags;
    return probe_time_is_sane(flags->time) ? NULL : PROBE_TIME_RULE;
}

static int command_probe(struct settings *settings)
{
    const struct flags *flags = settings->flags;
    for (size_t i = 0; i < flags->demands.count; i++)
        if (!check_demand(flags->demands.items[i]))
            return EXIT_USAGE;
    return probe(settings, flags);
}

#define FIELD(name) offsetof(struct flags, name)

const struct usage usage_probe = {
    .name = "probe",
    .purpose = "say what lies under a path, what it delivers, and how this node does",
    .question = "Is this disk local, and how fast is it?",
    .answer = "probe PATH",
    .page = "probe.md",
    .main = command_probe,
    .misuse = misuse,
    DEFAULTS(struct flags, .time = DEFAULT_TIME),
    .words = TAKES_OPERANDS,
    .shared = WITH(QUIET),
    .flags =
        (const struct setting[]){
            {"time", 0, VALUE_TIME, "TIME", FIELD(time),
             "measure each path this long (default: 3s)"},
            {"read-only", 0, VALUE_SWITCH, NULL, FIELD(read_only), "write nothing"},
            {"require", 0, VALUE_TEXTS, "WHAT", FIELD(demands),
             "exit with 1 unless each path is 'local', or a figure\n"
             "of the JSON is within a bound (repeatable)"},
            JSON_OPTION(FIELD(json)),
            {0},
        },
    .examples = "hither probe\n"
                "hither probe --read-only /shared/particles\n"
                "hither probe --require 'random_read_ms<0.5' --require 'free_bytes>1G' /scratch",
    .synopsis = "hither probe [OPTION...] [PATH...]",
    .description =
        "Says whether each PATH is really local, measures it, and measures this node's\n"
        "CPUs and memory. With no PATH, it takes the working folder, the home, / and the\n"
        "scratch folders; with --require, the working folder alone.",
    .notes = "It reads files that are there, and writes at most 257 MiB to a folder that it\n"
             "removes.",
    .status = "The exit status is 0, 1 if a path hangs or fails or a requirement is not met, or\n"
              "2 for a wrong command line.",
};
