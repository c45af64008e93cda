/* Asks the workstations what they have of a job's data and how much room they have, and keeps the
 * answers for host_choice.h. */
#pragma once

#include "cluster/exports.h"
#include "cluster/host_choice.h"

struct inquiry {
    const struct submission *job;
    struct cluster cluster; /* a host that did not answer is NODE_UNREACHABLE */
    /* One of each for each of the cluster's nodes. The pairs give the job the host's own paths. */
    struct host *hosts;
    struct string_list *replacements;

    struct string_list dirs;  /* the names of the job's working directory; see work_dir.h */
    struct string_list paths; /* its data, from the root */
    struct export *exports;   /* one for each path; its server is "" if none is known */
    uint64_t bytes, files;
    bool is_in_doubt;  /* hosts have other files at a path, and nothing says which are meant */
    bool is_unsettled; /* a host's files differ, but some have just been written */
};

/* Asks nothing yet. Close it even after a failure. */
int inquiry_open(const struct submission *job, struct inquiry *out, struct error *error);
void inquiry_close(struct inquiry *inquiry);

/* Asks about the data and the room. Hosts that have failed are left out unless `also_failed`. It
 * takes a bounded time, whatever the hosts do. Returns 0 or -ENOMEM. */
int inquiry_ask(struct inquiry *inquiry, bool also_failed);

/* Waits until one of the hosts that lack room has it, or for `timeout`. Returns 0 or -ENOMEM. */
int inquiry_await_room(struct inquiry *inquiry, usec_t timeout);

/* Records why a host cannot take the job. The first problem that is found is the one shown. */
void inquiry_rule_out(struct host *host, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Sleeps for between a half and one and a half times `usual`, so that submissions that began
 * together do not stay together. */
void inquiry_pause(usec_t usual);
