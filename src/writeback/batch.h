/* Ships some parcels together: the next ones in the order of sequence.h.
 *
 * They are written side by side under temporary names, and then revealed in that order. A directory
 * that the destination lacks is filled under a temporary name, and renamed with all that it holds,
 * unless something outside it has to appear in between. */
#pragma once

#include "writeback/upload.h"

/* A place in the order, and its wave. */
struct place {
    uint32_t position, wave;
};

/* A parcel's part in a batch. A directory's item comes before those of what it holds. */
struct item {
    struct parcel *parcel;
    struct item *root; /* that has the temporary name under which this lies; maybe itself */
    struct item *next; /* with the same root */
    int fd;            /* of a directory that the batch has made, or -1 */
    uint32_t number;   /* in a root's name */
    uint32_t rank;     /* among its directory's items */

    /* How many places in the order it has, with what it holds. A large file that is uploaded ahead
     * of its turn has none. */
    uint32_t places;
    struct place first, last;

    enum { ITEM_WAITING, ITEM_DRAFTED, ITEM_ARRIVED } state;
    int error;
    bool has_no_draft; /* the destination has the same bytes, or cannot rename */
    bool is_renamed;   /* by itself, and not with its directory */
    bool is_large, fault_is_local, was_there;
    _Atomic bool is_spoiled; /* a root that holds part of a file */
    uint64_t digest, trace;
    struct landing landing;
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
