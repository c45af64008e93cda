/* hither stage: fills this node's cache ahead of a job. */
#include "cache/copy.h"
#include "cache/note.h"
#include "cli/cache_context.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/remote.h"
#include "cli/stage_archive.h"
#include "shm/frozen.h"
#include "stage/lists.h"
#include "stage/tree.h"
#include "util/clock.h"
#include "util/expand.h"
#include "util/json.h"
#include "util/text.h"
#include "util/units.h"
#include "view/message.h"
#include "view/progress.h"
#include "view/staging.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_COMPLAINTS = 5, TREE_LIFE = 24 * 3600 };

struct flags {
    struct string_list lists, includes, excludes;
    char *nodelist;
    uint64_t rate, pin;
    bool dry_run, tree, json;
};

struct job {
    const struct settings *settings;
    const struct flags *flags;
    struct cache_context cache_context;
    struct gathering found;
    struct staging staging;
    struct progress progress;
    struct staging_summary summary;
    double began;
    size_t complaints;
};

static void complain(struct job *job, const char *path, const char *problem)
{
    progress_clear(&job->progress);
    if (job->complaints++ < MOST_COMPLAINTS)
        say("cannot stage %s: %s", show(path).text, problem);
}

static bool read_list(const char *name, struct string_list *roots)
{
    char problem[LIST_PROBLEM];
    bool is_input = strcmp(name, "-") == 0;
    char *dir = absolute_path(name);
    FILE *file = is_input ? stdin : fopen(name, "re");
    snprintf(problem, sizeof problem, "%s", strerror(errno));
    bool fine = file && dir && list_read(file, dirname(dir), roots, problem);
    if (!fine)
        say("cannot read %s: %s", show(name).text, problem);
    if (file && !is_input)
        (void)fclose(file);
    free(dir);
    return fine;
}

static void show_search(void *context, size_t count)
{
    progress_show(context, "looking at files: %s", format_count(count).text);
}

static bool show_fetch(void *context, uint64_t done)
{
    struct job *job = context;
    staging_show_progress(&job->progress, done, job->summary.planned_bytes,
                          (double)job->cache_context.cache.run->outcome.fetched_bytes /
                              (clock_now() - job->began));
    return !interrupt_came();
}

static bool is_remote(const struct job *job, const struct found *found)
{
    const struct mount *mount = mounts_find(job->cache_context.plan.mounts, found_real(found));
    return !mount || mount->kind == MOUNT_REMOTE || job->settings->paths.count ||
           strcmp(mount->type, "autofs") == 0;
}

/* Files are taken in order for as long as they fit. */
static bool plan(struct job *job)
{
    struct staging_summary *summary = &job->summary;
    uint64_t room = summary->capacity = quota_capacity(job->staging.quota);
    struct errand *errand = job->staging.errands = calloc(job->found.files + 1, sizeof *errand);
    for (size_t i = 0; errand && i < job->found.count; i++) {
        const struct found *found = &job->found.items[i];
        if (found->error)
            complain(job, found->path, strerror(-found->error));
        if (!found_is_file(found))
            continue;
        uint64_t charge = copy_charge(found->size) + COPY_OVERHEAD +
                          (found->size > SMALL_FILE ? 2 * DISK_BLOCK : 0);
        *errand = (struct errand){found, .result = STAGED_NOT_YET};
        if (!found->size || !is_remote(job, found))
            errand->result = STAGED_NEEDLESS;
        else if (charge > room)
            errand->result = STAGED_NO_ROOM;
        if (errand->result == STAGED_NOT_YET) {
            room -= charge;
            summary->planned_bytes += found->size;
        }
        summary->wanted_bytes += errand->result == STAGED_NEEDLESS ? 0 : found->size;
        errand++;
    }
    job->staging.count = job->found.files;
    return errand;
}

static void add_up(struct job *job, time_t pinned_until)
{
    struct cache *cache = &job->cache_context.cache;
    struct staging_summary *summary = &job->summary;
    for (const struct errand *at = job->staging.errands;
         at < job->staging.errands + job->staging.count; at++) {
        const struct file *file = at->result == STAGED_WHOLE ? stager_file(cache, at) : NULL;
        summary->files[at->result]++;
        summary->bytes[at->result] += at->found->size;
        summary->held_bytes += at->held;
        summary->needs_frozen |= file && file->only_since && !job->flags->tree &&
                                 !frozen_covers(cache->shm, cache->run, at->name, file);
        if (file && pinned_until && !job->flags->dry_run)
            (void)copy_pin(cache, file->key, pinned_until, job->flags->pin != SETTING_UNSET);
        if (at->result == STAGED_UNREADABLE || at->result == STAGED_CHANGING)
            complain(job, at->found->path,
                     at->result == STAGED_CHANGING ? "it is being written" : "it cannot be read");
    }
    if (cache->run->outcome.cache_error)
        complain(job, cache->dir, strerror(cache->run->outcome.cache_error));
    summary->fetched_bytes = cache->run->outcome.fetched_bytes;
    summary->seconds = clock_now() - job->began;
    summary->cache = cache->dir;
    summary->pinned_until = pinned_until > time(NULL) ? pinned_until : 0;
    summary->dry_run = job->flags->dry_run;
}

static time_t end_of_pins(const struct flags *flags)
{
    if (flags->pin != SETTING_UNSET)
        return time(NULL) + (time_t)(flags->pin / SECOND);
    return flags->tree ? time(NULL) + TREE_LIFE : 0;
}

static int conclude(struct job *job)
{
    const struct flags *flags = job->flags;
    char tree[PATH_MAX] = "";
    time_t until = end_of_pins(flags);
    add_up(job, until);
    if (flags->tree && !flags->dry_run && !job->complaints) {
        int error =
            tree_make(&job->cache_context.cache, &job->found, job->staging.errands, until, tree);
        if (error)
            complain(job, tree,
                     error == -ESTALE    ? "it has changed, or found no room"
                     : error == -ENODATA ? "it is excluded, or no file or folder"
                                         : strerror(-error));
        job->summary.tree = error ? NULL : tree;
    }
    if (job->complaints > MOST_COMPLAINTS)
        say("and %s more could not be staged.",
            format_count(job->complaints - MOST_COMPLAINTS).text);
    job->summary.failures = job->complaints;
    if (!flags->dry_run)
        note_renew(&job->cache_context.cache, job->settings->state, UINT64_MAX);
    if (flags->json)
        json_print(staging_json(&job->summary), stdout);
    else
        staging_print(&job->summary, job->settings->quiet);
    return job->complaints ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int stage(struct job *job, const struct string_list *roots)
{
    const struct flags *flags = job->flags;
    job->found = (struct gathering){&flags->includes, &flags->excludes, .progress = show_search,
                                    &job->progress};
    job->staging =
        (struct staging){&job->cache_context.plan,
                         quota_new(&job->cache_context.cache, job->cache_context.plan.limits),
                         .rate = flags->rate,
                         flags->dry_run,
                         show_fetch,
                         job};
    job->cache_context.cache.run->helper_alive_at = shm_now(job->cache_context.cache.shm);
    int error = job->staging.quota && gather(&job->found, roots) && plan(job) ? 0 : -ENOMEM;
    progress_clear(&job->progress);
    if (!error && job->summary.planned_bytes < job->summary.wanted_bytes) {
        staging_say_too_large(&job->summary, !flags->tree);
        if (flags->tree)
            return EXIT_FAILURE;
    }
    interrupt_catch();
    job->began = clock_now();
    if (!error)
        error = stager_run(&job->staging);
    progress_clear(&job->progress);
    interrupt_obey();
    if (error)
        say("cannot stage: %s", strerror(-error));
    return error ? EXIT_FAILURE : conclude(job);
}

static int stage_here(struct settings *settings, const struct flags *flags)
{
    static struct job job; /* the stager's threads outlive this call */
    job = (struct job){settings, flags, .progress.quiet = settings->quiet};
    for (size_t i = 0; i < flags->lists.count; i++)
        if (!read_list(flags->lists.items[i], &settings->operands))
            return EXIT_FAILURE;
    mode_t mask = umask(0077);
    int error = cache_context_open(settings, &job.cache_context);
    if (error)
        cache_context_refuse(settings, error);
    struct archive_request archive = {flags->tree ? settings->operands.items[0] : "",
                                      flags->rate,
                                      end_of_pins(flags),
                                      flags->dry_run,
                                      flags->json,
                                      settings->quiet};
    int code = error                      ? EXIT_FAILURE
               : is_archive(archive.path) ? stage_archive(&job.cache_context, &archive)
                                          : stage(&job, &settings->operands);
    cache_context_close(&job.cache_context);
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
    struct fleet_choice choice = {&settings->hosts, .nodelist = flags->nodelist};
    json_t *nodes = fine ? remote_run(settings, &choice, &words, REMOTE_NO_LIMIT) : NULL;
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
    if (flags->tree && flags->pin < (uint64_t)60 * SECOND)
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
