/* Keeps a run from replacing, removing or mixing with what its job could not see.
 *
 * The whole of what is pending is compared with the destination before any of it is shipped, and
 * one conflict holds all of it back. Other jobs may write there at any time, so that is not the
 * last word: a new name is taken with a rename that cannot replace, and a file that is to be
 * replaced or removed is judged again just before. */
#pragma once

#include "writeback/upload.h"

/* Judges the parcels that have no verdict yet, and those that were in conflict. While the job runs,
 * names that only the last scan has seen are left out, as most temporary ones are gone by the next.
 * Returns 0, or UPLOAD_CONFLICT or another error that it has reported. */
int conflicts_find(struct upload *upload, bool is_final);

/* Lists the conflicts among the verdicts in the tracking. Returns 0, or UPLOAD_CONFLICT, which it
 * has reported, if they hold the output back. */
int conflicts_report(struct upload *upload);

/* Asks the destination what has the parcel's name now, and sets the verdict. Any thread may call it
 * for a parcel of its own. Returns 0 or a negative errno. */
int conflicts_judge(struct upload *upload, struct parcel *parcel);

static inline bool conflict_holds(const struct upload *upload, const struct parcel *parcel)
{
    return parcel->verdict >= CONFLICT_UNSEEN && !upload->is_forced;
}
