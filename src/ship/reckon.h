/* What became of the destination while nobody was shipping to it. */
#pragma once

#include "ship/shipment.h"

/* Compares the destination with the journal, so that what has gone from it is shipped again. With
 * `minds_newer`, names the files there that are newer than the job's and differ, and unless `force`
 * holds the job's back. Returns 0, or an error that it has reported. */
int reckon_destination(struct shipment *shipment, bool minds_newer, bool force);
