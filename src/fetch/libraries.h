/* Finds out from a shared library's copy which others the loader will ask for next. */
#pragma once

#include "fetch/tasks.h"

/* Carries out a TASK_NEEDS. It asks the storage nothing. Each library that is needed is taken to
 * lie in the first directory of the run path, or without one beside the library that needs it. */
struct task_report needs_task_run(const struct fetcher *fetcher, const struct task *task);
