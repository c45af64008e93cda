/* The list of commands, and what they share: reading the settings, the help, and refusals. */
#pragma once

#include "settings/options.h"
#include "util/error.h"

#define HITHER_PURPOSE "make a job on shared storage run as if its data were local"

extern const struct usage usage_run, usage_why, usage_probe, usage_nodes;
extern const struct usage usage_stage, usage_cache, usage_where, usage_submit, usage_env;
extern const struct usage usage_pack, usage_recover, usage_status_command;

/* All of them, and then NULL. */
extern const struct usage *const commands[];

/* The command of this name, or NULL. */
const struct usage *command_named(const char *name);

/* Reads the settings, and runs the command. argv[0] is its name. Returns the exit code. */
int command_start(const struct usage *command, int argc, char **argv);

/* Prints a command's help on stdout. */
void usage_print_help(const struct usage *usage);

/* Says what is wrong with a command line, and where the help is. Returns EXIT_USAGE. */
int usage_refuse(const struct usage *usage, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Says the error, and returns `status`. */
int fail_with(const struct error *error, int status);

/* `hither agent`, which is not for users and has no options. */
int agent_main(int argc, char **argv);
