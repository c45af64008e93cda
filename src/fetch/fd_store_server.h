/* The helper's end of the fd store, which shm/fd_store.h describes.
 *
 * The store is split into shards by inode. Each shard is a thread with a socket and a table of
 * descriptors of its own, so together they can hold many times what `ulimit -n` allows a process.
 *
 * A descriptor is closed when room is needed and it is the oldest, when its file has changed or is
 * whole in the cache, after five minutes, and once the job has left the store alone for three
 * seconds. */
#pragma once

#include "shm/shm.h"

/* Starts the threads, which run until the process ends. The kernel's records of the descriptors may
 * take `memory` bytes. Returns 0 or a negative errno, and the job then opens its files itself. */
int fd_store_serve(struct shm *shm, struct run *run, uint64_t memory);
