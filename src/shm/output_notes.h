/* What the preloaded library notes in the spool of a job with --output (see writeback/spool.h). The
 * notes are files, so that `hither recover` has them too. Any process of the job writes them,
 * without a lock, and the uploader only reads them. */
#pragma once

#include <stdint.h>
#include <string.h>

#define OUTPUT_VARIABLE "HITHER_OUTPUT"
#define SPOOL_FORMAT "output-v1"

enum { SPOOL_ID = 12 };

/* An array of close_note, indexed by inode number modulo its size. It gives the order of files
 * whose ctimes are equal. */
#define CLOSES_FILE "closes"
enum { CLOSE_NOTES = 1 << 18 };

struct close_note {
    uint64_t ino;
    uint64_t time; /* by shm_now: of its last close after writing, or else its open or naming */
};

/* A record for each launcher that the job has started: the working directory, the launcher's name
 * and its arguments, each with a NUL, and one more NUL. Empty arguments are left out, and so are
 * all if they are too long. */
#define LAUNCHES_FILE "launches"
enum { LAUNCH_RECORD_MAX = 2048 };

enum launcher_kind {
    LAUNCHER_MPI,   /* outside an allocation it reaches other nodes only by way of ssh */
    LAUNCHER_STEP,  /* keeps to the allocation, if there is one */
    LAUNCHER_SHELL, /* runs a command on any host */
    LAUNCHER_BATCH, /* submits a job */
};

/* A program that can start work on other nodes. */
struct launcher {
    char name[16];
    enum launcher_kind kind;
};

/* The launcher whose name is the `length` bytes at `name`, or NULL. */
static inline const struct launcher *launcher_named(const char *name, size_t length)
{
    static const struct launcher launchers[] = {
        {"mpirun", LAUNCHER_MPI},        {"mpiexec", LAUNCHER_MPI},
        {"mpiexec.hydra", LAUNCHER_MPI}, {"orterun", LAUNCHER_MPI},
        {"prterun", LAUNCHER_MPI},       {"srun", LAUNCHER_STEP},
        {"aprun", LAUNCHER_STEP},        {"jsrun", LAUNCHER_STEP},
        {"ibrun", LAUNCHER_STEP},        {"blaunch", LAUNCHER_STEP},
        {"pbsdsh", LAUNCHER_STEP},       {"ssh", LAUNCHER_SHELL},
        {"pdsh", LAUNCHER_SHELL},        {"clush", LAUNCHER_SHELL},
        {"salloc", LAUNCHER_SHELL},      {"qrsh", LAUNCHER_SHELL},
        {"sbatch", LAUNCHER_BATCH},      {"qsub", LAUNCHER_BATCH},
        {"bsub", LAUNCHER_BATCH},        {"condor_submit", LAUNCHER_BATCH},
    };
    for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++)
        if (strlen(launchers[i].name) == length && memcmp(launchers[i].name, name, length) == 0)
            return &launchers[i];
    return NULL;
}
