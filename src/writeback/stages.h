/* Work on many parcels at once, where a directory must wait for what it holds. */
#pragma once

#include "writeback/upload.h"

/* Calls `work`, in many threads and at the shipment's pace, for each parcel that is `wanted`: for
 * all that are not directories, and then for directories, the deepest first. `work` returns 0 or a
 * negative errno. So does this, with the first failure reported. */
int for_parcels(struct upload *upload, bool (*wanted)(const struct upload *, const struct parcel *),
                int (*work)(struct upload *, struct parcel *));
