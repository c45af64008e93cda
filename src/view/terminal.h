/* Text for a terminal or a batch log: width, colour and wrapping. All text is escaped as by show(),
 * so a line ends only where a function here ends it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_FAINT,
    STYLE_RED,
    STYLE_GREEN,
    STYLE_YELLOW,
    STYLE_BLUE,
    STYLE_MAGENTA,
    STYLE_CYAN,
};

struct terminal {
    FILE *out; /* NULL only counts rows, to see whether something would fit */
    size_t width, height;
    bool colour, utf8;
    size_t column, rows; /* written so far */
};

/* Describes `out`. A terminal is taken as 40 to 100 columns wide; anything else is 80 by 24, and
 * has no colour. */
struct terminal terminal_of(FILE *out);

/* The width of `text` once it is escaped. */
size_t terminal_columns(const char *text);

/* Adds `text` to the line, however long that gets. */
void terminal_put(struct terminal *terminal, enum style style, const char *text);

/* The same, several times over. */
void terminal_repeat(struct terminal *terminal, enum style style, const char *text, size_t times);

/* Adds spaces up to `column`. */
void terminal_pad(struct terminal *terminal, size_t column);

/* Ends the line, and counts its rows. */
void terminal_end_line(struct terminal *terminal);

/* Prints a whole line at `indent` without wrapping it, as for a command that is to be pasted. */
void terminal_print_line(struct terminal *terminal, enum style style, size_t indent,
                         const char *text);

/* Makes way for `columns` more: after `gap` spaces if they fit, or at `indent` on a new line. */
void terminal_make_way(struct terminal *terminal, size_t columns, size_t gap, size_t indent);

/* Adds words to the line, wraps them to `indent`, and ends the last line. A word is never split,
 * nor a number parted from its unit, nor a first ":", ";" or "," from what is there. */
void terminal_wrap(struct terminal *terminal, enum style style, size_t indent, const char *format,
                   ...) __attribute__((format(printf, 4, 5)));
