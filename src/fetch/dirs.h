/* The tasks on directories: checking one, and finding or saving its listing
 * (shm/saved_listing.h). */
#pragma once

#include "fetch/tasks.h"

/* Carries out a TASK_DIR, a TASK_DRAFT, a TASK_ENTRIES or a TASK_LIST. */
struct task_report dir_task_run(const struct fetcher *fetcher, const struct task *task);
