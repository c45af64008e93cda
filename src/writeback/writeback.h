/* Write-back: a job writes to a directory on local disk, and a second process uploads its files to
 * the destination on shared storage. Until a file has arrived, the local one is the only copy.
 *
 * The path of a file, from the job's close to its arrival:
 *
 * 1. Before the job starts, prepare.c makes a spool (spool.h), which holds the local directory,
 *    and `hither run` forks the uploader (uploader.h). A job that may use other nodes writes
 *    to the share instead (multinode.h).
 * 2. The job closes the file. The preloaded library only notes when (shm/output_notes.h).
 * 3. The uploader's next scan gives the file an entry (entries.h). It is pending while its local
 *    version differs from the one that was sent, and due once it has been unchanged for a second
 *    and nobody has it open for writing.
 * 4. Its name is checked at the destination (conflicts.h). If the run would replace something that
 *    the job could not see, all output waits for the user.
 * 5. It joins a batch, in the order in which the job finished its files (batch.h).
 * 6. It is written under a temporary name and synced (transfer.c, send.h), as fast as the limiter
 *    allows (upload.h). Mentions of the local path are corrected on the way (relocate.h).
 * 7. The journal records the attempt, the file is renamed in its turn (publish.c), its directory is
 *    synced, and the journal records that it has arrived.
 * 8. Files that the job has deleted are removed after that (destination.h).
 * 9. When the job has ended and a last scan finds nothing pending, the spool is retired, its files
 *    become the cache's copies (adopt.c), and it is removed.
 *
 * For NAME.zip, zip.c takes the place of steps 5 to 8, once the job has ended. After a kill at any
 * point, `hither recover` starts an uploader on the same spool, which goes on from the journal.
 *
 * Functions in this directory that return int give a negative errno on failure, or one of the
 * errors of status.h, spool.h or archive/libarchive.h. This header declares step 1. */
#pragma once

#include "writeback/uploader.h"

/* What the user has asked for. */
struct output_flags {
    char *place; /* NULL without --output */
    struct string_list last;
    uint64_t rate;
    bool copy_in, prunes, replaces;
};

/* The caller sets the first fields and zeroes the rest, calls the prepare_ functions in their
 * order, and ends with spool_config_clear on `config`. */
struct preparation {
    const struct output_flags *flags;
    char *const *command;
    struct spool *spool;      /* to be filled in */
    const char *chosen_cache; /* the directory that the user gave, or NULL */
    struct engine_plan *plan; /* of the run's cache; NULL if there is none on the spool's disk */
    bool cache_in_memory;
    void (*announce_copy)(const struct spool *spool, uint64_t files, uint64_t bytes); /* or NULL */

    struct spool_config config; /* until the spool takes it over */
    const char *multinode;      /* why the job may use other nodes, or NULL */
    bool is_direct;             /* the job is to write to the destination itself, with no spool */
    bool is_job_scratch;        /* the scheduler will delete the spool when the job ends */
    bool hides_files;           /* the destination has files that the job will not see */
    uint64_t room;              /* the bytes that the job can write */
    char failed_path[PATH_MAX]; /* after a failure of prepare_spool or prepare_copy_in; may be "" */
};

/* Whether `place` names an archive to be made, and not a directory. */
bool destination_is_zip(const char *place);

/* Makes the directory that the destination is or lies in, checks that it can be written to, and
 * decides whether the job gets a spool. */
int prepare_destination(struct preparation *preparation);

/* Makes the spool, where it outlasts the job if there is such a place. */
int prepare_spool(struct preparation *preparation);

/* For --output-copy-in: copies the destination into the local directory, and records in the journal
 * that the destination has those files. -ENOSPC if they do not fit. */
int prepare_copy_in(struct preparation *preparation);

/* Makes the placeholders of conflicts.h, and commits the spool. */
int prepare_commit(struct preparation *preparation);

/* Gives the command with `dir` in the place of {output}, and sets OUTPUT_VARIABLE. */
int prepare_command(const struct preparation *preparation, const char *dir,
                    struct string_list *out);

/* Has the cache leave room for the job to write. Call it after the uploader's fork, so that the new
 * limit binds the helper but not the adoption of uploaded files. */
void prepare_headroom(const struct preparation *preparation);
