/* The charts in a report's page, as inline SVG. Part N has the colour cN of html.h. */
#pragma once

#include "why/record.h"

#include <stdio.h>

/* Whether the record has anything to draw over time. */
bool has_timeline(const struct record *record);

/* These draw the CPUs in use and the parts of the time, on the same time axis. The record must have
 * a timeline. */
void chart_cpus(FILE *out, const struct record *record);
void chart_parts(FILE *out, const struct record *record);

/* Draws a histogram of the slow calls of one kind. All kinds get the same logarithmic axis. */
void chart_latency(FILE *out, const struct record *record, enum activity activity);
