/* Ships some parcels together.
 *
 * A file is written under a temporary name and renamed. A folder that the destination lacks is
 * filled under one, and renamed with all that it holds. */
#pragma once

#include "ship/shipment.h"

/* A parcel's part in a batch. */
struct item {
    struct parcel *parcel;
    struct item *root; /* that has the temporary name under which this lies; maybe itself */
    struct item *first_child, *next_sibling;
    int fd;          /* of a folder that the batch has made, or -1 */
    uint32_t number; /* in a root's name */
    uint32_t rank;   /* among its folder's items */
    uint32_t files;  /* of the batch, below a folder */
    enum { ITEM_WAITING, ITEM_DRAFTED, ITEM_ARRIVED } state;
    int error;
    bool fault_is_local, was_there;
    _Atomic bool is_spoiled; /* a root that holds part of a file */
    uint64_t digest;
    struct landing landing;
    double took;
};

/* Set the first fields, and leave the rest zero. */
struct batch {
    struct shipment *shipment;
    bool is_final;         /* the job has ended, so nothing needs time to settle */
    bool takes_last;       /* what --output-last holds back may go */
    bool takes_open_files; /* as they stand */

    struct item *items;
    size_t count;
    size_t waiting; /* parcels that were passed over because they have failed */
    size_t arrivals;
    int error; /* the first, which has been reported */
};

/* Chooses what is due, and ships it. Returns whether there was any. A large file may be left under
 * way, for the next batch to go on with. */
bool batch_run(struct batch *batch);

/* Gives up the uploads that are under way. */
void batch_abandon(struct shipment *shipment);
