/* The rules that find the causes in one run. */
#pragma once

#include "why/findings.h"

void rules_of_storage(const struct record *record, struct report *report);
void rules_of_cpu(const struct record *record, struct report *report);

/* The part of the wait for a CPU that is not the doing of the job or its quota. */
double contention_seconds(const struct record *record);

/* The share of the data that the job waited for that it had already had in memory. */
double thrashing_share(const struct record *record);

/* Whether the waits for locks were for another holder, rather than for the server's answer. */
bool locks_were_held(const struct record *record);

/* Whether most of the waiting was in programs that no library can be loaded into. */
bool is_mostly_unreachable(const struct record *record);

/* An estimate of the time under `hither run`, with an empty cache; 0 if that would not help. */
double predict_sped_up(const struct record *record);
