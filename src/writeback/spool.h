/* A spool: a job's output on local disk, with all that it takes to deliver it after a kill. Its
 * layout is a stored format, which later versions must still read.
 *
 *   CACHE/output-v1/ID/order       struct spool_config, as JSON
 *   CACHE/output-v1/ID/job         the run's process ids; touched while the run lives
 *   CACHE/output-v1/ID/succeeded   exists once the job has exited with 0
 *   CACHE/output-v1/ID/journal     what has arrived; see entries.h
 *   CACHE/output-v1/ID/closes      written by the library; see shm/output_notes.h
 *   CACHE/output-v1/ID/launches    the same
 *   CACHE/output-v1/ID/files/NAME  the local directory, which the job writes to
 *   STATE/output-v1/NODE/ID        a link to the spool; see spool_register
 *
 * A spool of --write-back has format 2 in its config. Its local directory holds files that are
 * named by numbers, and CACHE/output-v1/ID/changes says what they are; see changes.h.
 *
 * For a job on several nodes the "local" directory is .hither-ID.d/files/NAME instead, in the
 * destination or beside its archive.
 *
 * ID is called ID.new while it is being made, and ID.done once nothing in it is needed. Whoever
 * works on it holds a flock on it, which also keeps systemd's cleaner of old files away. */
#pragma once

#include "shm/output_notes.h"
#include "shm/write_back.h"
#include "util/strings.h"

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

/* What the user asked for, and what the run found at its start. A field that a stored config lacks
 * is 0. */
struct spool_config {
    char *destination; /* absolute, and free of links up to its last part */
    char *spelling;    /* the same as the user gave it, which is what a plain run would name */
    char *command;
    struct string_list last; /* globs of the files that are uploaded after all others */
    uint64_t rate;           /* the most bytes a second, or 0 */
    uint64_t storage_type;   /* statfs's f_type, which differs if the share is not mounted */
    bool prunes;             /* files that were copied in may be removed too */
    bool replaces;           /* files that the job could not see may be replaced too */
    bool last_needs_success; /* the `last` files are held back if the job fails */
    bool is_zip;
    bool is_shared;           /* the job's directory is on the share, where all its nodes see it */
    bool lacks_rename;        /* the share cannot rename, like some object stores */
    mode_t umask, usual_mode; /* see destination.h */
    struct string_list placeholders; /* each is "IDENTITY PATH"; see conflicts.h */
    bool may_hide_arrays;            /* the destination may have arrays without placeholders */
    /* The directories of --write-back, each as "TYPE PATH" with statfs's f_type in hexadecimal. The
     * first is the destination too. It is empty for --output. */
    struct string_list write_back;
    uint64_t archive_before; /* the signature of the archive that was there, or 0 */
};

/* Frees what the fields point to, and zeroes them. */
void spool_config_clear(struct spool_config *config);

struct spool {
    char path[PATH_MAX], id[SPOOL_ID + 1];
    char files[PATH_MAX];    /* where files/ is now */
    char local[PATH_MAX];    /* the local directory, in that */
    char job_path[PATH_MAX]; /* its path as the job knows it, without ".new" or ".done" */
    int fd;
    struct spool_config config;
    time_t started, last_alive; /* of the run */
    bool has_rebooted;          /* the node has restarted since the run */
};

/* Errors of spool_open that no errno describes. */
enum {
    SPOOL_IN_USE = -1101,
    SPOOL_DAMAGED = -1102,
};

/* As snprintf, for a path. Returns 0, or -ENAMETOOLONG if it was cut short. */
int format_path(char out[static PATH_MAX], const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Picks a random id. Temporary names on a share contain it, so it differs between nodes too. */
void spool_choose_id(char id[static SPOOL_ID + 1]);

/* Makes and locks a spool in `parent`, which is named SPOOL_FORMAT, and takes over `config`. Call
 * spool_close even if it fails. */
int spool_create(const char *parent, struct spool_config *config, struct spool *out);

/* Stores the config and drops ".new". Until then the spool is removed if its run dies. */
int spool_commit(struct spool *spool);

/* Reads the spool at `path`, and with `to_work` locks it. One that is in use is read all the same.
 * Call spool_close even if it fails. */
int spool_open(const char *path, bool to_work, struct spool *out);
void spool_close(struct spool *spool);

/* Records the job's process and its parent. That process calls it just before its exec. */
void spool_note_job(const struct spool *spool);

/* Records that the job has exited with 0, and asks whether it has. */
void spool_note_success(const struct spool *spool);
bool spool_job_succeeded(const struct spool *spool);

/* Records that the run is alive at this time. */
void spool_note_alive(const struct spool *spool);

/* Returns a descriptor of an empty file without a name on the spool's disk. */
int spool_open_nameless(const struct spool *spool);

/* Whether it is on tmpfs or ramfs. */
bool spool_is_in_memory(const struct spool *spool);

/* Whether it is still there. A purge of the scratch disk can remove it while it is in use. */
bool spool_exists(const struct spool *spool);

/* Checks that the directory of --write-back that holds `path` is there, and on the kind of file
 * system that it was on. Returns 0, UPLOAD_NO_DESTINATION or UPLOAD_NOT_MOUNTED. */
int spool_check_dir(const struct spool *spool, const char *path);

/* Declares that nothing in it is needed any more, by renaming it to ID.done. */
int spool_retire(struct spool *spool);

/* Removes one that is retired, or was never committed. */
void spool_remove(const struct spool *spool);

/* The registry in the state directory leads commands to spools in caches that they were not given.
 * It is only a hint, so failures are ignored, and `state` may be NULL. */
void spool_register(const char *state, const struct spool *spool);
void spool_unregister(const char *state, const char *spool_path);

/* Adds this node's registered spools to `found`, unless they are in it. */
void spools_list_registered(const char *state, struct string_list *found);

/* Adds the names of the other nodes that have registered spools. */
void spools_other_nodes(const char *state, struct string_list *nodes);

/* Adds the spools in a cache's directory to `found`, unless they are in it, and removes abandoned
 * ID.new and ID.done directories. With `waits`, whoever still holds a retired one gets a few
 * seconds to let go. */
void spools_list(const char *cache, bool waits, struct string_list *found);

/* Does so for `cache`, or for all default caches if that is NULL, and then for the registry. */
void spools_list_all(const char *cache, const char *state, bool waits, struct string_list *found);
