/* Samples where busy threads compute, to find time in a slow BLAS. It uses the kernel's perf
 * events, which neither stop nor signal a thread, and which many systems deny to ordinary users. */
#pragma once

#include "why/sample_threads.h"

/* Starts or stops the profile of a thread, by what it has done since the last refresh. */
void profile_refresh(const struct thread_set *set, struct thread *thread, struct record *record);

/* Adds the thread's new samples, if it has a profile, to the record's libraries. */
void profile_collect(const struct thread_set *set, struct thread *thread, struct record *record);

/* Ends the thread's profile, if it has one. */
void profile_stop(struct thread *thread);

enum { INSTRUCTION_BYTES = 8 };

/* Classifies the instruction that starts with these bytes. */
enum instruction instruction_of_x86(const unsigned char code[static INSTRUCTION_BYTES]);
