/* The manual pages and the shells' completions, from the tables that --help is printed from. */
#pragma once

#include "cli/commands.h"

#include <stdio.h>

void man_write_overview(FILE *out);
void man_write_command(const struct usage *command, FILE *out);

void completion_write_bash(FILE *out);
void completion_write_zsh(FILE *out);
void completion_write_fish(FILE *out);
