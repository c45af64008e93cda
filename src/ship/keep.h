/* Turns the local files of a shipment that has arrived into the cache's copies of them. */
#pragma once

#include "fetch/engine.h"
#include "ship/shipment.h"

/* The outbox must be retired. Gives up on what is left after `seconds`. */
void keep_shipped(struct shipment *shipment, const struct engine_plan *plan, double seconds);
