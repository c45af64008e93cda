/* Sends one file or link to the destination, piece by piece. It goes to a temporary name, or to its
 * final name if the share cannot rename. A sender is used by one thread at a time. */
#pragma once

#include "writeback/upload.h"

/* The results of a step, besides errors. */
enum {
    SEND_DONE,
    SEND_MORE,
    SEND_OUTDATED, /* the job has changed or removed the file */
};

struct sender {
    struct spool_entry *entry;
    struct version version; /* that is being sent */
    char *target;           /* the name that is written, relative to the destination */
    uint32_t number;        /* in the temporary name */
    int dir;                /* the target's directory if the caller has it open, or -1 */
    int from, to;
    bool may_replace; /* the target is the final name, and a file there may be removed */
    bool is_copy;     /* `from` is a private copy of the job's file */
    bool is_searched; /* all of the file has been searched for the local directory's path */
    bool is_done;
    bool is_made;        /* the target may exist */
    bool fault_is_local; /* a failure was about the local file, not the share */
    uint64_t offset, unsynced, digest;
    usec_t took;
    struct stat source;  /* of the job's file, but with the size of what is sent */
    struct attrs result; /* of the target, once it is done */
};

/* Allocates a sender, and opens nothing yet. */
struct sender *sender_new(struct spool_entry *entry, const char *target, uint32_t number);

/* Sends one piece. After the last it syncs the file, sets its mode and times, and closes it. */
int sender_step(struct upload *upload, struct sender *sender);

/* Frees it, and with `discard` removes the target. Fails if that may still be there. */
int sender_end(struct upload *upload, struct sender *sender, bool discard);

/* The arrival of a file that has just been written, and has these attributes. */
struct arrival arrival_of(const struct attrs *attrs);
