/* What the rules on one run work with. They take their seconds from one pool, one rule after
 * another, so that no second counts twice. rules_run.c has their order. */
#pragma once

#include "why/rules.h"

struct time_pool {
    const struct record *record;
    double left[ACT_COUNT]; /* the seconds that no finding has taken */
    struct estimate estimate;
    struct report *report;
};

typedef const double shares[ACT_COUNT];

/* Makes a finding that takes a share of what is left of each activity. */
struct finding *pool_take(struct time_pool *pool, const char *cause, const char *summary,
                          shares taken);

/* Adds evidence such as "1,200 opens waited 2.1 ms each", unless that kind hardly matters. */
void cite_calls(struct finding *finding, const struct record *record, enum activity kind,
                const char *name);

/* Gives the samples as evidence, if no timed calls have been given. */
void cite_samples(struct finding *finding, const struct record *record, const char *doing);

/* Gives the advice `otherwise`. Before it comes `hither run`, which would do what `cached` says, if
 * that would help. `cached` is NULL if it cannot. */
void advise_cache(const struct time_pool *pool, struct finding *finding, const char *cached,
                  const char *otherwise);

/* rules_server.c: the storage or the way to it is slow for all calls */
void rule_retransmissions(struct time_pool *pool);
void rule_no_answer(struct time_pool *pool);
void rule_client_queue(struct time_pool *pool);
void rule_overload(struct time_pool *pool);
void rule_bandwidth(struct time_pool *pool);

/* Adds what an NFS mount's counters show to the evidence of the first finding on that mount. */
void cite_nfs(const struct record *record, struct report *report);

/* rules_patterns.c: the job does one thing over and over */
void rule_library_search(struct time_pool *pool);
void rule_repeated_listing(struct time_pool *pool);
void rule_repeated_reads(struct time_pool *pool);

/* rules_writes.c */
void rule_syncs(struct time_pool *pool);
void rule_small_writes(struct time_pool *pool);

/* rules_reads.c */
void rule_memory_thrash(struct time_pool *pool);
void rule_slow_opens(struct time_pool *pool);
void rule_random_reads(struct time_pool *pool);
void rule_single_stream(struct time_pool *pool);
void rule_page_faults(struct time_pool *pool);
void rule_lock_wait(struct time_pool *pool);

/* rules_numerics.c */
void rule_slow_numerics(struct time_pool *pool);

/* Notes a slow BLAS that is loaded, if it could not be seen whether the time goes there. */
void note_unseen_numerics(const struct record *record, struct report *report);
