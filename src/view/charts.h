/* The drawings in a report's page, as inline SVG. A part has the colour whose number it has. */
#pragma once

#include "why/record.h"

#include <stdio.h>

bool has_timeline(const struct record *record);

/* Two charts on one axis of time, for a record that has a timeline. */
void chart_cpus(FILE *out, const struct record *record);
void chart_parts(FILE *out, const struct record *record);

/* The slow calls of one kind by their latency. All kinds get the same log axis. */
void chart_latency(FILE *out, const struct record *record, enum activity activity);
