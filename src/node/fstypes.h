/* What is known about each type of file system. */
#pragma once

#include "node/mounts.h"

/* Sets `kind` and `stable_inodes` from `type` and `source`. */
void fstype_classify(struct mount *mount);
