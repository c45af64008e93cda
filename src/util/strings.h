/* Lists of strings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Starts as all zeros. Once it has items, a NULL follows the last. */
struct string_list {
    char **items;
    size_t count, capacity;
};

/* Takes over `item`, which is NULL if making it failed. False if memory has run out. */
bool string_list_take(struct string_list *list, char *item);

/* Adds a copy. */
bool string_list_add(struct string_list *list, const char *item);

bool string_list_addf(struct string_list *list, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

bool string_list_has(const struct string_list *list, const char *item);

void string_list_clear(struct string_list *list);
