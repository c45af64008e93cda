/* Samples every thread of a job, and adds what it sees to a record. One thread at a time may use a
 * sampler. */
#pragma once

#include "fetch/scope.h"
#include "util/strings.h"
#include "why/sample_threads.h"

struct sampler;

/* Returns a sampler that has taken no sample yet, or NULL if memory runs out. `set` has no threads
 * yet, `meter` may be NULL, `rules` must outlive it, and `record` is what is known at the start. */
struct sampler *sampler_create(const struct thread_set *set, struct meter *meter,
                               struct scope_rules rules, const struct record *record, usec_t began);
void sampler_free(struct sampler *sampler);

/* Takes one sample, which stands for the time since the last, less the time for which this process
 * was `suspended`. Returns how long to wait for the next, or FOREVER if no thread is left. */
usec_t sampler_sample(struct sampler *sampler, usec_t suspended);

/* Lets the last sample stand for the time until `ended`. */
void sampler_close(struct sampler *sampler, usec_t ended);

/* Gives the record so far. */
void sampler_report(struct sampler *sampler, struct record *out);

/* Adds the paths of the largest remote files that the job was found waiting for. */
void sampler_list_large_files(const struct sampler *sampler, struct string_list *out);
