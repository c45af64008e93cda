/* What a job's processes have loaded: libraries, mapped data, and settings from the environment. */
#pragma once

#include "why/thread.h"

/* Where processes differ in a setting, the one that has computed most is believed. */
struct setting_weights {
    uint64_t of[RECORD_SETTINGS];
};

/* Adds what the process of `first`, its first thread, has now. */
void loaded_note(struct places *places, struct thread *first, struct setting_weights *weights,
                 struct record *record);

/* The kernel does not say which page a thread waits for. This is the likeliest file: remote before
 * local, data before code, and the largest of its kind. */
const struct mapping *loaded_mapping(struct places *places, struct thread *first);
