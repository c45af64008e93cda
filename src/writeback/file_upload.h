/* One file or link, written under a name at the destination that nobody reads yet; or, where there
 * is no rename, under its final name. */
#pragma once

#include "writeback/upload.h"

/* How a step went, if not with a negative errno. */
enum {
    FILE_UPLOAD_DONE,
    FILE_UPLOAD_GOES_ON,
    FILE_UPLOAD_OUTDATED, /* the job has changed or removed it */
};

struct file_upload {
    struct parcel *parcel;
    struct version version;
    char *draft;     /* below the destination */
    uint32_t number; /* the caller's */
    int dir;         /* that is to hold the draft, if the caller has it open; or -1 */
    int from, to;
    bool may_replace; /* a file that has the final name */
    bool is_copy;     /* `from` is a private copy of the job's file */
    bool is_searched; /* for the name of the local directory, to its end */
    bool is_done;
    bool is_made;        /* the draft may exist */
    bool fault_is_local; /* after a failure */
    uint64_t offset, unsynced, digest;
    double took;
    struct stat source;  /* the job's file, with the size of what is sent */
    struct attrs result; /* of the draft, once it is done */
};

/* NULL if memory runs out. */
struct file_upload *file_upload_new(struct parcel *parcel, const char *draft, uint32_t number);

/* Sends one piece. The last is followed by the times, a sync and the close. */
int file_upload_step(struct upload *upload, struct file_upload *file_upload);

/* The attributes of a file that has just been written, as the cache needs them. */
struct landing landing_of(const struct attrs *attrs);

/* Frees it, and with `discard` removes the draft. False if that is left. */
bool file_upload_end(struct upload *upload, struct file_upload *file_upload, bool discard);
