/* The probe of one path, step by step. Any step may hang; see path_probe.h. */
#pragma once

#include "probe/path_probe.h"
#include "probe/trial.h"

void steps_run(struct trial *trial, const struct probe_plan *plan);
