/* The programs that can start work on other nodes, and the variable by which hither follows some of
 * them to their ranks. follow/plan.h has the design. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* One of the letters below, and then the path of the `hither` command. */
#define FOLLOW_VARIABLE "HITHER_FOLLOW"

/* The id of a rank that would lead its process group without hither; see preload/rank_group.h. */
#define LEADER_VARIABLE "HITHER_LEADER"

/* What the processes that have the first variable are to look out for. */
enum follow_stage {
    FOLLOW_NOTHING = '-',
    FOLLOW_LAUNCHERS = 'l',
    FOLLOW_TASKS = 't', /* those of an srun */
    FOLLOW_RANKS = 'r', /* those of an mpirun */
};

enum launcher_kind {
    LAUNCHER_MPI,   /* outside an allocation it reaches other nodes only by way of ssh */
    LAUNCHER_STEP,  /* keeps to the allocation, if there is one */
    LAUNCHER_SHELL, /* runs a command on any host */
    LAUNCHER_BATCH, /* submits a job */
};

enum { LAUNCHER_NAME = 16 };

struct launcher {
    char name[LAUNCHER_NAME];
    enum launcher_kind kind;
    enum follow_stage starts; /* ranks, tasks or further launchers; 0 if hither cannot follow it */
};

extern const struct launcher launchers[];

/* The launcher whose name is the `length` bytes at `name`, or NULL. */
const struct launcher *launcher_named(const char *name, size_t length);

/* The launcher that a program's path names, or NULL. */
const struct launcher *launcher_at(const char *path);
