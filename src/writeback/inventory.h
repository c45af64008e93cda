/* What a job's local directory holds, and what the destination has of it.
 *
 * It is kept by scanning. inotify would need a watch for each directory, of which a user has few,
 * and a scan all the same whenever its queue overflows. */
#pragma once

#include "sys/attrs.h"
#include "writeback/tracking.h"

#include <limits.h>
#include <stddef.h>

/* A file, link or directory at one time. Its mode is 0 if there is none. */
struct version {
    uint64_t fingerprint; /* moves with any change; see version_of */
    uint32_t mode;
};

/* A file's attributes at the destination, just after it arrived. */
struct landing {
    uint64_t ino; /* 0 if they are not known */
    struct stamp mtime, ctime;
    double when;     /* by clock_now, no earlier than the ctime */
    double appeared; /* no later than when it got its name */
};

/* What kinds of pending files a directory holds; see sequence.c. A greater count means too many. */
enum { MOST_KINDS = 6 };
struct kinds {
    uint32_t count, hashes[MOST_KINDS];
};

struct parcel {
    const char *path; /* below the directory; "" for the directory itself */
    struct parcel *parent;
    struct version local, sent;
    uint64_t size;         /* of the local version */
    uint64_t digest;       /* of the bytes that were sent, if they are few or in RAM */
    uint64_t trace, tried; /* by which to know what we put there, and may have; see trace_of */
    struct landing landing;
    uint64_t ino;
    int64_t born, changed; /* in nanoseconds: its name's first birth time, and its ctime */
    uint64_t closed;       /* the time of its close_note, or 0; see sequence.c */
    double settled_at;     /* by clock_now: until then it may still be changing */
    double retry_at;       /* after a failure */
    double sent_at, rest;  /* it is not sent again that soon, unless something waits for it */
    uint32_t appeared_in, changed_in, seen; /* scans */
    uint32_t children;
    struct kinds kinds;
    uint32_t enlisted; /* children in the current batch */
    uint16_t depth;
    uint8_t failures;
    bool is_ours; /* this run put it there, and so may remove it */
    bool is_last, is_unsynced;
    enum verdict verdict;
    uint64_t compared; /* a hash of the two versions that `is_same` is about */
    bool is_same;
    bool is_exclusive; /* a directory there that nobody else is known to write to */
    bool is_unmixed;   /* a directory there that has been searched for old files in vain */
    struct file_upload *file_upload; /* of a large file, between batches */
    struct item *item;               /* in the current batch */
};

struct inventory {
    struct parcel **parcels; /* the root first, and each after its parent */
    size_t count, capacity;
    const struct string_list *last;
    void *by_path;
    uint32_t scans;
    double vanished_at; /* when a scan last missed something that it had seen */
    uint64_t specials;  /* FIFOs, sockets and devices, which are not shipped */
};

/* False if memory runs out. */
bool inventory_init(struct inventory *inventory, const struct string_list *last);
void inventory_free(struct inventory *inventory);

struct parcel *inventory_find(const struct inventory *inventory, const char *path);

/* The parcel of `path`, made with its parents if need be. NULL if memory runs out. */
struct parcel *inventory_get(struct inventory *inventory, const char *path);

/* Brings the local versions up to date with `dir`. What has changed is not due for a second.
 * Returns 0, or a negative errno with the path in `culprit`; nothing is then taken for gone. */
int inventory_scan(struct inventory *inventory, const char *dir, char culprit[static PATH_MAX]);

static inline int64_t nanoseconds_of(struct stamp stamp)
{
    return (int64_t)((uint64_t)stamp.sec * 1000000000 + stamp.nsec);
}

struct version version_of(const struct stat *st);

/* Size and mtime as the destination reports them, at whatever grain it keeps. Never 0. A file that
 * is being written under its final name has ANY_TRACE, which all files match. */
enum { DIR_TRACE = 2, ANY_TRACE = 4 };
uint64_t trace_of(const struct attrs *attrs);

/* Whether what the destination has under the parcel's name is what this run knows of. */
bool parcel_is_traced(const struct parcel *parcel, const struct attrs *there);

/* Whether the destination had it first, and the job has seen it. */
static inline bool parcel_was_copied_in(const struct parcel *parcel)
{
    return parcel->sent.mode && parcel->trace && !parcel->is_ours;
}

/* Whether a file has become a directory since it was sent, or the other way round. */
bool parcel_has_changed_kind(const struct parcel *parcel);

/* Whether the destination lacks the local version. */
bool parcel_is_pending(const struct parcel *parcel);

/* Notes that the destination has nothing of it. */
void parcel_forget(struct parcel *parcel);
