/* Lists of strings that own their items. Adding says false only if memory runs out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Starts as all zeros. Once it has items, a NULL follows the last. */
struct string_list {
    char **items;
    size_t count, capacity;
};

/* Takes over `item`, which is NULL if making it failed. */
bool string_list_take(struct string_list *list, char *item);

/* Adds a copy of `item`. */
bool string_list_add(struct string_list *list, const char *item);

/* Adds a string that is made as by printf. */
bool string_list_addf(struct string_list *list, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Whether some item equals `item`. */
bool string_list_has(const struct string_list *list, const char *item);

/* Frees the items, and leaves an empty list. */
void string_list_clear(struct string_list *list);
