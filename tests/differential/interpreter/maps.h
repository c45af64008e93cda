/* The program's maps, which have registers of their own and outlive their descriptors. */
#pragma once

void maps_drop(void);

/* Drops the private maps that were stored to, before a truncation. That would discard their pages,
 * but not those of a map of a copy. */
void maps_drop_altered(void);
