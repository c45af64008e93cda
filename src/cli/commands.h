/* The commands. */
#pragma once

#include "settings/usage.h"

#define HITHER_PURPOSE "make a job on shared storage run as if its data were local"

extern const struct usage usage_run, usage_why, usage_probe, usage_nodes;
extern const struct usage usage_stage, usage_cache, usage_where, usage_submit, usage_env;
extern const struct usage usage_pack, usage_recover;

/* All of them, and then NULL. */
extern const struct usage *const commands[];

/* NULL if there is none. */
const struct usage *command_named(const char *name);

/* Reads the settings, and runs the command. argv[0] is its name. Returns the exit code. */
int command_start(const struct usage *command, int argc, char **argv);

/* `hither agent`, which is not for users and has no options. */
int agent_main(int argc, char **argv);
