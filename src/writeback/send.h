#pragma once

#include "writeback/upload.h"

/* One file or link, written under a name at the destination that nobody reads yet; or, where there
 * is no rename, under its final name. */

/* How a step went, if not with a negative errno. */
enum {
    SEND_DONE,
    SEND_MORE,
    SEND_OUTDATED, /* the job has changed or removed it */
};

struct sender {
    struct spool_entry *entry;
    struct version version;
    char *temp;      /* below the destination */
    uint32_t number; /* the caller's */
    int dir;         /* that is to hold the temp, if the caller has it open; or -1 */
    int from, to;
    bool may_replace; /* a file that has the final name */
    bool is_copy;     /* `from` is a private copy of the job's file */
    bool is_searched; /* for the name of the local directory, to its end */
    bool is_done;
    bool is_made;        /* the temp may exist */
    bool fault_is_local; /* after a failure */
    uint64_t offset, unsynced, digest;
    double took;
    struct stat source;  /* the job's file, with the size of what is sent */
    struct attrs result; /* of the temp, once it is done */
};

/* NULL if memory runs out. */
struct sender *sender_new(struct spool_entry *entry, const char *temp, uint32_t number);

/* Sends one piece. The last is followed by the times, a sync and the close. */
int sender_step(struct upload *upload, struct sender *sender);

/* The attributes of a file that has just been written, as the cache needs them. */
struct arrival arrival_of(const struct attrs *attrs);

/* Frees it, and with `discard` removes the temp. False if that is left. */
bool sender_end(struct upload *upload, struct sender *sender, bool discard);
