/* The output of `hither cache list`: what this node's cache holds, by directory. */
#pragma once

#include "cache/catalog.h"

#include <stdio.h>

struct holdings {
    const char *dir;
    bool in_memory;
    uint64_t capacity, reserve, used;
    size_t trees;
    const struct catalog *catalog;
};

/* Prints the limits, and a table of the largest directories. */
void holdings_print(const struct holdings *holdings, FILE *out);

/* Prints the limits and all the directories as JSON. */
void holdings_print_json(const struct holdings *holdings, FILE *out);
