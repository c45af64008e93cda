/* Prints the report of `hither why`, as text, JSON or HTML. */
#pragma once

#include "why/report.h"

#include <stdio.h>

/* Prints it for a terminal. Lesser findings are shortened until it fits on one screen. */
void report_print(const struct report *report, FILE *out);

/* Prints it as one JSON object. */
void report_print_json(const struct report *report, FILE *out);

/* Prints it as a page that needs no other file. */
void report_print_html(const struct report *report, FILE *out);
