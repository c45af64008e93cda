/* Has moved to fetch/engine.h. */
#pragma once

#include "fetch/engine.h"
