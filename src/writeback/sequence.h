/* The order in which files may appear at the destination.
 *
 * Any file may be the sign to a reader that others are there, so files appear in the order of their
 * last change, which is the order of their ctimes. Two rules make up for what ctimes do not tell:
 *
 * - An empty file can be nothing but a sign. It waits for every file that was begun before it,
 *   even if that has been changed again since.
 * - Files of one tick of the clock go in the order in which the library saw them closed. Those that
 *   it did not see go first: the deeper ones, and then the older inodes. */
#pragma once

#include "writeback/batch.h"

/* Gives the pending files, links and empty directories in that order, in an array that the caller
 * frees. False if memory runs out. */
bool sequence_of(const struct batch *batch, struct parcel ***parcels, size_t *count);

/* Files that follow one another in that order, and of which only those in one directory need keep
 * it.
 *
 * Renames one at a time would be slow for a job that fills many directories at once, such as the
 * wells of a plate. Directories like those lie at one depth and hold the same kinds of files, which
 * data/ and done/ do not, and a file in one is no sign for the others. Set the first field, and
 * leave the rest zero. */
struct wave {
    bool is_unordered; /* even within a directory, so it may hold only one kind of file */
    uint32_t kind;     /* of its latest file */
    uint32_t number;
    const struct parcel *widest; /* its directory with the most kinds */
};

/* Takes the next parcel of the sequence into the wave, or else starts a new one with it. */
void wave_add(struct wave *wave, const struct parcel *parcel);
