/* FORWARDING: this header goes once nothing includes it. */
#pragma once

#include "node/mounts.h"
