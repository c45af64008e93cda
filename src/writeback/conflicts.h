/* Keeps a run from replacing, removing or mixing with files that its job could not see.
 *
 * All pending entries are compared with the destination before any is uploaded, and one conflict
 * holds all of them back. Other jobs may write there at any time, so that check is not final: a new
 * name is taken with a rename that cannot replace, and a file is checked again just before it is
 * replaced or removed.
 *
 * Output can also spoil the destination without replacing a file. A job that writes a Zarr array
 * anew first removes the array's directory. That removal does not reach the destination, where
 * stale chunks would stay among the new ones. A job that adds chunks to an array writes the same
 * files, so only the removal tells the two apart. The local directory therefore starts with an
 * empty directory, a placeholder, for each array at the destination, and is itself the placeholder
 * for the destination. If the job removes a placeholder, the old files below it are stale, since a
 * plain run would have removed them. */
#pragma once

#include "writeback/upload.h"

/* Searches the destination of an uncommitted spool for arrays, makes their placeholders, and lists
 * them in the config. */
int placeholders_create(struct spool *spool);

/* Whether a directory is known to hold nothing but temporary names. */
bool dir_is_empty(int parent, const char *name);

/* Checks the entries whose occupant is not known yet, and those that were in conflict. While the
 * job runs, names that only the last scan has seen are left out, since most of the job's temporary
 * files are gone by the next. It records its error, which may be UPLOAD_CONFLICT. */
int conflicts_find(struct upload *upload, bool is_final);

/* Lists the known conflicts in the status. Records and returns UPLOAD_CONFLICT if they hold the
 * output back. */
int conflicts_report(struct upload *upload);

/* Asks the destination what has the entry's name now, and sets the occupant. Any thread may call it
 * for an entry that no other is working on. */
int conflicts_check(struct upload *upload, struct spool_entry *entry);

/* Whether a conflict holds the entry back. */
static inline bool conflict_holds(const struct upload *upload, const struct spool_entry *entry)
{
    return entry->occupant >= CONFLICT_UNSEEN && !upload->is_forced;
}
