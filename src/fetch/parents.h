/* Work on the directories above a name, which many threads would otherwise each pay for. Paths are
 * absolute. All functions are safe in any thread. */
#pragma once

#include "shm/drafts.h"

/* Brings those directories into the client's cache. When its entry for one runs out, each thread
 * that passes asks the server again until the first answer is back. Here one asks, and the others
 * wait. */
void parents_look_up(const char *path);

/* For a file system with FS_LISTS_ATTRS, before a name is looked up. Once the lookups in a
 * directory have cost about what listing it would, it is listed, and the rest then cost nothing. */
void parent_list_if_due(const char *path);

/* Lists such a directory now, while the lookups in it wait. Returns the listing as a draft of
 * `*size` bytes, which the caller frees, or NULL if that has failed or is too large. */
struct draft *parent_list(const char *dir, size_t *size);
