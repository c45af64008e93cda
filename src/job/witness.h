/* Tells a signal that was sent to this process alone from one that its job got as well.
 *
 * Nothing in a signal says whether it came from kill, from killpg or from a scheduler that goes
 * through every process. So a small child in the same process group reports each signal that it
 * gets: what reached both it and us is taken to have reached the job. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* How far apart two deliveries may be and still count as one signal. */
enum { WITNESS_GRACE_MS = 30 };

struct witness {
    pid_t pid;               /* 0 if it never started */
    int socket;              /* readable when there are reports; -1 once the witness is gone */
    uint32_t reported[NSIG]; /* signals that it got, and that we have not matched yet */
};

/* Starts the child. All signals must be blocked. If that fails, the witness just sees nothing. */
void witness_start(struct witness *witness);
void witness_stop(struct witness *witness);

/* Takes in the reports that have arrived. */
void witness_listen(struct witness *witness);

/* Whether some report is unmatched. After the grace time it is stale, and due to be forgotten. */
bool witness_remembers(const struct witness *witness);
void witness_forget(struct witness *witness);

/* The end of the grace time for a signal that arrives now. */
int64_t witness_deadline(void);

/* Whether the witness got signal `number` by `deadline`. A report answers one question only. */
bool witness_saw(struct witness *witness, int number, int64_t deadline);
