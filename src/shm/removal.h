/* Before a file on the storage is removed or replaced. If a helper has it open then, NFS leaves a
 * hidden file in its place, and that keeps the directory from being removed. */
#pragma once

#include "shm/shm.h"

/* Has all helpers close the file, and waits a few seconds at most for that. */
void helpers_release(struct shm *shm, struct run *run, struct inode_id id);
