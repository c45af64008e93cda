/* The manual pages and the shells' completions, from the tables that --help is printed from. */
#pragma once

#include "cli/commands.h"

#include <stdio.h>

/* Write hither(1), and the page of one command, in roff. */
void man_write_overview(FILE *out);
void man_write_command(const struct usage *command, FILE *out);

/* Write each shell's completion script. */
void completion_write_bash(FILE *out);
void completion_write_zsh(FILE *out);
void completion_write_fish(FILE *out);
