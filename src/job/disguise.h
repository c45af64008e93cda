/* FORWARDING: this header goes once nothing includes it. */
#pragma once

#include "job/child.h"
