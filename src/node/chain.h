/* What lies under a path: the layers from its mount down to a disk or a server. */
#pragma once

#include "node/mounts.h"

#include <limits.h>
#include <stdint.h>

/* A volume on several disks has the kind of theirs that comes last in this list. */
enum storage_kind { STORAGE_MEMORY, STORAGE_LOCAL, STORAGE_UNKNOWN, STORAGE_NETWORK };

enum { CHAIN_LAYERS = 12, CHAIN_WORD = 40, CHAIN_NAME = 256 };

struct layer {
    char type[CHAIN_WORD]; /* such as "overlay", "ext4", "loop device" or "NFS" */
    char name[CHAIN_NAME]; /* its mount point, device or model; may be empty */
};

struct chain {
    enum storage_kind kind;
    bool spins;
    char mount[CHAIN_NAME], type[CHAIN_WORD], server[CHAIN_NAME];
    size_t count;
    struct layer layers[CHAIN_LAYERS];
};

/* Where the facts come from, so that tests can give others. */
struct machine {
    const struct mounts *mounts;
    const char *sys; /* "/sys" */
    /* A fingerprint of the size of the file system that holds `path`; 0 if it is missing. */
    uint64_t (*totals)(const char *path);
};

/* The `totals` of the real machine. */
uint64_t machine_totals(const char *path);

/* Finds the layers under `path`, which is absolute and free of links. This may hang on a dead
 * mount. `backing` gets the file behind the first loop device, or "". */
void chain_of(const struct machine *machine, const char *path, struct chain *out,
              char backing[static PATH_MAX]);

/* Appends a layer, if there is room. */
void chain_add(struct chain *chain, const char *type, const char *name);

/* "memory", "local", "unknown" or "network". */
const char *storage_kind_name(enum storage_kind kind);
