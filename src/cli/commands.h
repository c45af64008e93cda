/* The commands. */
#pragma once

#include "cli/usage.h"

extern const struct usage usage_run, usage_why, usage_probe, usage_nodes;
extern const struct usage usage_stage, usage_cache, usage_where, usage_submit, usage_env;
extern const struct usage usage_pack, usage_recover;

/* One that the help does not list. */
extern const struct usage usage_agent;
