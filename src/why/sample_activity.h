/* Finds what a thread is doing at this instant, and for which file it waits. It goes by the
 * thread's system call, or by its wait channel where the kernel hides the call. */
#pragma once

#include "fetch/scope.h"
#include "why/sample_files.h"
#include "why/sample_paths.h"
#include "why/sample_search.h"
#include "why/sample_threads.h"

struct activity_context {
    struct thread_set *set;
    struct mount_tables tables;
    struct meter *meter; /* may be NULL */
    bool blind;          /* set once the kernel has hidden a system call */
    struct scope_rules rules;
    struct working_set files;
    struct search_log searches;
};

/* Sets the thread's activity and location, or marks it as gone. */
void activity_identify(struct activity_context *context, struct thread *thread);
