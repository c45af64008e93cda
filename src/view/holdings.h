/* What one node's cache holds. */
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

void holdings_print(const struct holdings *holdings, FILE *out);
void holdings_print_json(const struct holdings *holdings, FILE *out);
