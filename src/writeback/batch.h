#pragma once

#include "writeback/upload.h"

/* Ships some entries together: the next ones in the order of sequence.h.
 *
 * They are written side by side under temporary names, and then revealed in that order. A directory
 * that the destination lacks is filled under a temporary name, and renamed with all that it holds,
 * unless something outside it has to appear in between. */

/* A place in the order, and its group. */
struct slot {
    uint32_t position, group;
};

/* A entry's part in a batch. A directory's item comes before those of what it holds. */
struct item {
    struct spool_entry *entry;
    struct item *root; /* that has the temporary name under which this lies; maybe itself */
    struct item *next; /* with the same root */
    int fd;            /* of a directory that the batch has made, or -1 */
    uint32_t number;   /* in a root's name */
    uint32_t rank;     /* among its directory's items */

    /* How many places in the order it has, with what it holds. A large file that is uploaded ahead
     * of its turn has none. */
    uint32_t slots;
    struct slot first, last;

    enum { ITEM_WAITING, ITEM_WRITTEN, ITEM_ARRIVED } state;
    int error;
    bool has_no_temp; /* the destination has the same bytes, or cannot rename */
    bool is_renamed;  /* by itself, and not with its directory */
    bool is_large, fault_is_local, was_there;
    _Atomic bool has_partial_file; /* a root that holds part of a file */
    uint64_t digest, signature;
    struct arrival arrival;
    double took;
};

/* Set the first fields, and leave the rest zero. */
struct batch {
    struct upload *upload;
    bool is_final;         /* the job has ended, so nothing needs time to settle */
    bool takes_last;       /* what --output-last holds back may go */
    bool takes_open_files; /* as they stand */

    struct item *items;
    size_t count;
    bool is_held_up;   /* something is due and cannot go, such as a file that has failed */
    bool has_conflict; /* which only a rename found */
    size_t arrivals;
    int error; /* the first, which has been reported */
};

/* Chooses what is due, and ships it. Returns whether there was any. A large file may be left under
 * way, for the next batch to go on with. */
bool batch_run(struct batch *batch);

/* Gives up the uploads that are under way. */
void batch_abandon(struct upload *upload);

/* The order in which files may appear at the destination.
 *
 * Any file may be the sign to a reader that others are there, so files appear in the order of their
 * last change, which is the order of their ctimes. Two rules make up for what ctimes do not tell:
 *
 * - An empty file can be nothing but a sign. It waits for every file that was begun before it,
 *   even if that has been changed again since.
 * - Files of one tick of the clock go in the order in which the library saw them closed. Those that
 *   it did not see go first: the deeper ones, and then the older inodes. */

/* Gives the pending files, links and empty directories in that order, in an array that the caller
 * frees. False if memory runs out. */
bool sort_pending(const struct batch *batch, struct spool_entry ***list, size_t *count);

/* Files that follow one another in that order, and of which only those in one directory need keep
 * it.
 *
 * Renames one at a time would be slow for a job that fills many directories at once, such as the
 * wells of a plate. Directories like those lie at one depth and hold the same kinds of files, which
 * data/ and done/ do not, and a file in one is no sign for the others. Set the first field, and
 * leave the rest zero. */
struct group {
    bool is_unordered; /* even within a directory, so it may hold only one kind of file */
    uint32_t kind;     /* of its latest file */
    uint32_t number;
    const struct spool_entry *widest; /* its directory with the most kinds */
};

/* Takes the next entry of the sequence into the group, or else starts a new one with it. */
void group_add(struct group *group, const struct spool_entry *entry);

/* The requests of one batch, many at a time. */

/* Whether its upload may take several batches, and so goes under a temporary name of its own. */
bool is_large_file(const struct upload *upload, const struct spool_entry *entry);

/* Sets each item's state or error. What has arrived is synced, and no temporary name is left but
 * those of uploads that are under way. */
void transfer(struct batch *batch);

/* The rest is for reveal.c. Each returns 0 or a negative errno. */

/* Where an item lies until its root is renamed. */
int item_temp(const struct upload *upload, const struct item *item, char out[static PATH_MAX]);

/* Makes a directory under its final name, or finds it there. */
int transfer_dir(const struct upload *upload, struct item *item);

/* Uploads a file under its final name. It may also return SEND_OUTDATED. */
int transfer_in_place(struct upload *upload, struct item *item, bool may_replace);

/* Gives a batch's temps their names, in order. Nothing appears after something that has failed. */

/* `roots` has room for all items. Drafts that may not appear yet are removed, but for those of
 * large files, which stay with their uploads. */
void publish_batch(struct batch *batch, struct item **roots);
