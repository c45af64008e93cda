/* What `hither submit` says about workstations: its choice, its wait, and why a host will not do.
 */
#pragma once

#include "cluster/inquiry.h"

/* Users' text in it is raw. */
struct note {
    char text[1024];
};

/* Why a job runs on a host, which has these `gpus` for it. */
struct note note_running(const struct inquiry *inquiry, const struct host *host, const char *gpus);

/* What a job waits for. */
struct note note_waiting(const struct inquiry *inquiry, const struct host_choice *choice);

/* Says a line for each host: why it cannot take the job, or else what it has. */
void note_each_host(const struct inquiry *inquiry, void (*say)(const char *format, ...));
