/* Whether a job that was given a local folder has started work on other nodes after all. What that
 * work writes to the folder's path stays where it is. */
#pragma once

#include "ship/outbox.h"

/* Returns the name of the first launcher that may have done so, or NULL. The answer depends on the
 * run's environment, so launches that are found harmless are forgotten. */
const char *launches_find_remote(const struct outbox *outbox);
