/* The destination before the job starts. */
#pragma once

#include "ship/outbox.h"

/* Whether `place` names an archive to be made, and not a folder. */
bool destination_is_zip(const char *place);

/* Makes the folder that `place` is or is in, and sees that it can be written to. Sets the fields of
 * `order` that say where the output goes. Returns 0, a negative errno or ARCHIVES_NO_LIBRARY. */
int destination_prepare(const char *place, struct order *order);
