/* A job's output on local disk, with all that it takes to deliver it after a kill.
 *
 *   CACHE/output-v1/ID/order       JSON: where it goes, and how
 *   CACHE/output-v1/ID/job         the processes of its run; touched while that lives
 *   CACHE/output-v1/ID/succeeded   there once the job has exited with 0
 *   CACHE/output-v1/ID/journal     what has arrived; see journal.h
 *   CACHE/output-v1/ID/closes      by the library; see board/output_notes.h
 *   CACHE/output-v1/ID/launches    the same
 *   CACHE/output-v1/ID/files/NAME  the folder that the job writes to
 *
 * For a job on several nodes that folder is .hither-ID.d/files/NAME instead, in the destination or
 * beside its archive.
 *
 * ID is ID.new while it is being made and ID.done once nothing in it is needed. Whoever works on it
 * holds a flock on it, which also keeps systemd's cleaner of old files away. */
#pragma once

#include "base/strings.h"
#include "board/output_notes.h"

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

/* All temporary names at the destination start with this. A draft's goes on with the outbox's id, a
 * dash and a number. */
#define DRAFT_PREFIX ".hither-"

/* What was asked for, and what the run found at its start. A field that a stored order lacks is 0.
 */
struct order {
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
    bool is_shared;           /* the job's folder is on the share, where all of its nodes see it */
    bool lacks_rename;        /* the share */
    mode_t umask, usual_mode; /* see modes.h */
    struct string_list stand_ins; /* "IDENTITY PATH"; see mixing.h */
    bool may_hide_arrays;         /* the destination, beyond those with stand-ins */
    uint64_t archive_before;      /* the trace of the one that was there at the start, or 0 */
};

void order_clear(struct order *order);

struct outbox {
    char path[PATH_MAX], id[OUTBOX_ID + 1];
    char local[PATH_MAX]; /* the job's folder */
    char home[PATH_MAX];  /* where that is while the job runs */
    int fd;
    struct order order;
    time_t started, last_alive; /* the run */
    bool has_rebooted;          /* the node, since then */
};

enum {
    OUTBOX_IN_USE = -1101,
    OUTBOX_DAMAGED = -1102,
};

/* Temporary names on a share hold an id, so it differs between nodes too. */
void outbox_choose_id(char id[static OUTBOX_ID + 1]);

/* Makes one in `home`, a folder that is named OUTBOX_FORMAT, and takes over `order`. It counts as
 * litter until outbox_commit, which stores the order. These return 0 or a negative errno;
 * outbox_close is always due. */
int outbox_create(const char *home, struct order *order, struct outbox *out);
int outbox_commit(struct outbox *outbox);

/* Called by the job's process just before its exec. */
void outbox_note_job(const struct outbox *outbox);

void outbox_note_success(const struct outbox *outbox);
bool outbox_job_succeeded(const struct outbox *outbox);

/* Notes that the run is alive at this time. */
void outbox_note_life(const struct outbox *outbox);

/* Reads the outbox at `path`, and with `to_work` locks it. Returns 0, a negative errno or one of
 * the above. One that is in use is read all the same. */
int outbox_open(const char *path, bool to_work, struct outbox *out);
void outbox_close(struct outbox *outbox);

/* Returns a descriptor of an empty file on its disk that has no name, or a negative errno. */
int outbox_open_nameless(const struct outbox *outbox);

bool outbox_is_in_memory(const struct outbox *outbox);

/* Whether nobody has removed it from under us. */
bool outbox_exists(const struct outbox *outbox);

/* Declares that nothing in it is needed any more. Returns 0 or a negative errno. */
int outbox_retire(struct outbox *outbox);

/* Removes one that is retired, or was never committed. */
void outbox_remove(const struct outbox *outbox);

/* Adds the paths of the outboxes in a cache's folder that `found` lacks, and clears away litter.
 * With `waits`, whoever still holds a retired one gets some seconds to let go. */
void outboxes_list(const char *cache, bool waits, struct string_list *found);
