#pragma once

#include "shm/output_notes.h"
#include "util/strings.h"
#include <limits.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

/* A job's output on local disk, with all that it takes to deliver it after a kill.
 *
 *   CACHE/output-v1/ID/order       JSON: where it goes, and how
 *   CACHE/output-v1/ID/job         the processes of its run; touched while that lives
 *   CACHE/output-v1/ID/succeeded   there once the job has exited with 0
 *   CACHE/output-v1/ID/journal     what has arrived; see journal.h
 *   CACHE/output-v1/ID/closes      by the library; see shm/output_notes.h
 *   CACHE/output-v1/ID/launches    the same
 *   CACHE/output-v1/ID/files/NAME  the directory that the job writes to
 *
 * For a job on several nodes that directory is .hither-ID.d/files/NAME instead, in the destination
 * or beside its archive.
 *
 * ID is ID.new while it is being made and ID.done once nothing in it is needed. Whoever works on it
 * holds a flock on it, which also keeps systemd's cleaner of old files away. */

/* All temporary names at the destination start with this. A temp's goes on with the spool's id, a
 * dash and a number. */
#define TEMP_PREFIX ".hither-"

/* What was asked for, and what the run found at its start. A field that a stored order lacks is 0.
 */
struct spool_config {
    char *destination; /* absolute, and free of links up to its last part */
    char *spelling;    /* the same as the user gave it, which is what a plain run would name */
    char *command;
    struct string_list last; /* globs of what goes after all else */
    uint64_t rate;           /* the most bytes a second, or 0 */
    uint64_t storage_type;   /* statfs's, by which a share that is not mounted shows */
    bool prunes;             /* what was copied in may be removed too */
    bool replaces;           /* what the job could not see, too */
    bool last_needs_success; /* of the job */
    bool is_zip;
    bool is_shared;    /* the job's directory is on the share, where all of its nodes see it */
    bool lacks_rename; /* the share */
    mode_t umask, usual_mode;        /* see modes.h */
    struct string_list placeholders; /* "IDENTITY PATH"; see mixing.h */
    bool may_hide_arrays;            /* the destination, beyond those with stand-ins */
    uint64_t archive_before; /* the signature of the one that was there at the start, or 0 */
};

void spool_config_clear(struct spool_config *config);

struct spool {
    char path[PATH_MAX], id[SPOOL_ID + 1];
    char local[PATH_MAX];    /* the job's directory */
    char job_path[PATH_MAX]; /* where that is while the job runs */
    int fd;
    struct spool_config config;
    time_t started, last_alive; /* the run */
    bool has_rebooted;          /* the node, since then */
};

enum {
    SPOOL_IN_USE = -1101,
    SPOOL_DAMAGED = -1102,
};

/* Temporary names on a share hold an id, so it differs between nodes too. */
void spool_choose_id(char id[static SPOOL_ID + 1]);

/* Makes one in `home`, a directory that is named SPOOL_FORMAT, and takes over `order`. It counts as
 * litter until spool_commit, which stores the order. These return 0 or a negative errno;
 * spool_close is always due. */
int spool_create(const char *home, struct spool_config *config, struct spool *out);
int spool_commit(struct spool *spool);

/* Called by the job's process just before its exec. */
void spool_note_job(const struct spool *spool);

void spool_note_success(const struct spool *spool);
bool spool_job_succeeded(const struct spool *spool);

/* Notes that the run is alive at this time. */
void spool_note_alive(const struct spool *spool);

/* Reads the spool at `path`, and with `to_work` locks it. Returns 0, a negative errno or one of
 * the above. One that is in use is read all the same. */
int spool_open(const char *path, bool to_work, struct spool *out);
void spool_close(struct spool *spool);

/* Returns a descriptor of an empty file on its disk that has no name, or a negative errno. */
int spool_open_nameless(const struct spool *spool);

bool spool_is_in_memory(const struct spool *spool);

/* Whether nobody has removed it from under us. */
bool spool_exists(const struct spool *spool);

/* Declares that nothing in it is needed any more. Returns 0 or a negative errno. */
int spool_retire(struct spool *spool);

/* Removes one that is retired, or was never committed. */
void spool_remove(const struct spool *spool);

/* Adds the paths of the spools in a cache's directory that `found` lacks, and clears away litter.
 * With `waits`, whoever still holds a retired one gets some seconds to let go. */
void spools_list(const char *cache, bool waits, struct string_list *found);

/* Where spools are, for a command that was not given their cache: STATE/output-v1/NODE/ID is a
 * link to one. They only guide, so failures are passed over. `state` may be NULL. */

void spool_register(const char *state, const struct spool *spool);

/* `path` is the spool's. */
void spool_unregister(const char *state, const char *path);

/* Adds the paths that this node's signposts lead to, and that `found` lacks. */
void spools_list_registered(const char *state, struct string_list *found);

/* Adds the names of the other nodes that have any. */
void spools_other_nodes(const char *state, struct string_list *nodes);
