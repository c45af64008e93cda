/* Where a job will finish first. */
#pragma once

#include "cluster/fleet.h"
#include "cluster/holders.h"

enum { PLACEMENT_REASON = 1024 };

/* On Slurm: some nodes to prefer for a while, and then any. */
struct preference {
    struct string_list nodes, others; /* both empty if there is none */
    double wait;                      /* seconds */
    bool is_claim;                    /* no node has the data yet */
    char reason[PLACEMENT_REASON];    /* users' text is raw */
};

/* `barred` are the user's own exclusions. `wait` is negative for the default. */
bool preference_find(const struct fleet *fleet, const struct holders *holders,
                     const struct string_list *barred, const char *state, double wait,
                     struct preference *out);
void preference_free(struct preference *preference);

/* Notes that a job is on its way to fetch the data there, so that the next ones follow it. */
void preference_claim(const struct preference *preference, const struct holders *holders,
                      const char *state);

/* Among workstations, from the answers of cli/remote.h: the one to use, or NULL. */
const json_t *placement_among(const json_t *answers, const struct holders *holders, double wait,
                              char reason[static PLACEMENT_REASON]);
