/* Output that replaces no file, and would spoil the destination all the same.
 *
 * A job that writes a Zarr array anew first removes the array's directory. That does not reach the
 * destination, where old chunks would stay among the new ones. A job that adds chunks to an array
 * writes just the same files, so only the removal tells the two apart. The local directory
 * therefore starts with an empty directory, a stand-in, for each array at the destination, and is
 * itself the stand-in for the destination. Whatever is below a stand-in that the job removes would
 * have gone in a plain run. */
#pragma once

#include "writeback/upload.h"

/* Looks at the destination of a spool that is not committed yet, makes the stand-ins, and notes
 * them in the order. Returns 0 or a negative errno. */
int mixing_prepare(struct spool *spool);

/* Sets `mixed` in the tracking. The search for arrays at the start is bounded, and does not know
 * chunks that lack their metadata. An array that it may have missed counts as written anew. Returns
 * 0, or an error that it has reported. */
int mixing_find(struct upload *upload);

/* Whether a directory is known to hold nothing but temporary names. */
bool dir_is_empty(int parent, const char *name);
