/* libhither-rank.so, which a launcher passes on to all that it starts. In the first process of a
 * rank it hands over to `hither agent rank`, and elsewhere it does nothing. It starts before all
 * other libraries, so the rank has done nothing by then. */
#include "preload/hand_over.h"
#include "sys/path.h"
#include "sys/raw.h"
#include "sys/segment.h"

#include <string.h>

/* Slurm's prologs have the task's variables too. */
static bool is_task(void)
{
    const char *pid = variable_value("SLURM_TASK_PID=");
    return pid && (long)take_decimal(&pid) == SYS(SYS_getpid);
}

/* mpirun starts its daemons with srun, which may give them a rank of their own. */
static bool is_daemon(const char *name)
{
    static const char starts[][sizeof "pmi_proxy"] = {"orted", "prted", "hydra_", "pmi_proxy"};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static bool is_mpi_rank(const char *program)
{
    return (variable_value("OMPI_COMM_WORLD_RANK=") || variable_value("PMI_RANK=")) &&
           !is_daemon(path_last_name(program));
}

/* It comes after the constructor of audit/libc.c, which sets `environ`. */
__attribute__((constructor)) static void start(int count, char **arguments)
{
    const char *stage = count ? variable_value(FOLLOW_VARIABLE "=") : NULL;
    if (stage &&
        (*stage == FOLLOW_TASKS ? is_task() : *stage == FOLLOW_RANKS && is_mpi_rank(*arguments)))
        hand_over("rank", arguments);
}
