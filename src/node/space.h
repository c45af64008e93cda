/* How much a job may still write in a directory. statfs shows the disk and a project's quota, but
 * not a user's or a group's quota, a scheduler's limit, or the memory that a tmpfs takes. */
#pragma once

#include "node/cgroup.h"

#define SPACE_UNLIMITED (UINT64_MAX / 4)

/* A scheduler's limit on a job's scratch space, which it enforces by killing the job. */
struct scratch_limit {
    const char *scheduler; /* NULL if none is known to limit the directory */
    uint64_t bytes;        /* 0 if it does not say how many */
    char dir[PATH_MAX];    /* all that counts against the limit is in here */
};

/* Finds the limit that covers `dir`, which exists and is free of links. */
void scratch_limit_find(const struct mounts *mounts, const char *dir, struct scratch_limit *out);

/* Whether there is a limit whose size cannot be seen from here. */
static inline bool scratch_limit_is_unknown(const struct scratch_limit *limit)
{
    return limit->scheduler && !limit->bytes;
}

/* The limits on a directory that statfs does not show. */
struct space {
    struct scratch_limit scratch_limit;
    bool has_quota, in_memory;
    char device[PATH_MAX];
    struct cgroup_limit memory;
    uint64_t total; /* what the tightest of all limits allows, statfs's too; 0 if there is none */
};

/* Finds the limits on `dir`. `fd` is open on that or on a directory inside it. */
void space_find(const struct mounts *mounts, const char *dir, int fd, struct space *out);

/* What statfs shows as free. It falls too when the disk is about to run out of inodes. */
uint64_t space_shown(int fd);

/* Whether any limit applies that statfs does not show. */
static inline bool space_has_hidden_limit(const struct space *space)
{
    return space->scratch_limit.bytes || space->has_quota || space->in_memory;
}

/* What the hidden limits leave, plus the `held` bytes that are in the directory of `fd`. This may
 * take as long as a walk of the job's scratch directory does. */
uint64_t space_hidden(const struct space *space, int fd, uint64_t held);
