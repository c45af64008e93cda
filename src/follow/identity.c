#include "follow/identity.h"

#include "follow/plan.h"

#include <stdlib.h>
#include <string.h>

static uint32_t number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (uint32_t)strtoul(text, NULL, 10) : 0;
}

static uint32_t items_in(const char *variable)
{
    uint32_t count = 0;
    for (const char *at = getenv(variable); at; at = strchr(at + (*at != '\0'), ','))
        count++;
    return count;
}

/* The ranks of an mpirun inside an allocation have Slurm's variables too, from its daemons. */
struct rank rank_of_self(void)
{
    if (plan_stage() == FOLLOW_TASKS)
        return (struct rank){number_in("SLURM_PROCID"), number_in("SLURM_STEP_NUM_TASKS"),
                             items_in("SLURM_GTIDS"), !number_in("SLURM_LOCALID"),
                             getenv("SLURM_STEP_NODELIST")};
    if (getenv("OMPI_COMM_WORLD_RANK"))
        return (struct rank){number_in("OMPI_COMM_WORLD_RANK"), number_in("OMPI_COMM_WORLD_SIZE"),
                             number_in("OMPI_COMM_WORLD_LOCAL_SIZE"),
                             !number_in("OMPI_COMM_WORLD_LOCAL_RANK"), NULL};
    return (struct rank){number_in("PMI_RANK"), number_in("PMI_SIZE"), number_in("MPI_LOCALNRANKS"),
                         !number_in("MPI_LOCALRANKID"), NULL};
}
