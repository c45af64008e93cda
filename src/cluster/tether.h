/* The connection to a job on a workstation. The job runs under a supervisor there:
 *
 *     hither agent tether DIR LOG ADMISSION NAME=VALUE... -- run OPTION... -- COMMAND...
 *
 * LOG is empty unless the job is to be detached. The supervisor tries to reserve room for the job,
 * and answers with one line of the agent's (agent.h). It starts the job only once a byte has come
 * back, so a job whose answer was lost has not run, and may be sent elsewhere.
 *
 * ssh passes no signal on without a terminal, and a terminal would mix the job's stdout and stderr.
 * So each further byte of ssh's input is the number of a signal, which the supervisor sends to the
 * job. ssh exits with 255 if it fails, so a job that does so too is followed on stdout by a mark,
 * which the local end takes out. This is the local end, and supervisor.c is the remote one. */
#pragma once

#include "cluster/gpus.h"
#include "cluster/room.h"

#include <signal.h>

/* Adds ADMISSION. It is longer than the supervisor's title, which has to fit where its arguments
 * were. */
void tether_add_admission(struct args *args, const struct admission *admission);

/* Whether `word` is such a word. */
bool tether_parse_admission(const char *word, struct admission *out);

enum { SSH_FAILED = 255 };

/* That mark, for the random "token" of the supervisor's answer. */
struct end_mark {
    char text[32];
};
struct end_mark tether_end_mark(int64_t token);

struct tether {
    pid_t ssh;
    int input, output; /* of ssh */
    struct gpu_list gpus;
    pid_t supervisor; /* on its host; 0 for a job that is to be detached */
    struct end_mark mark;
    bool is_lost; /* ssh has ended, and the job's end was not seen */
};

/* Runs the ssh that starts a supervisor, and waits for its answer. Returns 0 if the job is
 * admitted; -EBUSY if the host has only this `room`; -ECONNRESET if ssh failed; or another negative
 * errno if the host cannot take the job. Close it in any case. */
int tether_open(char *const *argv, const struct reporter *reporter, struct tether *out,
                struct room *room, struct error *error);
void tether_close(struct tether *tether);

/* Lets the job start, and passes its output and our signals on until it ends. A second request to
 * end gives the connection up. Returns a wait status, or a negative errno if it was not started. */
int tether_follow(struct tether *tether, struct error *error);

/* For both ends: blocks SIGCHLD and the signals that are passed on, and returns a signalfd for them
 * or a negative errno. */
int tether_block_signals(sigset_t *old_mask);

/* The next signal from that descriptor. */
char tether_next_signal(int signals);

/* Starts a program in a session of its own, so that only we get the terminal's signals. Returns its
 * pid, or a negative errno. */
pid_t tether_start(char *const *argv, int input, int output, const sigset_t *mask,
                   const struct reporter *reporter);
