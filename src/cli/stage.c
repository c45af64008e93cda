/* hither stage: fills this node's cache ahead of a job. */
#include "cli/cache_context.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/remote.h"
#include "cli/stage_archive.h"
#include "stage/lists.h"
#include "util/json.h"
#include "util/text.h"
#include "util/units.h"
#include "view/message.h"
#include "view/progress.h"
#include "view/staging.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_FAILURES_SHOWN = 5, TREE_LIFE = 24 * 3600 /* seconds, as time_t counts */ };

struct flags {
    struct string_list lists, includes, excludes;
    char *nodelist;
    uint64_t rate;
    usec_t pin;
    bool dry_run, tree, json;
};

struct display {
    struct progress progress;
    const struct staging_summary *summary;
};

static void show_search(void *context, size_t count)
{
    struct display *display = context;
    progress_show(&display->progress, "looking at files: %s", format_count(count).text);
}

static bool show_fetch(void *context, uint64_t done)
{
    struct display *display = context;
    const struct staging_summary *summary = display->summary;
    double rate = summary->seconds > 0 ? (double)summary->fetched_bytes / summary->seconds : 0;
    staging_show_progress(&display->progress, done, summary->planned_bytes, rate);
    return !interrupt_came();
}

static void show_failure(void *context, const char *path, const char *problem)
{
    struct display *display = context;
    progress_clear(&display->progress);
    if (display->summary->failures <= MOST_FAILURES_SHOWN)
        say("cannot stage %s: %s", show(path).text, problem);
}

static time_t end_of_pins(const struct flags *flags)
{
    if (flags->pin != SETTING_UNSET)
        return time(NULL) + (time_t)(flags->pin / SECOND);
    return flags->tree ? time(NULL) + TREE_LIFE : 0;
}

static int stage_files(const struct settings *settings, const struct engine_plan *plan)
{
    static struct staging staging; /* the engine's threads outlive this call */
    static struct display display = {.summary = &staging.summary};
    const struct staging_summary *summary = &staging.summary;
    const struct flags *flags = settings->flags;
    display.progress.quiet = settings->quiet;
    staging = (struct staging){.plan = plan,
                               .includes = &flags->includes,
                               .excludes = &flags->excludes,
                               .rate = flags->rate,
                               .dry_run = flags->dry_run,
                               .makes_tree = flags->tree,
                               .on_search = show_search,
                               .on_fetch = show_fetch,
                               .on_failure = show_failure,
                               .context = &display};
    int error = staging_plan(&staging, &settings->operands);
    progress_clear(&display.progress);
    if (!error && summary->planned_bytes < summary->wanted_bytes) {
        staging_say_too_large(summary, !flags->tree);
        if (flags->tree)
            return EXIT_FAILURE;
    }
    interrupt_catch();
    if (!error)
        error = staging_fetch(&staging);
    progress_clear(&display.progress);
    interrupt_obey();
    if (error) {
        say("cannot stage: %s", strerror(-error));
        return EXIT_FAILURE;
    }
    staging_finish(&staging, end_of_pins(flags), flags->pin != SETTING_UNSET);
    if (summary->failures > MOST_FAILURES_SHOWN)
        say("and %s more could not be staged.",
            format_count(summary->failures - MOST_FAILURES_SHOWN).text);
    if (flags->json)
        json_print(staging_json(summary), stdout);
    else
        staging_print(summary, settings->quiet);
    return summary->failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int stage_here(struct settings *settings, const struct flags *flags)
{
    static struct cache_context context; /* the engine's threads outlive this call */
    for (size_t i = 0; i < flags->lists.count; i++) {
        struct error problem;
        if (list_read(flags->lists.items[i], &settings->operands, &problem) < 0) {
            say("cannot read %s: %s", show(flags->lists.items[i]).text, problem.text);
            return EXIT_FAILURE;
        }
    }
    mode_t mask = umask(0077);
    int error = cache_context_open(settings, &context);
    if (error)
        cache_context_refuse(settings, error);
    struct archive_request archive = {flags->tree ? settings->operands.items[0] : "",
                                      flags->rate,
                                      end_of_pins(flags),
                                      flags->dry_run,
                                      flags->json,
                                      settings->quiet};
    int code = error                      ? EXIT_FAILURE
               : is_archive(archive.path) ? stage_archive(&context, &archive)
                                          : stage_files(settings, &context.plan);
    cache_context_close(&context);
    umask(mask);
    return code;
}

static int stage_remote(const struct settings *settings, const struct flags *flags)
{
    struct string_list words = {0};
    bool fine = string_list_add(&words, "stage") && string_list_add(&words, "--json") &&
                settings_pass_on(settings, &usage_stage, " hosts nodelist json ", &words) &&
                string_list_add(&words, "--");
    for (size_t i = 0; fine && i < settings->operands.count; i++)
        fine = string_list_add(&words, settings->operands.items[i]);
    struct node_selection choice = {&settings->hosts, .nodelist = flags->nodelist};
    json_t *nodes = fine ? remote_run(settings, &choice, &words, FOREVER) : NULL;
    string_list_clear(&words);
    if (!nodes)
        return EXIT_FAILURE;
    int code = remote_all_succeeded(nodes) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (flags->json)
        json_print(json_pack("{sO}", "nodes", nodes), stdout);
    else
        staging_print_nodes(nodes);
    json_decref(nodes);
    return code;
}

/* The hosts of a config file are no reason to leave this node. */
static bool goes_remote(const struct settings *settings)
{
    return ((const struct flags *)settings->flags)->nodelist || settings->flagged & WITH(HOSTS);
}

static const char *misuse(const struct settings *settings)
{
    const struct flags *flags = settings->flags;
    if (!settings->operands.count && !flags->lists.count)
        return "nothing to stage; give a path, or --from FILE";
    if (flags->tree && (settings->operands.count != 1 || flags->lists.count))
        return "--tree takes one path";
    if (flags->tree && flags->pin < MINUTE)
        return "a tree lasts as long as its --pin, which must be a minute at least";
    if (flags->tree && flags->includes.count + flags->excludes.count &&
        is_archive(settings->operands.items[0]))
        return "an archive is unpacked whole, so --include and --exclude do not go with it";
    if (flags->nodelist && settings->flagged & WITH(HOSTS))
        return "--hosts is for ssh, and does not go with --nodelist";
    return goes_remote(settings) && string_list_has(&flags->lists, "-")
               ? "other nodes cannot read --from -"
               : NULL;
}

static int command_stage(struct settings *settings)
{
    return goes_remote(settings) ? stage_remote(settings, settings->flags)
                                 : stage_here(settings, settings->flags);
}

#define FIELD(name) offsetof(struct flags, name)

const struct usage usage_stage = {
    .name = "stage",
    .purpose = "fill a node's cache ahead of a job",
    .question = "Can the data be here before the job?",
    .answer = "stage PATH",
    .page = "data.md",
    .main = command_stage,
    .misuse = misuse,
    DEFAULTS(struct flags, .pin = SETTING_UNSET),
    .words = TAKES_OPERANDS,
    .shared = WITH_CACHE | WITH(FROZEN) | WITH(PATH) | WITH(SKIP) | WITH(HOSTS),
    .flags =
        (const struct setting[]){
            {"from", 0, VALUE_TEXTS, "FILE", FIELD(lists),
             "stage the paths in this file, or - for stdin, or the\nimages of a RELION STAR file "
             "(repeatable)"},
            {"include", 0, VALUE_GLOBS, "GLOB", FIELD(includes),
             "only matching files (repeatable)"},
            {"exclude", 0, VALUE_GLOBS, "GLOB", FIELD(excludes),
             "no matching files or folders (repeatable)"},
            {"bwlimit", 0, VALUE_RATE, "RATE", FIELD(rate), "fetch no faster than this"},
            {"pin", 0, VALUE_TIME, "TIME", FIELD(pin),
             "keep the files from eviction this long; 0 unpins"},
            {"tree", 0, VALUE_SWITCH, NULL, FIELD(tree),
             "print the path of a plain, read-only local copy, or of\n"
             "a zip or tar unpacked; it lasts for --pin (default: 24h)"},
            {"dry-run", 'n', VALUE_SWITCH, NULL, FIELD(dry_run), "say what would be fetched"},
            JSON_OPTION(FIELD(json)),
            {"nodelist", 'w', VALUE_HOST_LIST, "HOSTS", FIELD(nodelist),
             "use these nodes, through Slurm"},
            {0},
        },
    .examples = "hither stage /shared/particles\n"
                "hither stage --from particles.star --pin 12h\n"
                "hither stage --nodelist 'n[1-3]' --include '*.mrcs' /shared/particles\n"
                "python train.py --data \"$(hither stage --tree /shared/tiles)\"",
    .synopsis = "hither stage [OPTION...] [PATH...]",
    .description =
        "Fetches files into the cache that 'hither run' uses. It skips what is current,\n"
        "and goes on from where it was stopped.",
    .status = "The exit status is 0, also if some files found no room, 1 if one could not be\n"
              "read, or 2 for a wrong command line.",
};
