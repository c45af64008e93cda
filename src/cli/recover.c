/* hither recover: finishes the output that killed runs left on this node. */
#include "cli/interrupt.h"
#include "cli/output.h"
#include "util/cleanup.h"
#include "util/json.h"
#include "util/text.h"
#include "util/units.h"
#include "view/message.h"
#include "view/upload.h"
#include "view/write_back.h"
#include "writeback/spool.h"

enum { NAMED_NODES = 8 };

struct flags {
    uint64_t rate;
    bool list, force, discard, json;
};

struct recovery {
    const struct settings *settings;
    const struct flags *flags;
    json_t *results;
    bool has_failed;
};

static void report(struct recovery *recovery, const struct spool *spool,
                   const struct upload_status *status, const char *state)
{
    json_array_append_new(recovery->results, upload_json(spool, status, state));
    if (recovery->flags->list && !recovery->flags->json && spool->config.command &&
        spool->config.destination)
        upload_print_spool(spool, status, state);
}

static void list(struct recovery *recovery, struct spool *spool, const char *state)
{
    static struct upload_status status;
    status = (struct upload_status){0};
    spool_count(spool, &status);
    report(recovery, spool, &status, state);
}

static void discard(struct recovery *recovery, struct spool *spool)
{
    const char *path = spool->path;
    AUTO(uploader_free) struct uploader uploader = {spool, .state = recovery->settings->state};
    int error = uploader_start(&uploader, UPLOADER_DISCARD);
    if (!error)
        output_await(&uploader, true);
    if (error || !uploader.status->has_arrived) {
        say("cannot discard %s: %s", show(path).text,
            upload_error_text(error ? error : uploader.status->error));
        recovery->has_failed = true;
    } else {
        report(recovery, spool, uploader.status, "discarded");
        if (!recovery->settings->quiet)
            say("discarded %s, with %s that had not arrived%s.", show(path).text,
                format_size(uploader.status->left_bytes).text,
                uploader.status->error == UPLOAD_STRAY ? ", and what lay beside the output folder"
                                                       : "");
    }
}

static void finish(struct recovery *recovery, struct spool *spool)
{
    const struct flags *flags = recovery->flags;
    AUTO(uploader_free) struct uploader uploader = {spool, .state = recovery->settings->state};
    if (flags->rate != SETTING_UNSET)
        spool->config.rate = flags->rate;
    if (spool->has_rebooted)
        say("this node has restarted since the run for %s; check the files that its job wrote "
            "last, which a crash may have cut short.",
            show(spool->config.destination).text);
    int error = uploader_start(&uploader, flags->force ? UPLOADER_FORCE : UPLOADER_RECOVER);
    if (error) {
        say("cannot finish %s: %s", show(spool->path).text, strerror(-error));
        recovery->has_failed = true;
        return;
    }
    output_await(&uploader, recovery->settings->quiet);
    const struct upload_status *status = uploader.status;
    bool writes_back = spool->config.write_back.count;
    if (flags->force && status->has_arrived)
        upload_say_overruled(spool, status);
    if (!status->has_arrived)
        (writes_back ? write_back_say_undelivered : upload_say_undelivered)(spool, status);
    else if (!recovery->settings->quiet)
        (writes_back ? write_back_say_arrived : upload_say_arrived)(spool, status, 0);
    if (status->has_arrived)
        write_back_say_unfinished(status);
    upload_say_kept(spool, status);
    recovery->has_failed |= !status->has_arrived;
    report(recovery, spool, status, status->has_arrived ? "arrived" : "waiting");
}

/* A spool that the user named and that is not there has probably been finished. One that is still
 * registered was lost. */
static void note_absence(struct recovery *recovery, const char *path, bool is_registered)
{
    if (is_registered)
        say("%s is gone, as with a scratch folder that was purged, or cannot be seen from here; "
            "what had not arrived of it cannot be recovered.",
            show(path).text);
    else if (!recovery->settings->quiet)
        say("nothing waits in %s on this node.", show(path).text);
    if (is_registered && !recovery->flags->list)
        spool_unregister(recovery->settings->state, path);
    recovery->has_failed |= is_registered && !recovery->flags->list && !recovery->flags->discard;
}

static void recover(struct recovery *recovery, const char *path, bool is_registered)
{
    static struct upload_status trouble;
    const struct flags *flags = recovery->flags;
    AUTO(spool_close) struct spool spool = {.fd = -1};
    int error = spool_open(path, !flags->list, &spool);
    if (error == -ENOENT &&
        (is_registered || (!flags->discard && strstr(path, "/" SPOOL_FORMAT "/")))) {
        note_absence(recovery, path, is_registered);
    } else if (error == SPOOL_IN_USE && spool.config.destination) {
        list(recovery, &spool, "running");
        if (!flags->list && (!recovery->settings->quiet || recovery->settings->operands.count))
            say("leaving %s alone: %s.", show(path).text, upload_error_text(error));
        recovery->has_failed |= !flags->list && recovery->settings->operands.count;
    } else if (error) {
        say("cannot use %s: %s", show(path).text, upload_error_text(error));
        trouble.error = error;
        report(recovery, &spool, &trouble, "damaged");
        recovery->has_failed = true;
    } else if (flags->list) {
        list(recovery, &spool, "waiting");
    } else {
        (flags->discard ? discard : finish)(recovery, &spool);
    }
}

static json_t *mention_other_nodes(const struct settings *settings)
{
    AUTO(string_list_clear) struct string_list nodes = {0};
    json_t *names = json_array();
    char text[NAMED_NODES * 64] = "";
    spools_other_nodes(settings->state, &nodes);
    for (size_t i = 0; i < nodes.count; i++) {
        json_array_append_new(names, json_text(nodes.items[i]));
        if (i < NAMED_NODES)
            snprintf(text + strlen(text), sizeof text - strlen(text), "%s%.60s", i ? ", " : "",
                     nodes.items[i]);
    }
    if (nodes.count && !settings->quiet)
        say("runs on other nodes are under way or did not finish; try 'hither recover' on %s%s.",
            show(text).text, nodes.count > NAMED_NODES ? " and more" : "");
    return names;
}

static int command_recover(struct settings *settings)
{
    const struct flags *flags = settings->flags;
    struct recovery recovery = {settings, flags, json_array(), false};
    AUTO(string_list_clear) struct string_list found = {0};
    AUTO(string_list_clear) struct string_list registered = {0};
    const struct string_list *paths = settings->operands.count ? &settings->operands : &found;
    if (paths == &found)
        spools_list_all(settings->cache, settings->state, !flags->list, &found);
    spools_list_registered(settings->state, &registered);
    if (!paths->count && !settings->quiet)
        say("no output waits on this node.");
    interrupt_catch();
    for (size_t i = 0; i < paths->count && !interrupt_came(); i++)
        recover(&recovery, paths->items[i], string_list_has(&registered, paths->items[i]));
    json_auto_t *root = json_pack("{so so}", "outputs", recovery.results, "other_nodes",
                                  paths == &found ? mention_other_nodes(settings) : json_array());
    if (flags->json)
        json_print(json_incref(root), stdout);
    (void)fflush(stdout);
    interrupt_obey();
    return recovery.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const char *misuse(const struct settings *settings)
{
    const struct flags *flags = settings->flags;
    if (flags->list + flags->force + flags->discard > 1)
        return "give only one of --list, --force and --discard";
    return flags->discard && !settings->operands.count
               ? "name what to discard; 'hither recover --list' shows the paths"
               : NULL;
}

const struct usage usage_recover = {
    .name = "recover",
    .purpose = "finish output that a killed run left on this node",
    .question = "Where is a killed run's output?",
    .answer = "recover",
    .page = "output.md",
    .main = command_recover,
    .misuse = misuse,
    DEFAULTS(struct flags, .rate = SETTING_UNSET),
    .words = TAKES_OPERANDS,
    .shared = WITH(CACHE) | WITH(STATE) | WITH(QUIET),
    .flags =
        (const struct setting[]){
            {"list", 'l', VALUE_SWITCH, NULL, FLAG(list), "show what waits, and change nothing"},
            {"force", 0, VALUE_SWITCH, NULL, FLAG(force),
             "deliver what is held back, replacing what is in its way"},
            {"discard", 0, VALUE_SWITCH, NULL, FLAG(discard),
             "throw away what has not arrived of each PATH"},
            {"bwlimit", 0, VALUE_RATE, "RATE", FLAG(rate),
             "upload no faster than this (default: as the run did)"},
            {JSON_OPTION},
            {0},
        },
    .examples = "hither recover --list\n"
                "hither recover\n"
                "srun --nodelist n2 hither recover",
    .synopsis = "hither recover [OPTION...] [PATH...]",
    .description = "Uploads what --write-back or --output could not: of the runs whose PATH is\n"
                   "given, or of all on this node. Runs that are still going are left alone.",
    .notes = "It is safe to run again.",
    .status = "The exit status is 0, 1 if something has not arrived, or 2 for a wrong command\n"
              "line.",
};
