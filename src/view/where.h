/* Which nodes hold some data. */
#pragma once

#include "cluster/holders.h"

#include <stdio.h>

void holders_print(const struct holders *holders, FILE *out);
void holders_print_json(const struct holders *holders, FILE *out);
