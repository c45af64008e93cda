/* Work on many parcels at once, where a folder must wait for what it holds. */
#pragma once

#include "ship/shipment.h"

/* Calls `work`, in many threads and at the shipment's pace, for each parcel that is `wanted`: for
 * all that are not folders, and then for folders, the deepest first. `work` returns 0 or a negative
 * errno. So does this, with the first failure reported. */
int for_parcels(struct shipment *shipment,
                bool (*wanted)(const struct shipment *, const struct parcel *),
                int (*work)(struct shipment *, struct parcel *));
