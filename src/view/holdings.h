/* What one node's cache holds, and which nodes hold some data. */
#pragma once

#include "cache/catalog.h"
#include "cluster/holders.h"

#include <stdio.h>

struct holdings {
    const char *folder;
    bool in_memory;
    uint64_t capacity, reserve, used;
    size_t trees;
    const struct catalog *catalog;
};

void holdings_print(const struct holdings *holdings, FILE *out);
void holdings_print_json(const struct holdings *holdings, FILE *out);

void holders_print(const struct holders *holders, FILE *out);
void holders_print_json(const struct holders *holders, FILE *out);
