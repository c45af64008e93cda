#include "cli/remote.h"

#include "cli/commands.h"
#include "cli/interrupt.h"
#include "util/text.h"
#include "view/message.h"
#include "view/progress.h"

bool remote_show_progress(void *progress, const char *doing, size_t done, size_t all)
{
    progress_show(progress, "%s: %zu of %zu", doing, done, all);
    return !interrupt_came();
}

json_t *remote_run(const struct settings *settings, const struct node_selection *selection,
                   const struct args *args, usec_t timeout)
{
    AUTO(cluster_close) struct cluster cluster = {0};
    struct progress progress = {.quiet = settings->quiet};
    struct error error;
    if (args->failed)
        return NULL;
    if (cluster_open(selection, &cluster, &error) < 0) {
        say("cannot list the nodes: %s", show(error.text).text);
        return NULL;
    }
    interrupt_catch();
    json_t *answers =
        rpc_run_hither(&cluster, args->words.items, settings->variables.items, timeout,
                       (struct rpc_progress){remote_show_progress, &progress});
    progress_clear(&progress);
    interrupt_obey();
    interrupt_release();
    return answers;
}

void remote_add_manifest_command(const struct settings *settings, struct args *args)
{
    args_add(args, "cache", NULL);
    settings_pass_on(settings, &usage_cache, " json ", args);
    args_add(args, "note", NULL);
}

json_t *remote_ask_for_manifests(const struct settings *settings,
                                 const struct node_selection *selection)
{
    AUTO_ARGS struct args args = {0};
    remote_add_manifest_command(settings, &args);
    return remote_run(settings, selection, &args, MINUTE);
}
