/* Finds the waits for storage that hold nothing up, as those of a loader that keeps ahead.
 *
 * A thread works for its *owner*: the first thread of its process, or for a first thread the reader
 * of its standard output, or else its parent. While the owner waits for others, the thread's wait
 * holds it up. While the owner computes, sleeps or waits for a device, the wait is *overlapped*.
 *
 * That alone proves nothing, since the owner may only be polling for the result. So an owner's
 * overlapped waits are taken for harmless only in two cases:
 *
 * - It does block on its threads again and again, so that those times are the whole delay.
 * - It sets their pace. An owner that computes does so if they run out of work. One that sleeps
 * must also give them more at wake after wake, or keep its rhythm after they have
 * ended. */
#pragma once

#include "why/sample_threads.h"

/* Notes the pipes on the standard input and output of a process. `first` is its first thread. */
void overlap_note_pipes(const struct thread_set *set, struct thread *first);

/* Sets each thread's `is_overlapped`, and adds a sample of `seconds` to the owners' evidence. */
void overlap_sample(const struct thread_set *set, double seconds);

/* Threads' seconds of overlapped waits. */
struct overlap_verdict {
    double all, harmless;
};

/* Adds those of the threads that `owner` owns. */
void overlap_judge(const struct thread *owner, struct overlap_verdict *verdict);
