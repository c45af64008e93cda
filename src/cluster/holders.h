/* How much of some data each node holds. */
#pragma once

#include "cluster/hostlist.h"
#include "node/mounts.h"
#include "stage/gather.h"

#include <jansson.h>

struct holder {
    char name[HOST_NAME], host[HOST_NAME]; /* `host` is what it calls itself, if that is known */
    uint64_t cached, owned;                /* bytes in its cache, and on its own disk */
    double fraction;
    double noted; /* seconds since 1970, or 0 */
};

struct holders {
    struct holder *items; /* those that hold any, best first */
    size_t count, capacity;
    uint64_t bytes, files;
    uint64_t fingerprint; /* of the paths that were named */
    bool is_partial;      /* not all of the data was looked at */
};

/* `notes` is an array of those of cache/note.h. False if memory runs out. */
bool holders_find(const struct gathering *data, const struct mounts *mounts, const json_t *notes,
                  struct holders *out);
void holders_free(struct holders *holders);

/* The fraction on a node, which may be named with a user and a domain. */
double holders_fraction(const struct holders *holders, const char *name);
