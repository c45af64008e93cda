/* A probe's results, for people and for programs. */
#pragma once

#include "probe/results.h"
#include "util/strings.h"

#include <stdio.h>

struct probe_report {
    const struct path_result *paths;
    size_t count;
    const struct node_result *node;
    const struct string_list *meaning, *unmet; /* sentences */
};

void probe_print(const struct probe_report *report, FILE *out);
void probe_print_json(const struct probe_report *report, FILE *out);
