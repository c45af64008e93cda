/* FORWARDING: this header goes once nothing includes it. */
#pragma once

#include "cache/manifest.h"
