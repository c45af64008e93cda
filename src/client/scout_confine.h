/* Confining a new scout, before it runs one instruction of the job's.
 *
 * It gives up the job's descriptors, and all memory that it shares with anyone but for its channel.
 * A seccomp filter then leaves it only calls on its own memory, and the clock. Every other call
 * raises a signal, whose handler makes up an answer (scout_calls.h). */
#pragma once

#include "shm/scouts.h"

#include <sys/types.h>

struct scout_plan {
    struct scouts *scouts;
    struct scout_channel *channel;
    uint32_t serial;
    pid_t job, parent;      /* the process that it is a copy of, and the parent of that */
    uint64_t address_space; /* the most that it may have */
};

/* For the child of the clone, which has all signals blocked. It returns only if all is in place,
 * and otherwise ends the process. */
void scout_confine(const struct scout_plan *plan);

/* Whether a path from /proc/PID/maps may be that of a device's memory. */
bool path_is_of_device(const char *path);

/* The job is about to map the file that `fd` is on with MAP_PRIVATE. A scout must give that up too.
 */
void scout_note_private_map(int fd);

/* False once the job has mapped more files in that way than can be remembered. */
bool scout_can_be_confined(void);
