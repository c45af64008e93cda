/* What a thread is doing at this instant, and for which file it waits. */
#pragma once

#include "why/footprint.h"
#include "why/tree.h"

struct lookout {
    struct tree *tree;
    struct places *places;
    struct footprint *footprint;
    struct meter *meter; /* may be NULL */
    bool blind;          /* set once the kernel has hidden a system call */
};

/* Sets the thread's activity and place, or marks it as gone. */
void wait_identify(struct lookout *lookout, struct thread *thread);
