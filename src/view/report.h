/* A report, for people and for programs. */
#pragma once

#include "why/report.h"

#include <stdio.h>

/* On one screen. */
void report_print(const struct report *report, FILE *out);

void report_print_json(const struct report *report, FILE *out);

/* One page that needs no other file. */
void report_print_html(const struct report *report, FILE *out);
