/* hither where: which nodes hold some data. */
#include "view/where.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "util/text.h"
#include "view/message.h"

struct flags {
    char *partition, *nodelist;
    bool refresh, json, best;
};

static void say_who_failed(const json_t *answers)
{
    enum { MOST_NAMED = 5 };
    for (size_t i = 0, named = 0; i < json_array_size(answers) && named < MOST_NAMED; i++) {
        const json_t *answer = json_array_get(answers, i);
        const char *error = json_string_value(json_object_get(answer, "error"));
        if (error)
            say("%s could not be asked%s: %s",
                show(json_string_value(json_object_get(answer, "name"))).text,
                ++named == MOST_NAMED ? ", and maybe others" : "", show(error).text);
    }
}

static int command_where(struct settings *settings)
{
    const struct flags *flags = settings->flags;
    const struct node_selection selection = {&settings->hosts, flags->partition,
                                             .nodelist = flags->nodelist};
    AUTO(locality_free) struct locality locality = {0};
    struct error error;
    json_auto_t *answers = flags->refresh ? remote_ask_for_manifests(settings, &selection) : NULL;
    if (flags->refresh && !answers)
        return EXIT_FAILURE;
    if (!settings->quiet)
        say_who_failed(answers);
    if (locality_find(&settings->operands, settings->state, answers, &locality, &error) < 0)
        return fail_with(&error, EXIT_FAILURE);
    if (flags->best && locality.count)
        puts(show(locality.nodes[0].name).text);
    else if (flags->best)
        say("no node is known to hold any of it.");
    else
        (flags->json ? locality_print_json : locality_print)(&locality, stdout);
    return flags->best && !locality.count ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const char *misuse(const struct settings *settings)
{
    const struct flags *flags = settings->flags;
    if (!settings->operands.count)
        return "give the path of some data";
    if (flags->best && flags->json)
        return "--best does not go with --json";
    return !flags->refresh &&
                   (flags->partition || flags->nodelist || settings->flagged & WITH(HOSTS))
               ? "options that name nodes go with --refresh"
               : NULL;
}

const struct usage usage_where = {
    .name = "where",
    .purpose = "say which nodes hold some data",
    .question = "Which nodes hold this data?",
    .answer = "where PATH",
    .page = "data.md",
    .main = command_where,
    .misuse = misuse,
    DEFAULTS(struct flags, 0),
    .words = TAKES_OPERANDS,
    .shared = WITH(CACHE) | WITH(STATE) | WITH(HOSTS) | WITH(QUIET),
    .flags =
        (const struct setting[]){
            {"best", 0, VALUE_SWITCH, NULL, FLAG(best),
             "print only the best node's name; exit with 1 if none"},
            {JSON_OPTION},
            {"refresh", 0, VALUE_SWITCH, NULL, FLAG(refresh),
             "ask the nodes, chosen as for 'hither nodes'"},
            {"partition", 'p', VALUE_TEXT, "NAME", FLAG(partition),
             "use the nodes of this Slurm partition"},
            {"nodelist", 'w', VALUE_HOST_LIST, "HOSTS", FLAG(nodelist),
             "use these nodes, through Slurm"},
            {0},
        },
    .examples = "hither where /shared/particles\n"
                "ssh \"$(hither where --best /shared/particles)\" hostname",
    .synopsis = "hither where [OPTION...] PATH...",
    .description =
        "Lists nodes by how much of the data each holds, in its cache or on its own disk.\n"
        "It goes by the notes that runs leave in the state folder.",
};
