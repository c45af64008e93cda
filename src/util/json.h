/* Additions to jansson, for text that is not UTF-8 and numbers that JSON cannot hold. */
#pragma once

#include "util/strings.h"

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

/* A string of any bytes. JSON has no place for those that are not UTF-8, so they become "\xNN". */
json_t *json_text(const char *text);

/* Text that reads back with the same bytes: a string if it is UTF-8, else {"hex": "636166e9"}. */
json_t *json_bytes(const char *text, size_t length);

/* Reads such text back. The caller frees it. NULL if `json` has neither form. */
char *json_bytes_value(const json_t *json);

/* The same for an array of words, which ends with NULL or is NULL. The second adds them to `out`,
 * and says whether it has added all. */
json_t *json_words(char *const *words);
bool json_words_value(const json_t *array, struct string_list *out);

/* Copies as much as fits of the string at `key`, or "" if there is none. */
void json_get_text(const json_t *object, const char *key, char *out, size_t size);

/* The integer at `key`, or 0 if there is none. */
static inline int64_t json_get_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* As json_text, but null for an empty text or none. */
json_t *json_text_or_null(const char *text);

/* Sets `key`, and takes over the reference to `value`. */
static inline void json_put(json_t *object, const char *key, json_t *value)
{
    (void)json_object_set_new(object, key, value);
}

/* A number that is always valid JSON: null if it is not finite. */
json_t *json_number(double value);

/* An integer, capped at the largest that jansson has. */
json_t *json_count(uint64_t value);

/* Prints `value` with a newline, and releases it. */
void json_print(json_t *value, FILE *out);
