/* A census as JSON: what `nodes --json` prints, and `--save` keeps. */
#pragma once

#include "cluster/census.h"

json_t *census_json(const struct census *census);

/* Reads the figures, not the judgement. Returns NULL, or what is wrong. */
const char *census_load(const char *path, struct census *out);
const char *census_parse(const json_t *root, struct census *out);

/* Whether the file starts as saved results do. */
bool census_is_at(const char *path);
