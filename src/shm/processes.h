/* Which of a run's processes have loaded the library. One that has not may change files unseen, and
 * is opaque while it lives; see external.h. */
#pragma once

#include "shm/shm.h"

#include <sys/types.h>

/* The process is about to become `program`. */
void process_execs(struct shm *shm, struct run *run, pid_t pid, const char *program);

/* The same, said by its parent afterwards, when the child may have loaded the library already. */
void process_spawned(struct shm *shm, struct run *run, pid_t pid, const char *program);

/* The process has loaded the library, or has failed to exec and so still has it. */
void process_has_library(struct shm *shm, struct run *run, pid_t pid);

/* The process will report no more of its changes. It is not counted as lacking the library. */
void process_leaves(struct shm *shm, struct run *run, pid_t pid);

/* The same for a launcher, whose ranks report their changes to frozen directories themselves. */
void process_launches(struct shm *shm, struct run *run, pid_t pid);

/* Whether the process is known to be one of the run's, with the library. */
bool process_is_in_run(struct shm *shm, const struct run *run, pid_t pid);

/* For a program that has just started. If no process of the run announced it, then a shell without
 * the library started it, and that shell may have changed files since its last program. */
void process_started(struct shm *shm, struct run *run, pid_t pid);

/* Counts the process if it never loaded the library, and forces rechecks unless it is known to have
 * reported all its changes. One that was `killed` may not have had the time for either. */
void process_ended(struct shm *shm, struct run *run, pid_t pid, bool killed);

/* The same for the shell of system or popen, which libc reaps itself. `programs_before` is the
 * run's count from before its start, which a shell with the library has raised. */
void shell_ended(struct shm *shm, struct run *run, uint32_t programs_before, bool killed);

/* Counts the run's processes that never loaded the library, and whose end nobody saw. */
void processes_count_unreaped(struct shm *shm, struct run *run);

/* The process of this run that a cell of the table holds, or 0. Any number names a cell. */
pid_t process_in_cell(struct shm *shm, const struct run *run, uint32_t cell);
