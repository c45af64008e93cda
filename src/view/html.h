/* Pages that need no other file and run no script: their frame, their style, and escaping.
 *
 * The style covers headings, <section>, <pre>, <dl>, <table> and <figure>, in light and dark, and
 * these classes:
 *   card, note, faint    a box; a box for an aside; text of less weight
 *   number, path         a cell that is aligned right; text that may break anywhere
 *   bar, key             a row of <span>s with a width each; a square in a legend
 *   tiles, wide          a grid of figures; a <dd> that has its row to itself
 *   grid, limit          lines in an <svg>; its text may be `middle` or `end`
 *   c0 to c8             the colour of a span in a bar, of a key or of a shape; c8 is grey */
#pragma once

#include <stdio.h>

/* Opens the page, with `title` as its name and `heading` as its first words. */
void html_begin(FILE *out, const char *title, const char *heading);

/* Closes the page. */
void html_end(FILE *out);

/* Writes `markup`, in which each %s takes any bytes as the text of an element or of a quoted
 * attribute, with the escapes of show(). It knows no other conversion. */
void html_put(FILE *out, const char *markup, ...) __attribute__((format(printf, 2, 3)));
