/* What a shipment does at the destination apart from adding to it. Each returns 0, or an error that
 * it has reported. */
#pragma once

#include "ship/shipment.h"

/* Removes what this run shipped and the job has removed since, unless another has replaced it. What
 * was copied in goes only once all has arrived, since any file may hold what has become of it. */
int withdraw_removed(struct shipment *shipment, bool all_has_arrived);

/* The same, only for the journal of a database that has just arrived. It cannot wait: SQLite would
 * play it back into the new database. */
int withdraw_old_journals(struct shipment *shipment);

/* The same, only where a file has become a folder or a folder a file. */
int withdraw_obstacles(struct shipment *shipment);

/* Removes this outbox's temporary names. No upload may be under way. */
int sweep_litter(struct shipment *shipment);

/* Gives the folders that this run made their modes and times. Nothing may be added after that. */
int stamp_folders(struct shipment *shipment);
