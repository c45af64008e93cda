/* A line of progress on stderr: redrawn on a terminal, and once a minute in a log. */
#pragma once

#include <stdbool.h>

/* Set `quiet`, and leave the rest zero. */
struct progress {
    bool quiet, drawn;
    double shown_at;
    unsigned turn;
};

/* Cheap enough to call often. Users' text may be raw. */
void progress_show(struct progress *progress, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Call it before printing anything else. */
void progress_clear(struct progress *progress);
