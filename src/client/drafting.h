/* A small file that the job has read whole from the storage is still in the page cache. The library
 * passes it on from there as a draft (shm/drafts.h), so that the helper need not fetch it again.
 * Nothing here changes `errno`. */
#pragma once

#include "client/fd_table.h"

/* Whether the job's reads of an original with these attributes could become its copy. */
bool may_draft(const struct attrs *attrs);

/* `fd` has just been opened on such a file, and the helper is expecting the draft. */
void drafting_begin(struct slot *slot, int fd, const struct attrs *attrs);

/* The job has read from the original, and has `waited` for that. */
void drafting_note_read(struct slot *slot, int fd, usec_t waited);

/* The job needs the helper's check of the file, which must no longer wait for a draft. */
void drafting_give_up(struct slot *slot);
