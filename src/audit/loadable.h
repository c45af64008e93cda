/* Whether the loader will take a copy just as it would take the original.
 *
 * Whatever it might refuse is left on the storage, so that its message names the right path. */
#pragma once

#include "sys/attrs.h"

#include <link.h>

/* The addresses that a library takes, relative to where it is loaded. */
struct span {
    uintptr_t start, end;
};

/* Whether the file at `path` is an ordinary library for this machine, which can be mapped for
 * execution where it lies. If so, `*span` is set. */
bool is_loadable(const char *path, struct span *span);

/* Whether this device is mounted, and nowhere with noexec. */
bool device_allows_execution(uint64_t device);

/* Whether the file at `path` starts with the same headers and build id as the loaded `image`. */
bool starts_like(const char *path, const void *image);

/* The bytes of thread-local storage that a loaded object has. */
size_t thread_local_size(const struct link_map *object);
