/* "Did you mean...?" for mistyped commands, options and keys. */
#pragma once

#include <stddef.h>

/* Set `typed`, leave the rest zero, and offer each known name in turn. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is close enough */
    size_t distance;
};

/* Makes `name` the best, if it is close enough to what was typed and closer than the last. */
void suggestion_offer(struct suggestion *suggestion, const char *name);
