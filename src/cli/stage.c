/* hither stage: fills this node's cache ahead of a job. */
#include "archive/unpack.h"
#include "cli/cache_context.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/remote.h"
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
    const struct staging_summary *summary; /* of staging files */
    const struct unpacking *unpacking;     /* or else of an archive */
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

static bool is_archive(const char *path)
{
    struct stat st;
    return archive_ending(path) && stat(path, &st) == 0 && S_ISREG(st.st_mode);
}

static void show_unpacking(void *context, uint64_t read)
{
    struct display *display = context;
    staging_show_progress(&display->progress, read, display->unpacking->file.size,
                          (double)read / seconds_since(display->unpacking->began));
}

/* An archive that a dry run has not found unpacked counts as one file. */
static struct staging_summary summary_of(const struct unpacking *unpacking, int error)
{
    bool is_known = unpacking->was_there || !unpacking->only_look;
    bool has_tree = !error && !unpacking->only_look;
    return (struct staging_summary){
        .files[STAGED_WHOLE] = error      ? 0
                               : is_known ? unpacking->files
                                          : 1,
        .bytes[STAGED_WHOLE] = error      ? 0
                               : is_known ? unpacking->bytes
                                          : unpacking->file.size,
        .wanted_bytes = unpacking->file.size,
        .held_bytes = unpacking->was_there ? unpacking->bytes : 0,
        .fetched_bytes = min_u64(unpacking->members.read, unpacking->file.size),
        .failures = error != 0,
        .seconds = seconds_since(unpacking->began),
        .pinned_until = has_tree ? unpacking->until : 0,
        .cache = unpacking->plan->cache->dir,
        .tree = has_tree ? unpacking->tree : NULL,
        .dry_run = unpacking->only_look,
    };
}

static int stage_archive(const struct settings *settings, const struct engine_plan *plan)
{
    const struct flags *flags = settings->flags;
    const char *path = settings->operands.items[0];
    struct display display = {.progress.quiet = settings->quiet};
    AUTO(unpack_close)
    struct unpacking unpacking = {plan,
                                  flags->rate,
                                  end_of_pins(flags),
                                  flags->dry_run,
                                  .is_stopped = interrupt_came,
                                  .progress = show_unpacking,
                                  .context = &display};
    display.unpacking = &unpacking;
    int error = unpack_open(&unpacking, path);
    interrupt_catch();
    if (!error)
        error = unpack_tree(&unpacking);
    progress_clear(&display.progress);
    interrupt_obey();
    if (error)
        say("cannot unpack %s%s%s: %s%s%s%s", show(unpacking.member).text,
            *unpacking.member ? " of " : "", show(path).text, archives_error_text(error),
            *unpacking.detail ? " (" : "", show(unpacking.detail).text,
            *unpacking.detail ? ")" : "");
    struct staging_summary summary = summary_of(&unpacking, error);
    if (flags->json)
        json_print(staging_json(&summary), stdout);
    else if (!error)
        staging_print(&summary, settings->quiet);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int stage_here(struct settings *settings, const struct flags *flags)
{
    static struct cache_context node; /* the engine's threads outlive this call */
    for (size_t i = 0; i < flags->lists.count; i++) {
        struct error problem;
        if (list_read(flags->lists.items[i], &settings->operands, &problem) < 0) {
            const char *name = flags->lists.items[i];
            say("cannot stage from %s: %s", strcmp(name, "-") == 0 ? "stdin" : show(name).text,
                show(problem.text).text);
            return EXIT_FAILURE;
        }
    }
    mode_t mask = umask(0077);
    int error = cache_context_open(settings, &node);
    if (error)
        cache_context_refuse(settings, error);
    bool unpacks = !error && flags->tree && is_archive(settings->operands.items[0]);
    int code = error ? EXIT_FAILURE : (unpacks ? stage_archive : stage_files)(settings, &node.plan);
    cache_context_close(&node);
    umask(mask);
    return code;
}

static int stage_remote(const struct settings *settings, const struct flags *flags)
{
    AUTO_ARGS struct args args = {0};
    args_add(&args, "stage", "--json", NULL);
    settings_pass_on(settings, &usage_stage, " hosts nodelist json ", &args);
    args_add(&args, "--", NULL);
    args_append(&args, settings->operands.items);
    struct node_selection selection = {&settings->hosts, .nodelist = flags->nodelist};
    json_auto_t *nodes = remote_run(settings, &selection, &args, FOREVER);
    if (!nodes)
        return EXIT_FAILURE;
    if (flags->json)
        json_print(json_pack("{sO}", "nodes", nodes), stdout);
    else
        staging_print_nodes(nodes);
    for (size_t i = 0; i < json_array_size(nodes); i++)
        if (!json_is_true(json_object_get(json_array_get(nodes, i), "ok")))
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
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
            {"from", 0, VALUE_TEXTS, "FILE", FLAG(lists),
             "stage the paths in this file, or - for stdin, or the\n"
             "images of a STAR or cryoSPARC .cs file (repeatable)"},
            {"include", 0, VALUE_GLOBS, "GLOB", FLAG(includes), "only matching files (repeatable)"},
            {"exclude", 0, VALUE_GLOBS, "GLOB", FLAG(excludes),
             "no matching files or folders (repeatable)"},
            {"bwlimit", 0, VALUE_RATE, "RATE", FLAG(rate), "fetch no faster than this"},
            {"pin", 0, VALUE_TIME, "TIME", FLAG(pin),
             "keep the files from eviction this long; 0 unpins"},
            {"tree", 0, VALUE_SWITCH, NULL, FLAG(tree),
             "print the path of a plain, read-only local copy, or of\n"
             "a zip or tar unpacked; it lasts for --pin (default: 24h)"},
            {"dry-run", 'n', VALUE_SWITCH, NULL, FLAG(dry_run), "say what would be fetched"},
            {JSON_OPTION},
            {"nodelist", 'w', VALUE_HOST_LIST, "HOSTS", FLAG(nodelist),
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
              "read or a list names none, or 2 for a wrong command line.",
};
