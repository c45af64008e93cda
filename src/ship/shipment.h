/* One outbox on its way: what the parts of the shipper share. */
#pragma once

#include "ship/inventory.h"
#include "ship/modes.h"
#include "ship/outbox.h"
#include "ship/pace.h"
#include "ship/tracking.h"

enum { SHIP_THREADS = 64 };

struct shipment {
    struct outbox *outbox;
    struct tracking *tracking;
    struct inventory inventory;
    struct pace pace;
    int journal;
    int from, to;   /* the two folders, or -1; for an archive, `to` is the folder that holds it */
    bool in_memory; /* the local one is */
    bool keeps;     /* shipped files are to go into the cache */
    bool replaces_all; /* with no look at the destination, as --output-replace does */
    bool is_forced;    /* conflicts are named, and nothing is held back */
    uint32_t
        judged_scans; /* names that appeared later have not been compared with the destination */
    off_t judged_launches; /* how far into their file */
    _Atomic bool lacks_folder_rename;
    _Atomic uint32_t drafts;
    _Atomic bool is_littered; /* temporary names may be left at the destination */
};

/* Returns 0 or a negative errno. shipment_end is due in any case. */
int shipment_begin(struct shipment *shipment, struct outbox *outbox, struct tracking *tracking);
void shipment_end(struct shipment *shipment);

/* Looks at the local folder anew. These two return 0, or an error that they have reported. */
int shipment_scan(struct shipment *shipment);

/* Opens the destination, unless it is open. */
int shipment_reach(struct shipment *shipment);

/* Closes it, so that no idle courier keeps a share busy, nor a stale handle. */
void shipment_leave(struct shipment *shipment);

bool shipment_is_stopped(const struct shipment *shipment);

/* Sleeps until `time` on clock_now. False if the shipment is stopped first. */
bool shipment_sleep(const struct shipment *shipment, double time);

/* Reports `error` for `path` below `folder`, unless an earlier one stands. Returns it. Not for the
 * threads of a batch. */
int shipment_fail(struct shipment *shipment, int error, const char *folder, const char *path);

/* The temporary name with this number in the folder of `path`, followed by `rest`. */
int draft_path(const struct shipment *shipment, const char *path, uint32_t number, const char *rest,
               char out[static PATH_MAX]);

/* Removes a draft, be it a file or a tree, or else notes that there is litter. */
bool draft_discard(struct shipment *shipment, const char *path);

/* Whether an error is about one name, and so neither passes nor says anything of other names. */
bool error_concerns_name(int error);

/* Some shares keep no modes or times, which is no reason to withhold the bytes. */
bool error_is_unsupported(int error);
