/* Requests that fail or hang on demand.
 *
 * The rules are lines of a file, which is read anew for every request and need not exist:
 *
 *     read 5 *.bin          reads of names that match fail with errno 5
 *     lookup hang /d/x      lookups of that name wait until the line is gone
 *
 * The first word is a request's name. A glob is matched against the path from the mount's root,
 * and its stars match slashes too. The switch is outside the mount because a hung lookup holds its
 * directory's lock in the kernel, and would block a setxattr that was meant to release it.
 */
#pragma once

#include "network.h"

/* `path` must be absolute, and stay valid. Without this call nothing fails. */
void faults_use_rules(const char *path);

/* Waits while a rule hangs this request. Returns 0, or the negative errno that it fails with. */
int faults_apply(enum request kind, const char *path);

/* How many requests have met a rule so far. */
unsigned faults_count(void);
