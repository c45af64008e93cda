/* Holding back the standard output of a job with --write-back, where that is a pipe or a socket,
 * or the terminal through which a launcher reads a rank.
 *
 * It may be a log, or how the job tells a program that its files are ready. So a process passes
 * each piece on once all that was pending before it has arrived, and the job itself does not wait.
 */
#pragma once

#include "shm/write_back.h"

#include <sys/types.h>

struct relay {
    pid_t pid; /* 0 if there is none */
    int sink;  /* what the job is to write to */
    bool has_errors_too;
    const atomic_bool *is_relaying; /* the process sets it while it holds output back */
};

/* Starts the process if it is needed, and notes in `shared` which descriptors announce nothing. If
 * it cannot be started, the job waits for its files before each write instead. */
struct relay relay_start(struct write_back *shared, bool is_for_rank);

/* In the job's process, before its exec. */
void relay_connect(const struct relay *relay);

/* Waits until all that the job has written has been passed on. The process stays for as long as one
 * that has outlived the job may write more. */
void relay_finish(struct relay *relay);
