/* The protocol between hither and `hither agent` on another node, and the agent itself.
 *
 * The agent writes a greeting, answers each request in turn, and exits when its input ends. Each
 * message is one line of JSON, so that users' text is never a word of a remote command. agent.c has
 * each request's constructor beside its handler, and rpc.h sends requests to many nodes. The
 * protocol is not for users, and may change in any release. */
#pragma once

#include "cluster/cluster.h"
#include "cluster/exports.h"

#include <jansson.h>

/* Adds the words that start `hither agent` on another node. Its own arguments may follow. */
void agent_add_command(struct args *args);

/* The message in a line of the agent's output, or NULL if the line is not the agent's. The greeting
 * has "machine", which is the same for all nodes that share a kernel. */
json_t *agent_parse_line(const char *line);

/* Writes such a line to stdout, and takes over `message`. */
int agent_send(json_t *message, struct error *error);

/* Probes the node. The answer is for node_result_parse. */
json_t *agent_request_node(void);

/* Probes a path, or with "" the node's best scratch. The answer is for path_result_parse. */
json_t *agent_request_path(const char *path, usec_t duration, bool read_only, bool load);

/* Times a user's command in the current directory, as `hither why` would. The answer has "status",
 * and may have "error", "record" and the figure FIG_JOB. */
json_t *agent_request_job(char *const *command, usec_t timeout);

/* Runs one of hither's own commands, which prints JSON, in the current directory and with
 * `variables` ("NAME=VALUE"; may be NULL). The answer has "ok", "error", "result" and "has_folder".
 */
json_t *agent_request_hither(char *const *words, char *const *variables);

/* Measures a workstation once it has room for `needs`, or else after `timeout`. The answer has
 * "room", for room_parse, or a "problem". */
json_t *agent_request_room(const struct needs *needs, usec_t timeout);

struct host_question {
    char *const *manifest_command, *const *variables; /* as for agent_request_hither */
    const struct needs *needs;
    const struct string_list *dirs;  /* the names of the job's working directory */
    const struct string_list *paths; /* of its data, which may start there */
    const struct export *exports;    /* one for each; its server is "" if there is none */
    int64_t settled_before;          /* as for data_views_take */
};

/* Asks all that placing a job needs. The answer has what those of the last two requests have, and
 * "dir" and "is_same_dir" from work_dir_choose, and "paths". Each of those has its "view", and its
 * "source" if it is on a mount with an export. If the host has the path of the export that was
 * asked about, it also has that "export", its "exported_view", and whether the host "is_server". */
json_t *agent_request_host(const struct host_question *question);

/* One host's item of "paths", from an array of all hosts' answers. */
static inline const json_t *agent_answer_on_path(const json_t *answers, size_t host, size_t path)
{
    return json_array_get(json_object_get(json_array_get(answers, host), "paths"), path);
}

/* What the agent needs from the command line's layer. */
struct agent_hooks {
    bool (*is_interrupted)(void);

    /* Runs in a child: enters `dir`, runs `command`, and saves its record in the file `record`.
     * Returns the exit status. */
    int (*run_job)(char *const *command, const char *dir, const char *record);
};

/* Serves the requests on stdin until it ends or a signal comes. */
int agent_serve(const struct agent_hooks *hooks, struct error *error);

/* Sets each "NAME=VALUE" up to a NULL or a "--". False if memory runs out. */
bool agent_set_variables(char *const *words);

/* Changes to `dir` and sets $PWD, as a shell's cd does. */
int agent_enter_dir(const char *dir);
