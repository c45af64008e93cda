/* Adding to a frozen directory's table, and drawing from it. shm/frozen_table.h has the format. */
#pragma once

#include "shm/frozen_table.h"

/* Fills in the text, the size and the checksum. `target` is NULL unless it is an alias. False if
 * the names are too long. */
bool frozen_record_seal(struct frozen_record *record, const char *name, const char *target);

/* Adds a sealed record, unless the table has it already. Safe in any thread. Returns 0 or a
 * negative errno. */
int frozen_store_add(struct shm *shm, const struct frozen_dir *dir,
                     const struct frozen_record *record);

/* Draws up to `most` different records at random. Returns how many. */
size_t frozen_store_sample(int table, uint64_t viewer, uint64_t seed, struct frozen_record *out,
                           size_t most);

/* The directory's own attributes, as a hash. Reading gives 0 if none is kept. */
uint64_t frozen_stamp_read(const struct shm *shm, const struct frozen_dir *dir);
void frozen_stamp_write(const struct shm *shm, const struct frozen_dir *dir, uint64_t stamp);
