#pragma once

#include "sys/attrs.h"
#include "writeback/spool.h"
#include "writeback/status.h"
#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* What a job's local directory holds, and what the destination has of it.
 *
 * It is kept by scanning. inotify would need a watch for each directory, of which a user has few,
 * and a scan all the same whenever its queue overflows. */

/* A file, link or directory at one time. Its mode is 0 if there is none. */
struct version {
    uint64_t fingerprint; /* moves with any change; see version_of */
    uint32_t mode;
};

/* A file's attributes at the destination, just after it arrived. */
struct arrival {
    uint64_t ino; /* 0 if they are not known */
    struct stamp mtime, ctime;
    double when;     /* by clock_now, no earlier than the ctime */
    double appeared; /* no later than when it got its name */
};

/* What kinds of pending files a directory holds; see sequence.c. A greater count means too many. */
enum { MAX_PATTERNS = 6 };
struct patterns {
    uint32_t count, hashes[MAX_PATTERNS];
};

struct spool_entry {
    const char *path; /* below the directory; "" for the directory itself */
    struct spool_entry *parent;
    struct version local, sent;
    uint64_t size;   /* of the local version */
    uint64_t digest; /* of the bytes that were sent, if they are few or in RAM */
    uint64_t signature,
        attempted; /* by which to know what we put there, and may have; see signature_of */
    struct arrival arrival;
    uint64_t ino;
    int64_t born, changed; /* in nanoseconds: its name's first birth time, and its ctime */
    uint64_t closed;       /* the time of its close_note, or 0; see sequence.c */
    double settled_at;     /* by clock_now: until then it may still be changing */
    double retry_at;       /* after a failure */
    double sent_at, rest;  /* it is not sent again that soon, unless something waits for it */
    uint32_t appeared_in, changed_in, seen; /* scans */
    uint32_t children;
    struct patterns patterns;
    uint32_t items_added; /* children in the current batch */
    uint16_t depth;
    uint8_t failures;
    bool is_ours; /* this run put it there, and so may remove it */
    bool is_last, is_unsynced;
    enum verdict verdict;
    uint64_t compared; /* a hash of the two versions that `is_same` is about */
    bool is_same;
    bool is_exclusive;     /* a directory there that nobody else is known to write to */
    bool has_no_stale;     /* a directory there that has been searched for old files in vain */
    struct sender *sender; /* of a large file, between batches */
    struct item *item;     /* in the current batch */
};

struct entries {
    struct spool_entry **list; /* the root first, and each after its parent */
    size_t count, capacity;
    const struct string_list *last;
    void *by_path;
    uint32_t scans;
    double vanished_at; /* when a scan last missed something that it had seen */
    uint64_t specials;  /* FIFOs, sockets and devices, which are not uploaded */
};

/* False if memory runs out. */
bool entries_init(struct entries *entries, const struct string_list *last);
void entries_free(struct entries *entries);

struct spool_entry *entries_find(const struct entries *entries, const char *path);

/* The entry of `path`, made with its parents if need be. NULL if memory runs out. */
struct spool_entry *entries_get(struct entries *entries, const char *path);

/* Brings the local versions up to date with `dir`. What has changed is not due for a second.
 * Returns 0, or a negative errno with the path in `culprit`; nothing is then taken for gone. */
int entries_scan(struct entries *entries, const char *dir, char failed_path[static PATH_MAX]);

static inline int64_t nanoseconds_of(struct stamp stamp)
{
    return (int64_t)((uint64_t)stamp.sec * 1000000000 + stamp.nsec);
}

struct version version_of(const struct stat *st);

/* Size and mtime as the destination reports them, at whatever grain it keeps. Never 0. A file that
 * is being written under its final name has ANY_SIGNATURE, which all files match. */
enum { DIR_SIGNATURE = 2, ANY_SIGNATURE = 4 };
uint64_t signature_of(const struct attrs *attrs);

/* Whether what the destination has under the entry's name is what this run knows of. */
bool entry_matches(const struct spool_entry *entry, const struct attrs *there);

/* Whether the destination had it first, and the job has seen it. */
static inline bool entry_was_copied_in(const struct spool_entry *entry)
{
    return entry->sent.mode && entry->signature && !entry->is_ours;
}

/* Whether a file has become a directory since it was sent, or the other way round. */
bool entry_has_changed_type(const struct spool_entry *entry);

/* Whether the destination lacks the local version. */
bool entry_is_pending(const struct spool_entry *entry);

/* Notes that the destination has nothing of it. */
void entry_forget(struct spool_entry *entry);

/* A spool's account of what the destination has, for whoever has to finish the work.
 *
 * An entry is "KIND MODE FINGERPRINT DIGEST TRACE LENGTH PATH" between two NULs, with the numbers
 * in hexadecimal. Nothing waits for it to reach the disk: one that is lost or cut off costs a
 * second upload, or leaves at the destination something that the job had removed. */

/* Returns a descriptor to append with, or a negative errno. */
int journal_open(const struct spool *spool);

/* Notes that something with the signature `entry->tried` is about to get the entry's name. */
void journal_attempt(int journal, const struct spool_entry *entry);

/* Notes the entry's `sent` version, which may be none. */
void journal_sent(int journal, const struct spool_entry *entry);

/* Returns 0 or a negative errno. */
int journal_load(const struct spool *spool, struct entries *entries);

/* What a file's attributes do not tell: its writers, its bytes, and where a link leads. */

/* Whether some process has the file open for writing, or mapped so. -1 if that cannot be told. */
int file_has_writer(int dir, const char *path);

/* A file up to this size always has its digest kept. */
enum { MAX_DIGESTED = 64 << 10 };

/* A hash of a file's bytes; 0 if they cannot be read. In RAM a store through a map may move no
 * timestamp, so only this tells that such a file has changed. */
uint64_t file_digest(int dir, const char *path);

/* Reads a link's target, with `to` in the place of `from` if it leads into that directory. Returns
 * 0 or a negative errno. */
int link_moved(int dir, const char *path, const char *from, const char *to,
               char out[static PATH_MAX]);
