/* Adding to a frozen directory's table, and sampling it. shm/frozen_table.h has the format. */
#pragma once

#include "shm/frozen_table.h"

/* Fills in the text, the size and the checksum, and says whether the names fit. `target` is NULL
 * unless the record is an alias. */
bool frozen_record_seal(struct frozen_record *record, const char *name, const char *target);

/* Adds a sealed record, unless the table has it already. Safe in any thread. Returns 0 or a
 * negative errno. */
int frozen_store_add(struct shm *shm, const struct frozen_dir *dir,
                     const struct frozen_record *record);

/* Picks up to `most` different records at random. Returns how many. */
size_t frozen_store_sample(int table, uint64_t viewer, uint64_t seed, struct frozen_record *out,
                           size_t most);

/* The saved hash of the directory's own attributes, or 0 if none is kept. */
uint64_t frozen_stamp_read(const struct shm *shm, const struct frozen_dir *dir);

/* Saves it, as each run that uses the directory does. If that makes too many directories with
 * tables, the one that has gone unused the longest is forgotten. */
void frozen_stamp_write(const struct shm *shm, const struct frozen_dir *dir, uint64_t stamp);
