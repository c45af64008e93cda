#pragma once

#include "writeback/upload.h"

/* Output that replaces no file, and would spoil the destination all the same.
 *
 * A job that writes a Zarr array anew first removes the array's directory. That does not reach the
 * destination, where old chunks would stay among the new ones. A job that adds chunks to an array
 * writes just the same files, so only the removal tells the two apart. The local directory
 * therefore starts with an empty directory, a stand-in, for each array at the destination, and is
 * itself the stand-in for the destination. Whatever is below a stand-in that the job removes would
 * have gone in a plain run. */

/* Looks at the destination of a spool that is not committed yet, makes the stand-ins, and notes
 * them in the order. Returns 0 or a negative errno. */
int placeholders_create(struct spool *spool);

/* Sets `mixed` in the status. The search for arrays at the start is bounded, and does not know
 * chunks that lack their metadata. An array that it may have missed counts as written anew. Returns
 * 0, or an error that it has reported. */
int find_stale_files(struct upload *upload);

/* Whether a directory is known to hold nothing but temporary names. */
bool dir_is_empty(int parent, const char *name);

/* Keeps a run from replacing, removing or mixing with what its job could not see.
 *
 * The whole of what is pending is compared with the destination before any of it is uploaded, and
 * one conflict holds all of it back. Other jobs may write there at any time, so that is not the
 * last word: a new name is taken with a rename that cannot replace, and a file that is to be
 * replaced or removed is judged again just before. */

/* Judges the entries that have no verdict yet, and those that were in conflict. While the job runs,
 * names that only the last scan has seen are left out, as most temporary ones are gone by the next.
 * Returns 0, or UPLOAD_CONFLICT or another error that it has reported. */
int conflicts_find(struct upload *upload, bool is_final);

/* Lists the conflicts among the verdicts in the status. Returns 0, or UPLOAD_CONFLICT, which it
 * has reported, if they hold the output back. */
int conflicts_report(struct upload *upload);

/* Asks the destination what has the entry's name now, and sets the verdict. Any thread may call it
 * for a entry of its own. Returns 0 or a negative errno. */
int conflicts_check(struct upload *upload, struct spool_entry *entry);

static inline bool conflict_holds(const struct upload *upload, const struct spool_entry *entry)
{
    return entry->verdict >= CONFLICT_UNSEEN && !upload->is_forced;
}
