/* Users' text, made safe to show. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static inline bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* It is returned by value, so that it can go straight into printf. */
struct shown {
    char text[1024];
};

/* `text` on one line, with control characters and bytes that are not UTF-8 as escapes, so that it
 * cannot disturb a terminal. Text that is too long loses its middle. */
struct shown show(const char *text);

/* Whether all of `text` is well-formed UTF-8. */
bool is_utf8(const char *text);

/* How one character, or one stray byte, is shown. */
struct glyph {
    char text[5];
    size_t length; /* of `text` */
    size_t taken;  /* bytes of the input */
};

/* Shows the first character of `text`, for callers that must not cut text short.
 * `text` must not be empty. */
struct glyph glyph_at(const char *text);
