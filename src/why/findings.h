/* What the rules write a report with. */
#pragma once

#include "why/report.h"

/* Appends to one of a report's texts. */
void tell(char text[static REPORT_TEXT], const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A new finding, or the one with this cause, whose seconds then grow. Never NULL. */
struct finding *finding_add(struct report *report, const char *cause, double seconds,
                            const char *summary);

/* Names the directory with most of the seconds in some activities. Returns whether it is remote. */
bool finding_place(struct finding *finding, const struct record *record,
                   const double weights[static ACT_COUNT]);

/* The same for all the waiting for storage. */
void finding_place_storage(struct finding *finding, const struct record *record);

/* Sets the command to try: the job's own, after `prefix`. */
void finding_rerun(struct finding *finding, const struct record *record, const char *prefix);

/* A job's command without a first "env NAME=VALUE...", and the same as above with that. */
const char *command_proper(const struct record *record);
void finding_rerun_proper(struct finding *finding, const struct record *record, const char *prefix);

/* Unless there is a command to try: one that measures the directory. */
void finding_show_mount(struct finding *finding);

/* Drops the findings under `least` seconds, and puts the costliest first. */
void findings_rank(struct report *report, double least);

const struct finding *finding_named(const struct report *report, const char *cause);

/* An empty note, for `tell`. */
char *report_note(struct report *report);

/* A whole number from 0 to 100. */
int percent(double part, double all);

/* `part` over `all`, or 0 if that is not above 0. */
double ratio(double part, double all);

/* A count of things that was worked out from a record, which may hold any numbers. */
uint64_t whole(double number);
