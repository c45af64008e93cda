/* Settings from config.ini files. */
#pragma once

#include "settings/values.h"

/* Reads the file at `path`, if there is one, as the node called `host` sees it. Its general
 * settings have `strength`, and those for this host one more. Returns false once it has said what
 * is wrong. */
bool config_read(struct draft *draft, const char *path, const char *host, int strength);

/* Reads the user's file and then the site's, each weaker than the last and all below `strength`. */
bool config_read_all(struct draft *draft, int strength);
