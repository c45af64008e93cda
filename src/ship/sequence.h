/* The order in which files may appear at the destination.
 *
 * Any file may be the sign to a reader that others are there, so files appear in the order of their
 * last change, which is the order of their ctimes. Two rules make up for what ctimes do not tell:
 *
 * - An empty file can be nothing but a sign. It waits for every file that was begun before it,
 *   even if that has been changed again since.
 * - Among files of one tick of the clock the deeper go first, and then the older inodes. */
#pragma once

#include "ship/batch.h"

/* Gives the pending files, links and empty folders in that order, in an array that the caller
 * frees. False if memory runs out. */
bool sequence_of(const struct batch *batch, struct parcel ***parcels, size_t *count);

/* Whether two files are of a kind, as the chunks of an array are: their paths differ only in
 * numbers, and both or neither are empty. Neither is then a sign for the other, and in different
 * folders they need not wait for each other. */
bool are_peers(const struct parcel *a, const struct parcel *b);
