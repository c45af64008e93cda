/* The uploader's thread that takes the requests of a job with --write-back. */
#pragma once

#include "writeback/backlog.h"

/* Returns a listening socket at the address in `shared`, which it chooses, or a negative errno. */
int listener_open(struct write_back *shared, const struct spool *spool);

struct listener {
    struct backlog *backlog;
    int socket;
    mode_t umask; /* the uploader's */
    pthread_t thread;
};

/* Starts the thread. Returns 0 or a negative errno. */
int listener_start(struct listener *listener);

/* Ends it. Later requests fail. */
void listener_stop(struct listener *listener);
