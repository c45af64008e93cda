/* Everything that is done at the destination other than sending files: opening it, temporary names,
 * removals, and modes. The functions that take only the upload and flags record their errors. */
#pragma once

#include "writeback/upload.h"

#include <sys/stat.h>

/* Opens `upload->dest`, unless it is open, and checks that the share is still mounted. */
int destination_open(struct upload *upload);

/* Finds what has gone from the destination while no uploader ran, so that it is uploaded again. */
int reconcile_destination(struct upload *upload);

/* Gives the temporary name with this number in the directory of `path`, followed by `rest`. */
int temp_path(const struct upload *upload, const char *path, uint32_t number, const char *rest,
              char out[static PATH_MAX]);

/* Removes a temporary file or tree. If it may still be there, this returns -EIO and sets
 * `has_leftover_temps`. Any thread may call it. */
int temp_discard(struct upload *upload, const char *path);

/* Removes all of this spool's temporary names, if any may be left. No file may be under way. */
int remove_leftover_temps(struct upload *upload);

/* Removes what this run uploaded and the job has deleted since, unless someone else has replaced
 * it. A file that was copied in is removed only once all has arrived, since any pending file may
 * hold its data now. */
int remove_deleted(struct upload *upload, bool all_has_arrived);

/* The same, only for the journal of an SQLite database that has just arrived. That cannot wait,
 * since SQLite would play the old journal back into the new database. */
int remove_old_sqlite_journals(struct upload *upload);

/* The same, only where a file has become a directory or a directory a file. */
int remove_obstacles(struct upload *upload);

/* Gives the directories that this run made their final modes and times. Nothing may be added to
 * them afterwards. */
int set_dir_attrs(struct upload *upload);

/* Whether a file or directory has the mode that it gets locally if the job asks for all rights.
 *
 * That mode is decided by the umask, or else by the directory's default ACL. Such a file is created
 * with all rights at the destination, which then decides in the same way. Only a mode that the job
 * chose is set explicitly. */
bool mode_is_usual(const struct spool_config *config, mode_t mode);

/* The mode to pass to open or mkdir at the destination. */
mode_t mode_to_create(const struct spool_config *config, mode_t mode);

/* The mode that a directory has while it is being filled. */
static inline mode_t dir_first_mode(mode_t mode)
{
    return (mode & 01777) | S_IRWXU;
}

/* Whether an error is about one name, so that it is permanent and says nothing about others. */
bool error_concerns_name(int error);

/* Whether the share lacks an operation. Some keep no modes or times, which is no reason to withhold
 * the bytes. */
bool error_is_unsupported(int error);
