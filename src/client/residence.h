/* Large originals whose pages the client holds already, as it does after a plain run. Reading one
 * costs no request, so fetching it would only slow the job and load the server. Such a file is
 * *resident*: it is read and mapped where it is, and the helper hears of none of that. */
#pragma once

#include "client/fd_table.h"

/* Notes a new descriptor on an original. */
void residence_note_open(struct slot *slot, const struct attrs *attrs);

/* Whether the file is resident. The first call on a descriptor finds out, and starts with the page
 * at `offset`, which the job is about to read. */
bool is_resident(struct slot *slot, int fd, uint64_t offset);

/* A read has waited for the storage, so the client may have dropped pages. */
void residence_note_wait(struct slot *slot, int fd);
