/* What two runs had that was not the same. Each appends sentences to `text`, and says whether it
 * found anything. */
#pragma once

#include "why/findings.h"

struct pair {
    const struct record *good, *bad;
};

/* Among the families that are known to matter, or else among those that both have by name. `*was`
 * is then one that only the good run had, or NULL. */
bool libraries_differ(struct pair pair, bool known_families, char text[static REPORT_TEXT],
                      const struct library **was);

/* `undo` gets the words of an `env` command that brings the good values back. */
bool settings_differ(struct pair pair, char text[static REPORT_TEXT],
                     char undo[static REPORT_TEXT]);

/* The CPUs, the quota and the memory. */
bool limits_differ(struct pair pair, char text[static REPORT_TEXT]);

bool nodes_differ(struct pair pair, char text[static REPORT_TEXT]);
