/* A line of progress on stderr: redrawn on a terminal, and once a minute in a log. */
#pragma once

#include "sys/clock.h"

#include <stdbool.h>

/* Set `quiet`, and leave the rest zero. */
struct progress {
    bool quiet, drawn;
    usec_t shown_at;
    unsigned frame; /* of the spinner */
};

/* Shows the line if it is due, so it is cheap enough to call often. Users' text may be raw. */
void progress_show(struct progress *progress, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Erases the line. Call it before printing anything else. */
void progress_clear(struct progress *progress);
