/* FORWARDING: this header goes once nothing includes it. */
#pragma once

#include "probe/measure.h"

#define trial_random probe_random
