/* One spool on its way: what the parts of the shipper share. */
#pragma once

#include "archive/pace.h"
#include "writeback/inventory.h"
#include "writeback/modes.h"
#include "writeback/spool.h"
#include "writeback/tracking.h"

enum { UPLOAD_THREADS = 64 };

struct upload {
    struct spool *spool;
    struct tracking *tracking;
    struct inventory inventory;
    struct pace pace;
    int journal;
    int from,
        to; /* the two directories, or -1; for an archive, `to` is the directory that holds it */
    bool in_memory;    /* the local one is */
    bool keeps;        /* shipped files are to go into the cache */
    bool replaces_all; /* with no look at the destination, as --output-replace does */
    bool is_forced;    /* conflicts are named, and nothing is held back */
    uint32_t
        judged_scans; /* names that appeared later have not been compared with the destination */
    off_t judged_launches; /* how far into their file */
    _Atomic bool lacks_dir_rename;
    _Atomic uint32_t drafts;
    _Atomic bool is_littered; /* temporary names may be left at the destination */
};

/* Returns 0 or a negative errno. upload_end is due in any case. */
int upload_begin(struct upload *upload, struct spool *spool, struct tracking *tracking);
void upload_end(struct upload *upload);

/* Looks at the local directory anew. These two return 0, or an error that they have reported. */
int upload_scan(struct upload *upload);

/* Opens the destination, unless it is open. */
int upload_reach(struct upload *upload);

/* Closes it, so that no idle uploader keeps a share busy, nor a stale handle. */
void upload_leave(struct upload *upload);

bool upload_is_stopped(const struct upload *upload);

/* Sleeps until `time` on clock_now. False if the shipment is stopped first. */
bool upload_sleep(const struct upload *upload, double time);

/* Reports `error` for `path` below `dir`, unless an earlier one stands. Returns it. Not for the
 * threads of a batch. */
int upload_fail(struct upload *upload, int error, const char *dir, const char *path);

/* The temporary name with this number in the directory of `path`, followed by `rest`. */
int draft_path(const struct upload *upload, const char *path, uint32_t number, const char *rest,
               char out[static PATH_MAX]);

/* Removes a draft, be it a file or a tree, or else notes that there is litter. */
bool draft_discard(struct upload *upload, const char *path);

/* Whether an error is about one name, and so neither passes nor says anything of other names. */
bool error_concerns_name(int error);

/* Some shares keep no modes or times, which is no reason to withhold the bytes. */
bool error_is_unsupported(int error);
