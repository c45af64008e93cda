/* A launcher makes each rank the leader of a process group, and scripts rely on that, as in
 * `kill -- -$$`. Under hither the rank's parent leads the group, and must, since the launcher
 * signals it by that id. So a signal for the rank's group is sent to the group that it is in. */
#pragma once

#include "shm/launchers.h"
#include "sys/raw.h"
#include "sys/segment.h"

#include <sys/types.h>

/* The group that the job means by `group`. */
static inline pid_t group_meant(pid_t group)
{
    const char *leader = group > 0 ? variable_value(LEADER_VARIABLE "=") : NULL;
    long actual = leader && (pid_t)take_decimal(&leader) == group ? SYS(SYS_getpgid, group) : 0;
    return actual > 0 ? (pid_t)actual : group;
}

/* The same for the first argument of kill. */
static inline pid_t target_meant(pid_t target)
{
    return target < -1 && target != INT32_MIN ? -group_meant(-target) : target;
}
