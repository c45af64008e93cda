/* The agent's errand of timing a user's command, as `hither why` would. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* The command is ended when its time is up, or `is_wanted` says no. */
json_t *agent_job(const json_t *request, bool (*is_wanted)(void));
