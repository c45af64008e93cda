/* Messages to the user. */
#pragma once

#define SAY_PREFIX "hither: "

/* Writes that prefix, the text and a newline to stderr, in one write. Pass users' text through
 * show(). */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
