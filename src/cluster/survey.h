/* Takes a census: probes each node of a fleet, and the suspects again. */
#pragma once

#include "cluster/node_results.h"

struct survey {
    struct fleet *fleet;
    struct node_results *node_results;  /* with its paths and its command set, and no entries yet */
    const struct node_results *earlier; /* may be NULL */
    double seconds;                     /* for each path */
    bool read_only, together;

    char *const *command; /* may be NULL */
    const char *dir;      /* to run it in */
    double timeout;

    /* False stops the canvass. */
    bool (*progress)(void *context, const char *doing, size_t done, size_t all);
    void *context;
};

/* Returns 0, -EINTR or -ENOMEM. */
int survey_run(const struct survey *survey);
