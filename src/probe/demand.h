/* FORWARDING: this header goes once nothing includes it. */
#pragma once

#include "probe/requirement.h"

#define demand requirement
#define demand_parse requirement_parse
