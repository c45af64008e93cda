/* The commands. */
#pragma once

#include "cli/usage.h"

extern const struct usage usage_run, usage_why, usage_probe, usage_nodes;

/* One that the help does not list. */
extern const struct usage usage_agent;
