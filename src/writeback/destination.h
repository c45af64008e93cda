#pragma once

#include "writeback/spool.h"
#include "writeback/upload.h"
#include <sys/stat.h>

/* The modes that output gets at the destination.
 *
 * What a new file may be used for is decided by the umask, or else by its directory's default ACL.
 * So a file whose mode was left to that locally is made with all rights, for the destination to
 * decide the same way, and only a mode that the job chose is set. */

/* Gives the local directory of a spool that is not committed yet the destination's default ACL, if
 * both have POSIX ones, and notes in the order what modes files get there. */
void modes_prepare(struct spool *spool);

/* Whether a file or directory has the mode that it gets if the job asks for all rights. */
bool mode_is_usual(const struct spool_config *config, mode_t mode);

/* What to pass to open or mkdir. */
mode_t mode_to_create(const struct spool_config *config, mode_t mode);

/* The mode that a directory has while it is being filled. */
static inline mode_t dir_first_mode(mode_t mode)
{
    return (mode & 01777) | S_IRWXU;
}

/* What became of the destination while nobody was uploading to it. */

/* Compares the destination with the journal, so that what this run had uploaded and has gone from
 * there is uploaded again. Returns 0, or an error that it has reported. */
int reconcile_destination(struct upload *upload);

/* What a upload does at the destination apart from adding to it. Each returns 0, or an error that
 * it has reported. */

/* Removes what this run uploaded and the job has removed since, unless another has replaced it.
 * What was copied in goes only once all has arrived, since any file may hold what has become of it.
 */
int remove_deleted(struct upload *upload, bool all_has_arrived);

/* The same, only for the journal of a database that has just arrived. It cannot wait: SQLite would
 * play it back into the new database. */
int remove_old_sqlite_journals(struct upload *upload);

/* The same, only where a file has become a directory or a directory a file. */
int remove_obstacles(struct upload *upload);

/* Removes this spool's temporary names. No upload may be under way. */
int remove_leftover_temps(struct upload *upload);

/* Gives the directories that this run made their modes and times. Nothing may be added after that.
 */
int set_dir_attrs(struct upload *upload);
