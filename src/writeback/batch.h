/* A batch: the next pending entries, which are uploaded together. batch.c chooses them, transfer.c
 * writes them side by side under temporary names, and publish.c renames them in order.
 *
 * Any file may signal to a reader that others are complete, so files appear in the order of their
 * last change, which is the order of their ctimes. Two rules make up for what ctimes do not show:
 *
 * - An empty file can only be such a marker. It waits for every file that was begun before it, even
 *   if that has changed again since.
 * - Files of one clock tick go in the order in which the library saw them closed. Those that it did
 *   not see go first: the deeper ones, and then the older inodes.
 *
 * Renames one at a time would be slow for a job that fills many directories at once, such as the
 * wells of a plate. So the order is cut into groups, within which only the files of one directory
 * keep their order. The directories of a group lie at one depth and hold files with the same name
 * patterns. That is not so of data/ and done/, where a file in one may be a marker for the other.
 *
 * A directory that the destination lacks is filled under a temporary name and renamed with all that
 * it holds, unless something outside it has to appear in between. */
#pragma once

#include "writeback/upload.h"

/* A position in the order, from 1, and the group that it belongs to. */
struct slot {
    uint32_t position, group;
};

/* An entry's part in a batch. A directory's item comes before those of its contents. During
 * pool_run an item is written by one thread, except for `has_partial_file`. */
struct item {
    struct spool_entry *entry;
    struct item *root; /* the item under whose temporary name this lies; maybe itself */
    struct item *next; /* the next with the same root */
    int fd;            /* of a directory that the batch has made, or -1 */
    uint32_t number;   /* in a root's temporary name */
    uint32_t rank;     /* among its directory's items */

    /* How many slots it has, with its contents. A large file that is sent ahead of its turn has
     * none. */
    uint32_t slots;
    struct slot first, last;

    enum { ITEM_WAITING, ITEM_WRITTEN, ITEM_ARRIVED } state;
    int error;        /* or SEND_OUTDATED */
    bool has_no_temp; /* the destination has the same bytes, or cannot rename */
    bool is_renamed;  /* by itself, and not with its directory */
    bool is_large, fault_is_local, was_there;
    _Atomic bool has_partial_file; /* a root with a file that could not be removed */
    uint64_t digest, signature;
    struct arrival arrival;
    usec_t took;
};

/* The caller sets the first four fields and zeroes the rest. Only the main thread writes them. */
struct batch {
    struct upload *upload;
    bool is_final;         /* the job has ended, so nothing needs time to settle */
    bool takes_last;       /* the files of --output-last may go */
    bool takes_open_files; /* files go even while they are open for writing */

    struct item *items; /* during batch_run */
    size_t count;
    bool is_held_up;   /* something is due and cannot go, such as a file that has failed */
    bool has_conflict; /* a rename has found one */
    size_t arrivals;
    int error; /* the first, which has been recorded */
};

/* Chooses what is due, and uploads it. Returns whether it did, so that another call may find more;
 * failures are left in `batch->error`. A large file may be left under way for the next batch. */
bool batch_run(struct batch *batch);

/* Gives up the large files that are under way. */
void batch_abandon(struct upload *upload);

/* The rest is shared by the three files only. */

/* Whether a file may take several batches, and so needs a temporary name of its own. */
bool is_large_file(const struct upload *upload, const struct spool_entry *entry);

/* Writes and publishes the items, and sets each one's state or error. What has arrived is synced,
 * and no temporary name is left but those of large files that are under way. */
void transfer(struct batch *batch);

/* Gives the path that an item has until its root is renamed. */
int item_temp(const struct upload *upload, const struct item *item, char out[static PATH_MAX]);

/* Makes a directory under its final name, or finds it there. */
int transfer_dir(const struct upload *upload, struct item *item);

/* Sends a file under its final name. It may also return SEND_OUTDATED. */
int transfer_in_place(struct upload *upload, struct item *item, bool may_replace);

/* Gives the written items their final names, in order, and stops at the first failure. The
 * temporary files of the rest are removed, except those of large files. `roots` is scratch space
 * for a pointer to each item. */
void publish_batch(struct batch *batch, struct item **roots);
