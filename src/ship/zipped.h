/* A job's whole output as one archive. */
#pragma once

#include "ship/shipment.h"

/* Packs the local folder to a temporary name beside the destination, and renames that. Returns 0,
 * or an error that it has reported. */
int ship_as_zip(struct shipment *shipment);
