/* The journal of a backlog, from which `hither recover` rebuilds it. It is a stored format.
 *
 * The spool's file `changes` has a record for each change whenever that is added or altered, and
 * the last one with an id counts. A record stands between two NULs, with its numbers in
 * hexadecimal:
 *
 *   KIND ID ORDER FLAGS MODE ASKED_MODE UID GID OLD_SIZE OLD_MTIME ATIME MTIME PATH
 *
 * KIND is a letter of enum pending_kind, or "e" for a change that has arrived or has been dropped.
 * Times are in nanoseconds. A file's bytes and times are those of its local file, whose name is ID
 * and whose mode says how far the job had got with it (shm/write_back.h). Nothing waits for either
 * to reach the disk. */
#pragma once

#include "writeback/backlog.h"

/* Opens the journal, so that the next three functions write to it. Returns 0 or a negative errno.
 */
int changes_open(struct backlog *backlog);

/* These record a change as it is now, and that it has ended. A failure sets `lacks_record`. */
void changes_record(struct backlog *backlog, const struct pending *pending);
void changes_record_end(struct backlog *backlog, const struct pending *pending);

/* Writes the journal anew if most of it is out of date. */
void changes_compact(struct backlog *backlog);

/* Fills an empty backlog's queue from the journal. Returns 0, a negative errno or SPOOL_DAMAGED. */
int changes_load(struct backlog *backlog);
