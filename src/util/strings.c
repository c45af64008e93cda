#include "util/strings.h"

#include "util/array.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool string_list_take(struct string_list *list, char *item)
{
    if (!item || !ARRAY_RESERVE(list->items, list->capacity, list->count + 2)) {
        free(item);
        return false;
    }
    list->items[list->count++] = item;
    list->items[list->count] = NULL;
    return true;
}

bool string_list_add(struct string_list *list, const char *item)
{
    return string_list_take(list, strdup(item));
}

bool string_list_addf(struct string_list *list, const char *format, ...)
{
    char *item = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&item, format, arguments);
    va_end(arguments);
    return length >= 0 && string_list_take(list, item);
}

bool string_list_has(const struct string_list *list, const char *item)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], item) == 0)
            return true;
    return false;
}

void string_list_clear(struct string_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free((void *)list->items);
    *list = (struct string_list){0};
}
