/* Acting on a hint: doing ahead of the job all that it would wait for in one access.
 *
 * That is to check the name, to open the file, and to read just the pages that the job will, into
 * the kernel's page cache. The descriptor then goes to the fd store, where the job's open finds it.
 * The page cache serves every kind of read, is never wrong, and is recycled by the kernel, so the
 * job cannot run out of memory for it. While the cache has room, a file that the job reads most of
 * goes there instead. */
#pragma once

#include "fetch/tasks.h"

/* Carries out a TASK_HINT or a TASK_SAMPLE, as task_run does the others. */
struct task_report hint_run(const struct fetcher *fetcher, const struct task *task, void *buffer);
