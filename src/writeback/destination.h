/* The destination before the job starts. */
#pragma once

#include "writeback/spool.h"

/* Whether `place` names an archive to be made, and not a directory. */
bool destination_is_zip(const char *place);

/* Makes the directory that `place` is or is in, and sees that it can be written to. Sets the fields
 * of `order` that say where the output goes. Returns 0, a negative errno or ARCHIVES_NO_LIBRARY. */
int destination_prepare(const char *place, struct order *order);
