/* hither cache: shows, checks and clears what this node holds. */
#include "cache/manifest.h"
#include "cache/trees.h"
#include "cache/verify.h"
#include "cli/cache_context.h"
#include "cli/commands.h"
#include "settings/suggest.h"
#include "sys/path.h"
#include "util/cleanup.h"
#include "util/json.h"
#include "util/paths.h"
#include "util/pool.h"
#include "util/text.h"
#include "util/units.h"
#include "view/holdings.h"
#include "view/message.h"
#include "view/progress.h"

#include <unistd.h>

enum { VERIFY_THREADS = 16 };

struct flags {
    bool json, trees;
};

struct request {
    const struct settings *settings;
    const struct flags *flags;
    struct cache_context node;
    struct quota *quota;
    struct catalog catalog; /* only the entries under the paths that were named */
    bool has_paths;

    pthread_t caller;
    struct progress progress;
    enum integrity *results;
};

static int list(struct request *request)
{
    struct holdings holdings = {request->node.cache.dir, request->node.space.in_memory,
                                quota_capacity(request->quota), request->node.plan.limits.reserve,
                                .catalog = &request->catalog};
    holdings.used = request->node.cache.shm->quota.used;
    holdings.trees = trees_expire(&request->node.cache, false);
    (request->flags->json ? holdings_print_json : holdings_print)(&holdings, stdout);
    return EXIT_SUCCESS;
}

static void verify_one(void *argument, size_t index)
{
    struct request *request = argument;
    if (pthread_equal(pthread_self(), request->caller))
        progress_show(&request->progress, "comparing: %zu of %zu files", index,
                      request->catalog.count);
    request->results[index] =
        cache_verify(&request->node.cache, request->quota, &request->catalog.items[index]);
}

static int verify(struct request *request)
{
    json_int_t counts[INTEGRITY_COUNT] = {0};
    request->caller = pthread_self();
    AUTO_FREE enum integrity *results = request->results =
        calloc(request->catalog.count + 1, sizeof *results);
    if (!results) {
        say("out of memory");
        return EXIT_FAILURE;
    }
    pool_run(request->catalog.count, VERIFY_THREADS, verify_one, request);
    progress_clear(&request->progress);
    for (size_t i = 0; i < request->catalog.count; i++) {
        counts[results[i]]++;
        if (results[i] >= INTEGRITY_UNREADABLE)
            say(results[i] == INTEGRITY_DAMAGED
                    ? "the copy of %s was damaged, and is removed."
                    : "%s cannot be read, so its copy was not compared.",
                show(request->catalog.items[i].path).text);
    }
    if (request->flags->json)
        json_print(json_pack("{sI sI sI sI sI}", "sound", counts[0], "partial", counts[1],
                             "outdated", counts[2], "unreadable", counts[3], "damaged", counts[4]),
                   stdout);
    else
        printf("Copies that match: %lld; damaged: %lld; outdated, and removed: %lld; not compared: "
               "%lld.\n",
               counts[INTEGRITY_SOUND], counts[INTEGRITY_DAMAGED], counts[INTEGRITY_OUTDATED],
               counts[INTEGRITY_PARTIAL] + counts[INTEGRITY_UNREADABLE]);
    return counts[INTEGRITY_DAMAGED] || counts[INTEGRITY_UNREADABLE] ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Trees stay unless --trees is given, since a job that reads one cannot revert to an original. */
static int clear(struct request *request)
{
    uint64_t files = 0, bytes = 0;
    size_t trees = trees_expire(&request->node.cache, request->flags->trees);
    int error = request->has_paths
                    ? 0
                    : cache_clear_all(&request->node.cache, request->quota, &files, &bytes);
    for (size_t i = 0; request->has_paths && !error && i < request->catalog.count; i++) {
        error = quota_remove(request->quota, request->catalog.items[i].key, NULL);
        files += !error;
        bytes += error ? 0 : request->catalog.items[i].held;
    }
    if (request->flags->json)
        json_print(json_pack("{so so so}", "files", json_count(files), "bytes", json_count(bytes),
                             "trees_kept", json_count(trees)),
                   stdout);
    else if (!request->settings->quiet)
        printf("Removed %s in %s file%s.%s\n", format_size(bytes).text, format_count(files).text,
               files == 1 ? "" : "s",
               trees ? " Trees stay until their time is over, or --trees." : "");
    if (error)
        say("cannot clear %s: %s", show(request->node.cache.dir).text, strerror(-error));
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* For `where --refresh`. */
static int print_manifest(struct request *request)
{
    json_print(manifest_compose(&request->catalog), stdout);
    return EXIT_SUCCESS;
}

/* Keeps the entries under any of `names`. A name need not exist, as its copies may outlive it. */
static void keep_under(struct catalog *catalog, char *const *names)
{
    AUTO(string_list_clear) struct string_list paths = {0};
    size_t kept = 0;
    for (; *names; names++) {
        char *real = realpath(*names, NULL);
        if (real || absolute_path(*names, &real) == 0)
            (void)string_list_take(&paths, real);
    }
    for (size_t i = 0; i < catalog->count; i++) {
        bool is_meant = false;
        for (size_t j = 0; j < paths.count; j++)
            is_meant |= path_below(catalog->items[i].path, paths.items[j]) != NULL;
        if (is_meant)
            catalog->items[kept++] = catalog->items[i];
    }
    catalog->count = kept;
}

/* Whether each name exists or has copies. It reports the first that does not, as a likely typo. */
static bool are_known(const struct catalog *catalog, char *const *names)
{
    bool fine = true;
    for (; fine && *names; names++) {
        AUTO_FREE char *path = NULL;
        fine = absolute_path(*names, &path) < 0 || access(path, F_OK) == 0;
        for (size_t i = 0; !fine && i < catalog->count; i++)
            fine = path_below(catalog->items[i].path, path);
        if (!fine)
            say("cannot find %s, nor a copy of it; 'hither cache' lists what there is",
                show(*names).text);
    }
    return fine;
}

static int run_action(const struct settings *settings, int (*action)(struct request *request))
{
    static struct request request;
    request = (struct request){settings, settings->flags, .has_paths = settings->operands.count > 1,
                               .progress.quiet = settings->quiet};
    int error = cache_context_open(settings, &request.node);
    if (!error) {
        request.node.cache.run->helper.alive_at = shm_now(request.node.cache.shm);
        request.quota = quota_new(&request.node.cache, request.node.plan.limits);
        error = request.quota ? catalog_read(&request.node.cache, UINT64_MAX, &request.catalog)
                              : -ENOMEM;
    }
    if (error)
        cache_context_refuse(settings, error);
    else if (request.has_paths)
        keep_under(&request.catalog, settings->operands.items + 1);
    bool fine =
        !error && (!request.has_paths || are_known(&request.catalog, settings->operands.items + 1));
    int code = fine ? action(&request) : EXIT_FAILURE;
    if (fine && action != list)
        manifest_renew(&request.node.cache, settings->state, UINT64_MAX);
    catalog_free(&request.catalog);
    cache_context_close(&request.node);
    return code;
}

static int command_cache(struct settings *settings)
{
    const struct flags *flags = settings->flags;
    static const struct {
        const char *name;
        int (*run)(struct request *request);
    } actions[] = {{"list", list}, {"verify", verify}, {"clear", clear}, {"note", print_manifest}};
    struct suggestion meant = {.typed =
                                   settings->operands.count ? settings->operands.items[0] : "list"};
    if (flags->trees && (strcmp(meant.typed, "clear") != 0 || settings->operands.count > 1))
        return usage_refuse(&usage_cache, "--trees goes with 'clear' and no path");
    if (string_list_has(&settings->operands, "")) /* as from a variable that is not set */
        return usage_refuse(&usage_cache, "a path is empty");
    for (size_t i = 0; i < sizeof actions / sizeof *actions; i++) {
        if (strcmp(meant.typed, actions[i].name) == 0)
            return run_action(settings, actions[i].run);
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
            {JSON_OPTION},
            {"trees", 0, VALUE_SWITCH, NULL, FLAG(trees), "clear the trees of 'stage --tree' too"},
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
