/* Runs the user's command as a child, and stands in for it towards whoever started us. */
#pragma once

#include "sys/clock.h"

#include <sys/types.h>

enum { EXIT_HITHER_FAILED = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct job;

struct job_command {
    char *const *argv;
    void (*in_child)(void *context); /* runs in the child just before the exec; may be NULL */
    void *context;
    const char *program; /* is looked up as execvp does; NULL for argv[0] */
};

/* Starts the command with this process's environment, descriptors, signal mask and ignored signals.
 * Returns 0, or the negative errno of the fork or the exec. Any other thread must have all signals
 * blocked. */
int job_start(const struct job_command *command, struct job **out);

/* The process id of the command. */
pid_t job_pid(const struct job *job);

/* That of the signal monitor (see job.c), the other child that job_start makes; or 0. */
pid_t job_monitor_pid(const struct job *job);

/* Passes signals on until the job ends, frees `job`, and returns its wait status. Other children of
 * this process are left alone, and can be waited for afterwards. From then on, only the signals
 * that ask a process to end or to pause (HUP, INT, QUIT, TERM, TSTP) get through to this one, so
 * that a late USR1 or a closed stderr cannot replace the job's status. `*terminated_at`, unless
 * that is NULL, is when a TERM last came, by time_now, or 0. */
int job_finish(struct job *job, usec_t *terminated_at);

/* A wait status as a shell gives it: the job's own, or 128+N for signal N. */
int job_shell_status(int status);

/* The same, to exit with. If the job died of SIGINT, this process now does too, which is how a
 * calling shell knows to stop its loop. */
int job_exit_code(int status);

/* The same for any signal, where the caller did not ask for hither and tells a death from an exit.
 * This process leaves no core dump of its own. */
int job_end_as(int status);

/* Lets signal `number` take its default action on this process, even if blocked or ignored. */
void raise_with_default_action(int number);
