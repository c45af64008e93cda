/* Carrying out the policy's tasks, each in the thread that calls. All the helper's I/O on the
 * storage starts here, and any of it may fail or hang without harm to the job. */
#pragma once

#include "cache/quota.h"
#include "fetch/sources.h"
#include "prefetch/policy.h"

struct tools {
    struct cache *cache;
    struct quota *quota;
    struct sources *sources;
};

struct report {
    enum task_result result;
    bool asked_server;
    uint64_t read_time; /* of the last read of a full block or more; 0 if there was none */
};

/* `buffer` is aligned to a page, and holds MAX_REQUEST bytes. */
struct report task_check(const struct tools *tools, const struct task *task, void *buffer);
struct report task_range(const struct tools *tools, const struct task *task, void *buffer);

struct listing task_list(const struct task *task);
struct report task_touch(const struct tools *tools, const struct task *task, void *buffer);
