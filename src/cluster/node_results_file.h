/* A census as JSON: what `nodes --json` prints, and `--save` keeps. */
#pragma once

#include "cluster/node_results.h"

json_t *node_results_json(const struct node_results *node_results);

/* Reads the figures, not the judgement. Returns NULL, or what is wrong. */
const char *node_results_load(const char *path, struct node_results *out);
const char *node_results_parse(const json_t *root, struct node_results *out);

/* Whether the file starts as saved results do. */
bool node_results_is_at(const char *path);
