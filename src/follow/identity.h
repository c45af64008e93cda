/* Which rank a process is, by what its launcher has put into the environment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct rank {
    uint32_t number, count; /* `count` is that of all ranks, or 0 if it is not known */
    uint32_t count_here;    /* the same for those on this node */
    bool is_first_here;     /* of those on this node, as far as is known */
    const char *nodes;      /* those of all ranks, as Slurm writes them; or NULL */
};

/* It must be called while the environment still has the launcher's plan. */
struct rank rank_of_self(void);
