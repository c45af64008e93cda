/* hither cache: shows, checks and clears what this node holds. */
#include "cache/note.h"
#include "cache/trees.h"
#include "cache/upkeep.h"
#include "cli/cache_context.h"
#include "cli/commands.h"
#include "settings/suggest.h"
#include "sys/path.h"
#include "util/expand.h"
#include "util/json.h"
#include "util/pool.h"
#include "util/text.h"
#include "util/units.h"
#include "view/holdings.h"
#include "view/message.h"
#include "view/progress.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VERIFY_THREADS = 16 };

struct flags {
    bool json, trees;
};

struct visit {
    const struct settings *settings;
    const struct flags *flags;
    struct cache_context cache_context;
    struct quota *quota;
    struct catalog catalog; /* under the paths that were named */
    bool has_paths;

    pthread_t caller;
    struct progress progress;
    enum verdict *verdicts;
};

static int list(struct visit *visit)
{
    struct holdings holdings = {visit->cache_context.cache.dir, visit->cache_context.in_memory,
                                quota_capacity(visit->quota),
                                visit->cache_context.plan.limits.reserve,
                                .catalog = &visit->catalog};
    holdings.used = visit->cache_context.cache.shm->cache_used;
    holdings.trees = trees_expire(&visit->cache_context.cache, false);
    (visit->flags->json ? holdings_print_json : holdings_print)(&holdings, stdout);
    return EXIT_SUCCESS;
}

static void verify_one(void *context, size_t index)
{
    struct visit *visit = context;
    if (pthread_equal(pthread_self(), visit->caller))
        progress_show(&visit->progress, "comparing: %zu of %zu files", index, visit->catalog.count);
    visit->verdicts[index] =
        upkeep_verify(&visit->cache_context.cache, visit->quota, &visit->catalog.items[index]);
}

static int verify(struct visit *visit)
{
    json_int_t counts[VERDICT_COUNT] = {0};
    visit->caller = pthread_self();
    visit->verdicts = calloc(visit->catalog.count + 1, sizeof *visit->verdicts);
    if (!visit->verdicts) {
        say("out of memory");
        return EXIT_FAILURE;
    }
    pool_run(visit->catalog.count, VERIFY_THREADS, verify_one, visit);
    progress_clear(&visit->progress);
    for (size_t i = 0; i < visit->catalog.count; i++) {
        counts[visit->verdicts[i]]++;
        if (visit->verdicts[i] >= VERDICT_UNREADABLE)
            say(visit->verdicts[i] == VERDICT_DAMAGED
                    ? "the copy of %s was damaged, and is removed."
                    : "%s cannot be read, so its copy was not compared.",
                show(visit->catalog.items[i].path).text);
    }
    free(visit->verdicts);
    if (visit->flags->json)
        json_print(json_pack("{sI sI sI sI sI}", "sound", counts[0], "partial", counts[1],
                             "outdated", counts[2], "unreadable", counts[3], "damaged", counts[4]),
                   stdout);
    else
        printf("Copies that match: %lld; damaged: %lld; outdated, and removed: %lld; not compared: "
               "%lld.\n",
               counts[VERDICT_SOUND], counts[VERDICT_DAMAGED], counts[VERDICT_OUTDATED],
               counts[VERDICT_PARTIAL] + counts[VERDICT_UNREADABLE]);
    return counts[VERDICT_DAMAGED] || counts[VERDICT_UNREADABLE] ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* A job may be reading a tree, and has no original to go back to. */
static int clear(struct visit *visit)
{
    uint64_t files = 0;
    uint64_t bytes = 0;
    size_t trees = trees_expire(&visit->cache_context.cache, visit->flags->trees);
    int error = visit->has_paths
                    ? 0
                    : upkeep_clear_all(&visit->cache_context.cache, visit->quota, &files, &bytes);
    for (size_t i = 0; visit->has_paths && !error && i < visit->catalog.count; i++) {
        error = quota_remove(visit->quota, visit->catalog.items[i].key, NULL);
        files += !error;
        bytes += error ? 0 : visit->catalog.items[i].held;
    }
    if (visit->flags->json)
        json_print(json_pack("{so so so}", "files", json_count(files), "bytes", json_count(bytes),
                             "trees_kept", json_count(trees)),
                   stdout);
    else if (!visit->settings->quiet)
        printf("Removed %s in %s file%s.%s\n", format_size(bytes).text, format_count(files).text,
               files == 1 ? "" : "s",
               trees ? " Trees stay until their time is over, or --trees." : "");
    if (error)
        say("cannot clear %s: %s", show(visit->cache_context.cache.dir).text, strerror(-error));
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* For `where --refresh`. */
static int print_note(struct visit *visit)
{
    json_print(note_compose(&visit->catalog), stdout);
    return EXIT_SUCCESS;
}

/* An original may be gone, and its copies still be meant. */
static void keep_under(struct catalog *catalog, char *const *names)
{
    struct string_list paths = {0};
    size_t kept = 0;
    for (; *names; names++) {
        char *real = realpath(*names, NULL);
        (void)string_list_take(&paths, real ? real : absolute_path(*names));
    }
    for (size_t i = 0; i < catalog->count; i++) {
        bool is_meant = false;
        for (size_t j = 0; j < paths.count; j++)
            is_meant |= path_below(catalog->items[i].path, paths.items[j]) != NULL;
        if (is_meant)
            catalog->items[kept++] = catalog->items[i];
    }
    catalog->count = kept;
    string_list_clear(&paths);
}

/* False once it has named a path that neither exists nor has copies, as after a slip. */
static bool are_known(const struct catalog *catalog, char *const *names)
{
    bool fine = true;
    for (; fine && *names; names++) {
        char *path = absolute_path(*names);
        fine = !path || access(path, F_OK) == 0;
        for (size_t i = 0; !fine && i < catalog->count; i++)
            fine = path_below(catalog->items[i].path, path);
        if (!fine)
            say("cannot find %s, nor a copy of it; 'hither cache' lists what there is",
                show(*names).text);
        free(path);
    }
    return fine;
}

static int visit_cache(const struct settings *settings, const struct flags *flags,
                       int (*action)(struct visit *visit))
{
    static struct visit visit;
    visit = (struct visit){settings, flags, .has_paths = settings->operands.count > 1,
                           .progress.quiet = settings->quiet};
    int error = cache_context_open(settings, &visit.cache_context);
    if (!error) {
        visit.cache_context.cache.run->helper_alive_at = shm_now(visit.cache_context.cache.shm);
        visit.quota = quota_new(&visit.cache_context.cache, visit.cache_context.plan.limits);
        error = visit.quota ? catalog_read(&visit.cache_context.cache, UINT64_MAX, &visit.catalog)
                            : -ENOMEM;
    }
    if (error)
        cache_context_refuse(settings, error);
    else if (visit.has_paths)
        keep_under(&visit.catalog, settings->operands.items + 1);
    bool fine =
        !error && (!visit.has_paths || are_known(&visit.catalog, settings->operands.items + 1));
    int code = fine ? action(&visit) : EXIT_FAILURE;
    if (fine && action != list)
        note_renew(&visit.cache_context.cache, settings->state, UINT64_MAX);
    catalog_free(&visit.catalog);
    cache_context_close(&visit.cache_context);
    return code;
}

static int command_cache(struct settings *settings)
{
    const struct flags *flags = settings->flags;
    static const struct {
        const char *name;
        int (*run)(struct visit *visit);
    } actions[] = {{"list", list}, {"verify", verify}, {"clear", clear}, {"note", print_note}};
    struct suggestion meant = {.typed =
                                   settings->operands.count ? settings->operands.items[0] : "list"};
    if (flags->trees && (strcmp(meant.typed, "clear") != 0 || settings->operands.count > 1))
        return usage_refuse(&usage_cache, "--trees goes with 'clear' and no path");
    if (string_list_has(&settings->operands, "")) /* as from a variable that is not set */
        return usage_refuse(&usage_cache, "a path is empty");
    for (size_t i = 0; i < sizeof actions / sizeof *actions; i++) {
        if (strcmp(meant.typed, actions[i].name) == 0)
            return visit_cache(settings, flags, actions[i].run);
        suggestion_offer(&meant, actions[i].name);
    }
    if (!meant.best)
        return usage_refuse(&usage_cache, "'%s' is not list, verify or clear",
                            show(meant.typed).text);
    say("unknown action '%s'; did you mean '%s'?", show(meant.typed).text, meant.best);
    return EXIT_USAGE;
}

const struct usage usage_cache = {
    .name = "cache",
    .purpose = "show, check or clear what this node holds",
    .question = "What does this node hold?",
    .answer = "cache",
    .page = "data.md",
    .main = command_cache,
    .verbs = "list verify clear",
    DEFAULTS(struct flags, 0),
    .words = TAKES_OPERANDS,
    .shared = WITH_CACHE,
    .flags =
        (const struct setting[]){
            JSON_OPTION(offsetof(struct flags, json)),
            {"trees", 0, VALUE_SWITCH, NULL, offsetof(struct flags, trees),
             "clear the trees of 'stage --tree' too"},
            {0},
        },
    .examples = "hither cache\n"
                "hither cache verify\n"
                "hither cache clear /shared/tiles",
    .synopsis = "hither cache [OPTION...] [list | verify | clear] [PATH...]",
    .description =
        "'list' shows the cache, its limits, and what it holds by folder. 'verify'\n"
        "compares the copies with their originals, and removes those that differ. 'clear'\n"
        "removes copies, pinned or not, and is safe while jobs run.",
};
