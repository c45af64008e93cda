/* What jansson leaves to its callers. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

/* A string of any bytes. JSON has no place for those that are not UTF-8, so they become "\xNN". */
json_t *json_text(const char *text);

/* A number that is always valid JSON: null if it is not finite. */
json_t *json_number(double value);

json_t *json_count(uint64_t value);

/* Prints `value` with a newline, and releases it. */
void json_print(json_t *value, FILE *out);
