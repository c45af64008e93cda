/* What a run puts into its job's environment for the auditor (audit/). */
#pragma once

#include "shm/libraries.h"

#define AUDIT_VARIABLE "LD_AUDIT"
#define TUNABLES_VARIABLE "GLIBC_TUNABLES"

/* glibc reserves static thread-local storage for each of the namespaces that it expects, which are
 * four, and for each auditor. This makes room for that of most programs' libraries; see
 * audit/restart.h. */
#define NAMESPACES_TUNABLE "glibc.rtld.nns="
#define AUDIT_TUNABLE NAMESPACES_TUNABLE "8"

enum { ROOM_PER_NAMESPACE = 288, AUDIT_ROOM = (8 - 4 + 1) * ROOM_PER_NAMESPACE };
