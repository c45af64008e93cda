/* What a shipment does at the destination apart from adding to it. Each returns 0, or an error that
 * it has reported. */
#pragma once

#include "writeback/upload.h"

/* Removes what this run shipped and the job has removed since, unless another has replaced it. What
 * was copied in goes only once all has arrived, since any file may hold what has become of it. */
int withdraw_removed(struct upload *upload, bool all_has_arrived);

/* The same, only for the journal of a database that has just arrived. It cannot wait: SQLite would
 * play it back into the new database. */
int withdraw_old_journals(struct upload *upload);

/* The same, only where a file has become a directory or a directory a file. */
int withdraw_obstacles(struct upload *upload);

/* Removes this spool's temporary names. No upload may be under way. */
int sweep_litter(struct upload *upload);

/* Gives the directories that this run made their modes and times. Nothing may be added after that.
 */
int stamp_dirs(struct upload *upload);
