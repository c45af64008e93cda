/* How much a job may still write in a directory. statfs shows the disk and a project's quota, but
 * not a user's or a group's, a scheduler's allowance, or the memory that a tmpfs takes. */
#pragma once

#include "node/allowance.h"
#include "node/cgroup.h"

#define SPACE_UNLIMITED (UINT64_MAX / 4)

/* The limits on a directory that statfs does not show. */
struct space {
    struct allowance allowance;
    bool has_quota, in_memory;
    char device[PATH_MAX];
    struct cgroup_limit memory;
    uint64_t total; /* what the tightest of all limits allows, statfs's too; 0 if there is none */
};

/* `fd` is open on `dir` or on one inside it. */
void space_find(const struct mounts *mounts, const char *dir, int fd, struct space *out);

/* What statfs shows as free. It falls too when the disk is about to run out of inodes. */
uint64_t space_shown(int fd);

static inline bool space_has_hidden_limit(const struct space *space)
{
    return space->allowance.bytes || space->has_quota || space->in_memory;
}

/* What the hidden limits leave, plus the `held` bytes that are in the directory of `fd`. This may
 * take as long as a walk of the job's scratch directory does. */
uint64_t space_hidden(const struct space *space, int fd, uint64_t held);
