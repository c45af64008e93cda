/* Chooses the workstation on which a job will finish first. It does no I/O. */
#pragma once

#include "cluster/room.h"

/* What is known of one host. */
struct host {
    const char *name;
    char problem[NODE_REASON]; /* why it cannot take the job, whatever its room; or "" */
    struct room room;
    double held;        /* the share of the data that is in its cache or on its own disk */
    double owned;       /* the share that is on its own disk */
    unsigned originals; /* the paths at which it has the very files that we see, and not copies */
    const char *dir;    /* the name by which it has the working directory */
    bool has_other_dir; /* that is not the directory that we are in */
};

struct host_request {
    struct needs needs;
    double fetch_seconds; /* for all of the data */
    bool has_wait;
    usec_t wait;   /* the user's --wait */
    usec_t waited; /* so far */
};

struct host_choice {
    enum {
        CHOICE_RUN,
        CHOICE_AWAIT_DATA, /* another host has room, but this one is worth waiting for */
        CHOICE_AWAIT_ROOM, /* no host has room now */
        CHOICE_NONE,       /* no host ever could take the job */
    } action;
    const struct host *host; /* for the first two */
    usec_t patience;         /* for CHOICE_AWAIT_DATA: for how much longer that holds */
};

struct host_choice host_choose(const struct host *hosts, size_t count,
                               const struct host_request *request);
