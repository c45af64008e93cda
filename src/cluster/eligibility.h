/* Decides from the workstations' answers which of them have a job's data and its working directory,
 * by which paths, and how much of the data each holds. */
#pragma once

#include "cluster/data_view.h"
#include "cluster/inquiry.h"

/* `answers` has one to agent_request_host for each host, or null. `ours` has this host's view of
 * each path. Fills in the inquiry, and returns 0 or -ENOMEM. */
int eligibility_judge(struct inquiry *inquiry, const json_t *answers, struct data_view *ours,
                      int64_t settled_before);
