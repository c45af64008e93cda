/* Runs one of hither's own commands on many nodes at once, in this directory and with these HITHER_
 * variables. */
#pragma once

#include "cluster/fleet.h"
#include "settings/settings.h"

#include <jansson.h>

#define REMOTE_NO_LIMIT 1e9

/* `words` follow "hither", and make it print JSON. Returns an array with each node's `name`, `ok`,
 * `error` and `result`, or NULL once it has said what is wrong. */
json_t *remote_run(const struct settings *settings, const struct fleet_choice *choice,
                   const struct string_list *words, double seconds);

bool remote_all_succeeded(const json_t *nodes);

/* The HITHER_ variables that are settings, each as "NAME=VALUE". */
bool remote_variables(struct string_list *out);

/* The agent's end. */
json_t *remote_answer(const json_t *request, bool (*is_wanted)(void));
