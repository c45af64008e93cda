/* A timeout for calls that may hang on a mount, where not even SIGKILL ends them. */
#pragma once

#include "sys/clock.h"

#include <stddef.h>

/* Calls `work` in a child, on a copy of the `size` bytes at `data`, and takes that copy back if it
 * returns within `timeout`. Returns 0, -ETIMEDOUT or another negative errno. */
int call_within(void (*work)(void *data), void *data, size_t size, usec_t timeout);
