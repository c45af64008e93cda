/* Where an mmap of a remote file is decided.
 *
 * No wrapper sees a page fault, so a map is either of a whole copy or of the original. The decision
 * therefore waits for the whole copy, within a bound. maps.h keeps such maps valid afterwards. */
#pragma once

#include "client/validate.h"

/* The arguments of an mmap but for its descriptor, and how to make the real call. */
struct map_call {
    void *address;
    size_t length;
    int protection, flags;
    off_t offset;
    void *(*make)(const struct map_call *call, int fd); /* returns as mmap does */
};

/* Decides whether a map through `fd` may be of its file's copy. It may wait for the helper. */
struct verdict decide_map(struct slot *slot, int fd, const struct map_call *call,
                          struct file *buffer);

/* Asks the helper for the whole file, and waits within that bound. False if there is no helper. */
bool map_await_copy(const struct file *file, handle_t name);

/* Makes the map, of the copy or of the original as that decides. It returns as mmap does. */
void *map_remote(struct slot *slot, int fd, const struct map_call *call);

/* Makes the map as it was asked for, and notes what it may tell the job. It returns likewise. */
void *map_as_it_is(const struct map_call *call, int fd);
