/* Block devices, as /sys describes them. */
#pragma once

#include "node/chain.h"

/* Adds the devices under a mount to `chain`, and sets its kind and server. If they end in a loop
 * device, the kind is unknown and `backing` gets its file. */
void disks_under(const char *sys, const struct mount *mount, struct chain *chain,
                 char backing[static PATH_MAX]);
