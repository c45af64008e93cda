/* What a shipment does at the destination apart from adding to it. Each returns 0, or an error that
 * it has reported. */
#pragma once

#include "ship/shipment.h"

/* Removes what this run shipped and the job has removed since, unless another has replaced it. */
int withdraw_removed(struct shipment *shipment);

/* The same, only where a file has become a folder or a folder a file. */
int withdraw_obstacles(struct shipment *shipment);

/* Removes this outbox's temporary names. No upload may be under way. */
int sweep_litter(struct shipment *shipment);

/* Gives the folders that this run made their modes and times. Nothing may be added after that. */
int stamp_folders(struct shipment *shipment);
