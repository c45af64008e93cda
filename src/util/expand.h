/* FORWARDING: this header goes once nothing includes it. */
#pragma once

#include "util/paths.h"
