/* Turns the local files of a shipment that has arrived into the cache's copies of them. */
#pragma once

#include "prefetch/engine.h"
#include "writeback/upload.h"

/* The spool must be retired. Gives up on what is left after `seconds`. */
void keep_uploaded(struct upload *upload, const struct engine_plan *plan, double seconds);
