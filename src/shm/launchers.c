#include "shm/launchers.h"

#include "sys/path.h"

#include <string.h>

const struct launcher launchers[] = {
    {"mpirun", LAUNCHER_MPI, FOLLOW_RANKS},
    {"mpiexec", LAUNCHER_MPI, FOLLOW_RANKS},
    {"mpirun.openmpi", LAUNCHER_MPI, FOLLOW_RANKS},
    {"mpiexec.openmpi", LAUNCHER_MPI, FOLLOW_RANKS},
    {"mpirun.mpich", LAUNCHER_MPI, FOLLOW_RANKS},
    {"mpiexec.mpich", LAUNCHER_MPI, FOLLOW_RANKS},
    {"mpiexec.hydra", LAUNCHER_MPI, FOLLOW_RANKS},
    {"orterun", LAUNCHER_MPI, FOLLOW_RANKS},
    {"prterun", LAUNCHER_MPI, FOLLOW_RANKS},
    {"srun", LAUNCHER_STEP, FOLLOW_TASKS},
    {"aprun", LAUNCHER_STEP, 0},
    {"jsrun", LAUNCHER_STEP, 0},
    {"ibrun", LAUNCHER_STEP, FOLLOW_LAUNCHERS},
    {"blaunch", LAUNCHER_STEP, 0},
    {"pbsdsh", LAUNCHER_STEP, 0},
    {"ssh", LAUNCHER_SHELL, 0},
    {"pdsh", LAUNCHER_SHELL, 0},
    {"clush", LAUNCHER_SHELL, 0},
    {"salloc", LAUNCHER_SHELL, FOLLOW_LAUNCHERS},
    {"qrsh", LAUNCHER_SHELL, 0},
    {"sbatch", LAUNCHER_BATCH, 0},
    {"qsub", LAUNCHER_BATCH, 0},
    {"bsub", LAUNCHER_BATCH, 0},
    {"condor_submit", LAUNCHER_BATCH, 0},
};

const struct launcher *launcher_named(const char *name, size_t length)
{
    for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++)
        if (strlen(launchers[i].name) == length && memcmp(launchers[i].name, name, length) == 0)
            return &launchers[i];
    return NULL;
}

const struct launcher *launcher_at(const char *path)
{
    const char *name = path_last_name(path);
    return launcher_named(name, strlen(name));
}
