/* Small text files as people save them: with or without a byte-order mark, and with LF or CRLF. */
#pragma once

#include <stddef.h>

struct lines {
    char *text, *next, *end;
    size_t number;       /* of the last line that was taken, from 1 */
    const char *problem; /* why the file, or else that line, cannot be read; or NULL */
    int error;           /* the errno behind that, or 0 */
};

/* Reads all of a file of at most `mebibytes`. Close it whether or not there is a problem. */
struct lines lines_open(const char *path, unsigned mebibytes);
void lines_close(struct lines *lines);

/* The next line without its margins, or NULL at the end or at a problem. */
char *lines_next(struct lines *lines);

/* Both cut `text` short, and return its part after the leading blanks. */
char *trim(char *text);
char *uncomment(char *text); /* a comment starts at a "#" or ";" that begins a word */
