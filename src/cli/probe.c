/* hither probe: what lies under some paths, what they deliver, and how this node does. */
#include "view/probe.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "probe/advice.h"
#include "probe/node_probe.h"
#include "probe/path_probe.h"
#include "probe/requirement.h"
#include "settings/settings.h"
#include "settings/suggest.h"
#include "util/cleanup.h"
#include "util/text.h"
#include "view/message.h"
#include "view/progress.h"

struct flags {
    bool json, read_only;
    usec_t time;
    struct string_list requirements;
};

/* Which path is being measured, for the progress line. */
struct turn {
    struct progress progress;
    const char *path;
    size_t index, count;
};

/* Says what is wrong if `text` is not a requirement. */
static int check_requirement(const char *text)
{
    struct requirement requirement;
    char key[RESULT_NAME];
    int error = requirement_parse(text, &requirement, key);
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
    return error;
}

static bool show_progress(void *context, const char *doing)
{
    struct turn *turn = context;
    progress_show(&turn->progress, "%zu of %zu, %s: %s", turn->index + 1, turn->count, turn->path,
                  doing);
    return !interrupt_came();
}

static int present(const struct flags *flags, struct probe_report report, bool were_named)
{
    AUTO(string_list_clear) struct string_list advice = {0};
    AUTO(string_list_clear) struct string_list unmet = {0};
    explain_probe(report.paths, report.count, report.node, &advice);
    for (size_t i = 0; i < flags->requirements.count; i++) {
        struct requirement requirement;
        (void)requirement_parse(flags->requirements.items[i], &requirement,
                                (char[RESULT_NAME]){""});
        requirement_check(&requirement, report.paths, report.count, report.node, &unmet);
    }
    report.advice = &advice;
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
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* The node is measured first, while the storage's client has no work left over to disturb it. */
static int command_probe(struct settings *settings)
{
    const struct flags *flags = settings->flags;
    for (size_t i = 0; i < flags->requirements.count; i++)
        if (check_requirement(flags->requirements.items[i]) < 0)
            return EXIT_USAGE;
    struct string_list *paths = &settings->operands;
    bool were_named = paths->count;
    if (!were_named) /* a requirement is meant for where the job is, not for every disk */
        probe_default_paths(paths, flags->requirements.count);
    AUTO_FREE struct path_result *results = calloc(paths->count + 1, sizeof *results);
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
        struct probe_plan plan = {.duration = flags->time,
                                  .read_only = flags->read_only,
                                  .earlier = results,
                                  .earlier_count = were_named ? 0 : turn.index,
                                  .progress = show_progress,
                                  .context = &turn};
        turn.path = paths->items[turn.index];
        probe_path(turn.path, &plan, &results[turn.index]);
    }
    progress_clear(&turn.progress);
    interrupt_obey();
    return present(flags, (struct probe_report){results, turn.count, .node = &node}, were_named);
}

static const char *misuse(const struct settings *settings)
{
    const struct flags *flags = settings->flags;
    return probe_time_is_sane(flags->time) ? NULL : PROBE_TIME_RULE;
}

const struct usage usage_probe = {
    .name = "probe",
    .purpose = "say what lies under a path, what it delivers, and how this node does",
    .question = "Is this disk local, and how fast is it?",
    .answer = "probe PATH",
    .page = "probe.md",
    .main = command_probe,
    .misuse = misuse,
    DEFAULTS(struct flags, .time = 3 * SECOND),
    .words = TAKES_OPERANDS,
    .shared = WITH(QUIET),
    .flags =
        (const struct setting[]){
            {"time", 0, VALUE_TIME, "TIME", FLAG(time),
             "measure each path this long (default: 3s)"},
            {"read-only", 0, VALUE_SWITCH, NULL, FLAG(read_only), "write nothing"},
            {"require", 0, VALUE_TEXTS, "WHAT", FLAG(requirements),
             "exit with 1 unless each path is 'local', or a figure\n"
             "of the JSON is within a bound (repeatable)"},
            {JSON_OPTION},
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
