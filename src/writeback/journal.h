/* A spool's account of what the destination has, for whoever has to finish the work.
 *
 * An entry is "KIND MODE FINGERPRINT DIGEST TRACE LENGTH PATH" between two NULs, with the numbers
 * in hexadecimal. Nothing waits for it to reach the disk: one that is lost or cut off costs a
 * second upload, or leaves at the destination something that the job had removed. */
#pragma once

#include "writeback/inventory.h"
#include "writeback/spool.h"

/* Returns a descriptor to append with, or a negative errno. */
int journal_open(const struct spool *spool);

/* Notes that something with the trace `parcel->tried` is about to get the parcel's name. */
void journal_try(int journal, const struct parcel *parcel);

/* Notes the parcel's `sent` version, which may be none. */
void journal_note(int journal, const struct parcel *parcel);

/* Returns 0 or a negative errno. */
int journal_load(const struct spool *spool, struct inventory *inventory);
