/* The modes that output gets at the destination.
 *
 * What a new file may be used for is decided by the umask, or else by its directory's default ACL.
 * So a file whose mode was left to that locally is made with all rights, for the destination to
 * decide the same way, and only a mode that the job chose is set. */
#pragma once

#include "writeback/spool.h"

#include <sys/stat.h>

/* Gives the local directory of a spool that is not committed yet the destination's default ACL, if
 * both have POSIX ones, and notes in the order what modes files get there. */
void modes_prepare(struct spool *spool);

/* Whether a file or directory has the mode that it gets if the job asks for all rights. */
bool mode_is_usual(const struct order *order, mode_t mode);

/* What to pass to open or mkdir. */
mode_t mode_to_create(const struct order *order, mode_t mode);

/* The mode that a directory has while it is being filled. */
static inline mode_t dir_first_mode(mode_t mode)
{
    return (mode & 01777) | S_IRWXU;
}
