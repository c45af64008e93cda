/* Measures the CPUs and the memory that this process may use. */
#pragma once

#include "probe/results.h"

/* Takes about a second, and keeps all those CPUs busy for part of it. */
void probe_node(struct node_result *out);
