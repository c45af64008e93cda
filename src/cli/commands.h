/* The commands. Each takes its own name as argv[0], and returns the exit code. */
#pragma once

int command_run(int argc, char **argv);
