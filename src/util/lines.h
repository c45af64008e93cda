/* Reading small text files by line, as people save them: with or without a byte-order mark, and
 * with LF or CRLF. */
#pragma once

#include <stddef.h>

struct lines {
    char *text, *next, *end;
    size_t number;       /* of the last line that was taken, from 1 */
    const char *problem; /* why the file, or else that line, cannot be read; or NULL */
    int error;           /* the negative errno behind that, or 0 */
};

/* Reads all of a file of at most `mebibytes`. Close it whether or not there is a problem. */
struct lines lines_open(const char *path, unsigned mebibytes);
void lines_close(struct lines *lines);

/* The next line without the blanks around it, or NULL at the end or at a problem. */
char *lines_next(struct lines *lines);

/* Cuts the blanks off the end of `text`, and returns its part after the leading ones. */
char *trim(char *text);

/* The same, after cutting off a comment, which starts at a "#" or ";" that begins a word. */
char *uncomment(char *text);
