/* What the commands that reach other nodes share: a line of progress, Ctrl-C, and the settings that
 * go along. */
#pragma once

#include "cluster/coprocess.h"
#include "cluster/rpc.h"
#include "settings/settings.h"

/* For struct rpc_progress, with a struct progress as its context. It cancels on Ctrl-C. */
bool remote_show_progress(void *progress, const char *doing, size_t done, size_t all);

/* Runs `hither ARGS...` on the selected nodes. Returns what rpc_run_hither does, or NULL once it
 * has said what is wrong. */
json_t *remote_run(const struct settings *settings, const struct node_selection *selection,
                   const struct args *args, usec_t timeout);

/* Adds the arguments with which hither prints the manifest of what a node's cache holds. */
void remote_add_manifest_command(const struct settings *settings, struct args *args);

/* Runs those as remote_run does. */
json_t *remote_ask_for_manifests(const struct settings *settings,
                                 const struct node_selection *selection);
