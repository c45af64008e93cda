/* The table of a spool's files, links and directories: for each path, what the local directory has
 * and what the destination has.
 *
 * The local side is kept by scanning. inotify would need a watch for each directory, of which a
 * user has few, and still a scan whenever its queue overflows.
 *
 * The destination's side is also appended to the journal, for whoever has to finish the work. A
 * record is "KIND MODE FINGERPRINT DIGEST SIGNATURE LENGTH PATH" between two NULs, with the numbers
 * in hexadecimal. Nothing waits for it to reach the disk. If one is lost or cut off, a file is
 * uploaded twice, or one that the job had removed stays at the destination.
 *
 * There is no lock. Only the uploader's main thread adds and removes entries, and never while
 * pool_run is under way. During pool_run each entry is written by at most one thread. */
#pragma once

#include "sys/attrs.h"
#include "writeback/spool.h"
#include "writeback/status.h"

#include <dirent.h>
#include <stdio.h>

/* A local file, link or directory at one time. Its mode is 0 if there is none. */
struct version {
    uint64_t fingerprint; /* changes whenever the file does; see version_of */
    uint32_t mode;
};

/* A file's attributes at the destination just after it arrived, which adopt.c needs. */
struct arrival {
    uint64_t ino; /* 0 if they are not known */
    struct file_time mtime, ctime;
    usec_t when;     /* by time_now, no earlier than the ctime */
    usec_t appeared; /* no later than when it got its final name */
};

/* The name patterns of a directory's pending files; see batch.c. A greater count means too many. */
enum { MAX_PATTERNS = 6 };
struct patterns {
    uint32_t count, hashes[MAX_PATTERNS];
};

struct spool_entry {
    const char *path; /* relative to the local directory; "" for that directory itself */
    struct spool_entry *parent;
    uint32_t children;
    uint16_t depth;
    bool is_last; /* it matches --output-last */

    /* What the scans have seen. */
    struct version local;
    uint64_t size, ino;
    int64_t born, changed; /* in nanoseconds: its name's first birth time, and its ctime */
    uint64_t closed;       /* the time of its close_note, or 0 */
    usec_t settled_at;     /* until then it may still be changing */
    uint32_t appeared_in, changed_in, seen; /* numbers of scans */

    /* What the destination has. The journal holds the first five. */
    struct version sent; /* the local version that it came from, or was copied in to */
    uint64_t digest;     /* of its bytes, if they are few or the spool is in RAM; or 0 */
    uint64_t signature;  /* see signature_of */
    uint64_t attempted;  /* the signature of what an unfinished attempt may have put there */
    bool is_ours;        /* this run put it there, and so may remove it */
    struct arrival arrival;

    /* What conflicts.c has found. */
    enum occupant occupant;
    uint64_t compared; /* a hash of the two versions that `is_same` is about */
    bool is_same;
    bool is_exclusive; /* a directory that nobody else is known to write to */
    bool has_no_stale; /* a directory that has been searched for stale files */

    /* When and how it is sent. */
    uint8_t failures;
    usec_t retry_at;          /* after a failure */
    usec_t sent_at, cooldown; /* it is not sent again that soon, unless something waits for it */
    struct sender *sender;    /* that of a large file lasts from batch to batch */
    struct item *item;        /* in the current batch */
    uint32_t items_added;     /* a directory's children in the current batch */
    struct patterns patterns;
    bool is_unsynced; /* a directory with new names that may not be durable yet */
};

struct entries {
    struct spool_entry **list; /* the root first, and each entry after its parent */
    size_t count, capacity;
    const struct string_list *last;
    void *by_path; /* a tree of tsearch */
    uint32_t scans;
    usec_t vanished_at; /* when a scan last missed something that the destination has */
    uint64_t specials;  /* FIFOs, sockets and devices, which are not uploaded */
};

/* Fills the table from the spool's journal. Call entries_free even if it fails. */
int entries_load(struct entries *entries, const struct spool *spool);
void entries_free(struct entries *entries);

/* The entry of `path`, or NULL. */
struct spool_entry *entries_find(const struct entries *entries, const char *path);

/* Brings the local side up to date with `dir`. After a failure, nothing is taken for removed. */
int entries_scan(struct entries *entries, const char *dir, char failed_path[static PATH_MAX]);

/* Hashes a local file's mode, inode, size and times. The result is stored, so it cannot change. */
struct version version_of(const struct stat *st);

/* Hashes the type, size and mtime of a file at the destination, at whatever grain that keeps. The
 * result is never 0, and is stored too. A file that is being written under its final name is noted
 * with ANY_SIGNATURE, which all files match. */
enum { DIR_SIGNATURE = 2, ANY_SIGNATURE = 4 };
uint64_t signature_of(const struct attrs *attrs);

/* Whether what the destination has under the entry's name is what this run put or saw there. */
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

/* Notes in the table that the destination has nothing of it. */
void entry_forget(struct spool_entry *entry);

/* Returns a descriptor for the two functions below. A record is one write with O_APPEND, so any
 * thread may call them. */
int journal_open(const struct spool *spool);

/* Notes, in the entry too, that something with this signature is about to get the entry's name. A
 * signature of 0 takes that back. */
void journal_attempt(int journal, struct spool_entry *entry, uint64_t signature);

/* Records the entry's `sent` version, which may be none. */
void journal_sent(int journal, const struct spool_entry *entry);

/* Opens a file to read it. It neither follows a link nor waits for a FIFO in the file's place. */
int file_open(int dir, const char *path);

/* As fdopen, but it takes over `fd` even if it fails. `fd` may be an error. */
FILE *stream_of(int fd, const char *mode);

/* Returns 1 if some process has the file open or mapped for writing, 0 if none has, or a negative
 * errno if that cannot be found out. */
int file_has_writer(int dir, const char *path);

/* A file up to this size always has its digest kept. */
enum { MAX_DIGESTED = 64 << 10 };

/* A hash of a file's bytes, or 0 if they cannot be read. On tmpfs a store through a map may move no
 * timestamp, so only this tells that such a file has changed. */
uint64_t file_digest(int dir, const char *path);

/* Gives the next name in `dir` other than "." and "..". Returns 1, 0 at the end, or a negative
 * errno. */
int dir_next(DIR *dir, const struct dirent **out);
