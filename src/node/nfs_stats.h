/* The counters that the kernel's NFS client keeps for each mount, in /proc/PID/mountstats. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Sums over requests, in seconds. */
struct nfs_times {
    uint64_t requests;
    uint64_t resent; /* transmissions beyond the first of each request */
    double queue;    /* from a request's start to its last transmission */
    double server;   /* from then to its answer, so the network's time is included */
};

struct nfs_stats {
    struct nfs_times small; /* those that move no data */
    struct nfs_times data;  /* reads, writes, commits and copies */
};

/* Whether `file`, in the format of mountstats, has an NFS mount at `point`. If so, `out` has the
 * counters of the topmost. */
bool nfs_stats_parse(FILE *file, const char *point, struct nfs_stats *out);

void nfs_times_add(struct nfs_times *sum, const struct nfs_times *more);
