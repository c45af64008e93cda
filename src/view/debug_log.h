/* Turning the records of the debug log's ring (shm/debug_log.h) into lines of a file. */
#pragma once

#include "shm/debug_log.h"

/* Appends a line to `fd` for each record, until the ring is closing and empty. Each write is of
 * whole lines, so that several runs can share a file. Returns 0, or the negative errno of the first
 * write that failed; it goes on emptying the ring after that, so that the job does not wait. */
int debug_log_write_out(struct debug_log *log, int fd);
