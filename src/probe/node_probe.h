/* Measures the CPUs and the memory that this process may use. It takes about a second. */
#pragma once

#include "probe/results.h"

void probe_node(struct node_result *out);
