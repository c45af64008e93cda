/* The predictor of the loader, which loads the libraries that a library needs one after the other.
 * Once a library's copy is whole, this asks which those are, and guesses them all at once. */
#pragma once

#include "prefetch/predictor.h"

enum { LIBRARIES_WAITING = 256 };

/* Starts as all zeros. What finds no room is dropped. */
struct libraries {
    handle_t waiting[LIBRARIES_WAITING]; /* a stack of those whose needs are still to be read */
    uint32_t count;
    struct path_list needs; /* the guesses that are still to be made, in order */
};

/* Notes a library that has a whole copy. */
void libraries_add(struct libraries *libraries, handle_t name);

/* Whether there is a TASK_NEEDS to do. If so, it is in `task`. */
bool libraries_next_task(struct libraries *libraries, struct task *task);

/* Takes over what such a task has reported. */
void libraries_add_needs(struct libraries *libraries, struct path_list needs);

/* Makes a guess, if there is one. */
bool libraries_guess(struct libraries *libraries, struct guess *guess);

void libraries_free(struct libraries *libraries);
