/* The commands. */
#pragma once

#include "cli/usage.h"

extern const struct usage usage_run, usage_why;
