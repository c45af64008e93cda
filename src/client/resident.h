/* Descriptors on resident files (sys/residence.h). Those are read and mapped where they are, and
 * the helper hears of none of that. */
#pragma once

#include "client/fd_table.h"

/* Notes a new descriptor on an original. */
void resident_note_open(struct slot *slot, const struct attrs *attrs);

/* Whether the file is resident, for a job that is about to use this range of it. The first range
 * that goes past the file's header decides. */
bool is_resident(struct slot *slot, uint64_t offset, size_t size);

/* Notes a read of the original. One that has `waited` shows that pages may have been dropped. */
void resident_note_read(struct slot *slot, usec_t waited);
