/* Data locality: how much of some files each node holds, in its cache or on its own disk. It goes
 * by the manifests that nodes leave in the state directory (cache/manifest.h), and by our mount
 * table. */
#pragma once

#include "cluster/hostlist.h"
#include "sys/clock.h"

#include <jansson.h>
#include <stdint.h>

struct node_share {
    char name[HOST_NAME], host[HOST_NAME]; /* `host` is what it calls itself, if that is known */
    uint64_t cached, owned;                /* bytes in its cache, and on its own disk */
    double fraction;                       /* of all the data */
    usec_t noted;                          /* the time in its manifest, on CLOCK_REALTIME; or 0 */
};

struct locality {
    struct node_share *nodes; /* those that hold any, best first */
    size_t count, capacity;
    struct node_alias *aliases; /* two for each node, sorted for locality_fraction */
    uint64_t bytes, files;
    uint64_t fingerprint; /* a hash of the paths that were named */
    bool is_partial;      /* there was no time to list all of the data */
};

/* Finds the nodes that hold the files below `paths`. `answers` may be NULL, or the result of
 * running `hither cache note` through rpc_run_hither; those manifests are then saved, and replace
 * older ones. Free the result even after a failure. */
int locality_find(const struct string_list *paths, const char *state, const json_t *answers,
                  struct locality *out, struct error *error);
void locality_free(struct locality *locality);

/* The fraction on a node, whose name may have a user and a domain. */
double locality_fraction(const struct locality *locality, const char *name);
