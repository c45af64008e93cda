/* A probe's results, for people and for programs. */
#pragma once

#include "probe/results.h"
#include "util/strings.h"

#include <stdio.h>

struct probe_report {
    const struct path_result *paths;
    size_t count;
    const struct node_result *node;
    const struct string_list *advice, *unmet; /* sentences */
};

/* Prints it for a terminal. */
void probe_print(const struct probe_report *report, FILE *out);

/* Prints it as one JSON object. */
void probe_print_json(const struct probe_report *report, FILE *out);
