/* Whether the client holds a large file's pages already, as it does after a plain run. Such a file
 * is *resident*. Reading it costs no request, so fetching it would only slow the job and load the
 * server. */
#pragma once

#include "sys/attrs.h"

/* Whether it is worth finding out. A small file is fetched in about the time of its open, and one
 * that takes few blocks may be on tape. */
bool may_be_resident(const struct attrs *attrs);

/* Reads some pages through `fd`, until they make the thread wait. It starts with the one at
 * `first`, which should be one that is needed anyway. */
bool pages_are_resident(int fd, uint64_t size, uint64_t first);
