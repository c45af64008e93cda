/* The probe of one path, step by step. Any step may hang; see path_probe.h. */
#pragma once

#include "measure/path_probe.h"
#include "measure/trial.h"

void steps_run(struct trial *trial, const struct probe_plan *plan);
