/* The link between the ranks of one launch on a node and their supervisor, which holds the run that
 * they share. It is a Unix socket with an abstract name. Whichever rank can bind that name starts
 * the supervisor, and the supervisor ends once no rank is left. A rank that comes later starts
 * another. Each rank sends two messages, and gets an answer to each. */
#pragma once

#include "follow/identity.h"
#include "sys/clock.h"

#include <jansson.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>

/* Where a run is, in the node's shared memory. */
struct run_address {
    int segment;
    uint64_t token;
    uint32_t run_id; /* 0 if there is no run */
};

/* The supervisor's last answer. Only the last rank to leave gets more than the first member. */
struct farewell {
    bool has_arrived;        /* all that was written back */
    char messages[PIPE_BUF]; /* the supervisor's lines that the head will not get */
};

/* Connects to the supervisor of this launch, and says which rank this is. If there is none, it
 * first forks one, which calls `supervise` with the listening socket and then exits. Returns the
 * socket, or a negative errno. */
int link_join(const char *launch, const struct rank *rank,
              void (*supervise)(int listener, void *context), void *context,
              struct run_address *out);

/* Says that the rank has ended, and when a SIGTERM last came, or 0. The last rank waits here until
 * the supervisor has finished. Returns 0 or a negative errno. */
int link_leave(int socket, usec_t terminated_at, usec_t timeout, struct farewell *out);

/* The supervisor's end. The caller sets the first members, and zeroes the rest. */
struct link_server {
    int listener;
    struct run_address address;
    void (*cpus_grew)(const cpu_set_t *cpus, void *context); /* those of all ranks together */
    void (*lost_rank)(void *context); /* one has gone without a word, so it was killed */
    void *context;

    json_t *ranks; /* an array of the numbers of those that have joined */
    usec_t terminated_at;
    cpu_set_t cpus;
    struct pollfd *sockets; /* the listener's, and then each rank's */
    size_t count, capacity;
};

/* Answers the ranks until the last has left. */
void link_serve(struct link_server *server);

/* Answers that one, and frees the server. */
void link_close(struct link_server *server, const struct farewell *farewell);
