/* The result of `hither where`: which nodes hold some data. */
#pragma once

#include "cluster/locality.h"

#include <stdio.h>

/* Print the best nodes as text, or all as JSON. */
void locality_print(const struct locality *locality, FILE *out);
void locality_print_json(const struct locality *locality, FILE *out);
