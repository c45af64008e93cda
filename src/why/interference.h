/* Whether jobs that ran at the same time slowed each other down. */
#pragma once

#include "why/report.h"

/* What is kept of each of many records. */
struct digest {
    char *file;
    uint64_t host; /* a hash */
    double started, elapsed;
    double stored, latency; /* seconds of waiting for storage: in all, and for one request */
    double contended;       /* seconds of waiting for CPUs that others had */
    bool failed;
    bool queued;    /* its own latencies show a queue */
    double company; /* scratch: how many ran meanwhile, itself included */
};

/* Fills in all but `file`. */
void digest_record(const struct record *record, struct digest *out);

/* Sets the report's `interference`, and adds a finding on its record if the jobs did slow each
 * other, which it returns. It reorders `runs`. */
bool interference_report(struct digest *runs, size_t count, struct report *report);
