/* The fd table: what this process knows about its descriptors on remote files, and the two locks
 * under which a descriptor on a copy is replaced by one on the original.
 *
 * Programs can close and reopen descriptors without passing a wrapper, so a slot may be out of
 * date. Code that would then go wrong first checks the descriptor's inode. */
#pragma once

#include "client/held.h"
#include "client/session.h"
#include "shm/reasons.h"
#include "sys/cleanup.h"

#include <pthread.h>
#include <stdio.h>

enum { FD_TABLE_SIZE = 1 << 15 }; /* higher descriptors are left alone */

/* A new program looks at the descriptors below this, on which shells and launchers pass files. */
enum { INHERITED_END = 16 };

enum slot_kind { SLOT_EMPTY, SLOT_ORIGINAL, SLOT_COPY };

/* Whether the file is written through a descriptor. */
enum writing {
    WRITING_NEVER,    /* it is open only for reading */
    WRITING_NOT_YET,  /* it is open for writing, but its first write is sure to pass a wrapper */
    WRITING_UNPROVEN, /* likewise, but that is not sure; see writer_add_unproven */
    WRITING_MAYBE,    /* it may have been written through, so its reads are not served */
};

/* Whether the client holds all pages of an original; see resident.h. */
enum residence { RESIDENCE_NONE, RESIDENCE_UNKNOWN, RESIDENCE_SEEN };

/* The entry of one descriptor. Any thread that uses the descriptor writes any field, and a vfork
 * child must leave `kind` alone. Accesses are sequentially consistent, except for additions to
 * `bytes_read` and the release stores that fill a slot. `kind` is stored after those, and goes from
 * SLOT_COPY to SLOT_ORIGINAL only under fd_table_lock. */
struct slot {
    _Atomic enum slot_kind kind;
    _Atomic enum writing writing;
    _Atomic enum reason refusal; /* why it is on the original, as of its open or its revert */
    _Atomic enum residence residence;
    _Atomic handle_t name;         /* 0 if the file was small and changing at its open */
    _Atomic handle_t file;         /* its record, or 0 if none is known yet */
    _Atomic uint32_t group;        /* the same for all duplicates of one descriptor */
    _Atomic uint32_t first_move;   /* the number of the first rename since its open (shm/moves.h) */
    _Atomic uint64_t dev, ino;     /* of the original */
    _Atomic uint64_t reopen_stamp; /* 0 unless it may go to the fd store; see reopen.h */
    _Atomic int twin;              /* its one duplicate, if that matters to the fd store, or 0 */
    const void *_Atomic opened_by; /* the address of the path that the program gave */
    FILE *_Atomic stream;
    _Atomic pthread_t stream_thread; /* the thread that opened the stream */
    /* Where the last read ended, and how many bytes have been read in a row and in all. */
    _Atomic uint64_t next_offset, streak, bytes_read;
    /* The bytes that may be read straight from the original, and why; see read_in_passing. */
    _Atomic uint32_t passing;
    _Atomic enum reason passing_reason;
    /* The size of the file while it may become a draft, and otherwise 0; see drafting.h. */
    _Atomic uint32_t draft_size, draft_version;
    /* A wait for the helper, or a revert, has failed, and is not tried again before this time. */
    _Atomic usec_t retry_after;
    _Atomic usec_t client_agreed; /* when the client's attributes last agreed with the record */
    _Atomic uint64_t maps_start, maps_end; /* the addresses that bound its maps of the copy */
    atomic_bool lacks_spare_fd;   /* it must be reverted, but there is no descriptor to spare */
    atomic_bool was_left_unbound; /* the helper did not answer about its name in time */
    atomic_bool was_copy;         /* it is or was on a copy, and so is in held_by_descriptor */
    atomic_bool draft_must_wait;  /* no read has shown yet that the pages are new */
    atomic_bool is_changing; /* the file was not at rest at its open, and has had no record since */
    atomic_bool is_of_sqlite;  /* it has been read as SQLite reads a database that it has opened */
    atomic_bool is_from_store; /* it came from the fd store */
    atomic_bool is_outdated;   /* its original was written, and it cannot be reverted */
};

extern struct slot fd_table[FD_TABLE_SIZE];

/* One more than the highest descriptor that has had a slot. Any thread raises it before it fills a
 * slot. It is set to 0 when the process leaves its run. */
extern _Atomic int fd_table_end;

/* Some descriptor on a remote file has no slot. Any thread sets it, and none clears it. */
extern atomic_bool fd_table_overflowed;

/* The descriptor's slot, or NULL if it has none. */
static inline struct slot *slot_of(int fd)
{
    return fd >= 0 && fd < fd_table_end && fd_table[fd].kind != SLOT_EMPTY ? &fd_table[fd] : NULL;
}

/* Whether the descriptor is open for writing, and nothing has been written through it. */
static inline bool slot_is_unwritten(const struct slot *slot)
{
    return slot->writing == WRITING_NOT_YET || slot->writing == WRITING_UNPROVEN;
}

/* The inode of the original. */
static inline struct inode_id slot_inode(const struct slot *slot)
{
    return (struct inode_id){slot->dev, slot->ino};
}

/* Copies the slot's record to `out` and returns that, or NULL if the shared index has forgotten
 * it. */
static inline struct file *slot_file(const struct slot *slot, struct file *out)
{
    bool is_there = file_load(session.shm, slot->file, out);
    return is_there && same_inode(out->attrs.id, slot_inode(slot)) ? out : NULL;
}

/* For each descriptor that is or was on a copy, a private copy of its record and of its original's
 * path. With those it can revert even after the shared index has forgotten the record. */
extern struct held_files held_by_descriptor;

/* Stores the record in held_by_descriptor, which must be done before `fd` gets a slot on the copy.
 * Returns false if there is no room or the record is forgotten, and `fd` must then get no such
 * slot. */
static inline bool fd_table_hold(int fd, const struct file *file)
{
    return held_store(&held_by_descriptor, (uint32_t)fd, file);
}

/* These read back the record and the path that fd_table_hold stored. Each returns `out`. */
static inline struct file *slot_held_file(const struct slot *slot, struct file *out)
{
    return held_file(&held_by_descriptor, (uint32_t)(slot - fd_table), out);
}

static inline char *slot_held_path(const struct slot *slot, char out[static SHORT_PATH_MAX])
{
    return held_path(&held_by_descriptor, (uint32_t)(slot - fd_table), out);
}

/* The number of unread bytes in a stream's buffer. It is read without the stream's lock, so it is
 * only a hint. */
__attribute__((no_sanitize_thread)) static inline size_t stream_buffered(const FILE *stream)
{
    return (size_t)(stream->_IO_read_end - stream->_IO_read_ptr);
}

/* What a new slot starts with. */
struct description {
    enum slot_kind kind;
    enum writing writing;
    handle_t name, file;
    struct inode_id id;
    enum reason refusal;
    bool is_changing;
};

/* Fills the slot of a descriptor that has just been opened. NULL if `fd` is too high. */
struct slot *fd_table_add(int fd, const struct description *description);

/* The same for `to`, which is a duplicate of the descriptor of `from`. NULL if there is no room. */
struct slot *fd_table_duplicate(const struct slot *from, int to);

/* Empties a slot, unless this is a vfork child. */
void fd_table_remove(struct slot *slot);

/* Notes that a copy has been mapped through this descriptor, and so through its duplicates. */
void fd_table_note_map(const struct slot *through, const void *address, size_t length);

/* Whether `fd` is still on the original that its slot names. If not, the slot is emptied. */
bool slot_holds_original(struct slot *slot, int fd);

/* Tells the helper that a stream reads the original through `fd`, unseen by the wrappers. */
void announce_stream(int fd);

/* The table's lock has a shared and an exclusive side, and these two take and release the shared
 * one. They go around the short calls that use a descriptor's offset or duplicate it, so that it is
 * not reverted meanwhile. */
void fd_table_enter(void);
void fd_table_leave(void);

/* Calls lseek between those two. Returns the offset or a negative errno. */
long fd_table_seek(int fd, long offset, int whence);

/* The exclusive side, under which a descriptor is reverted. It is held with all signals blocked. It
 * waits at most a second for the threads on the shared side, since one that was cancelled or
 * interrupted there may never leave. Returns the old signal mask, for fd_table_unlock. */
uint64_t fd_table_lock(void);
void fd_table_unlock(uint64_t signals);

/* The origin lock. Closing any descriptor on a file drops all of the process's POSIX locks on it.
 * So the library holds this lock while it has an original open for itself, and a thread that is
 * about to take a POSIX lock waits for it first. origin_lock returns false if the thread holds it
 * already, as in a signal handler, and origin_unlock then leaves it held. Pass the result to
 * origin_unlock, or keep it in a variable marked AUTO_RELEASE, which does so on scope exit. */
bool origin_lock(void);
void origin_unlock(const bool *taken);
#define AUTO_RELEASE AUTO(origin_unlock) __attribute__((unused))

/* Whether no other thread can be running in this process's memory. */
bool fd_table_is_unshared(void);

/* In the child of a fork: frees the locks that the parent's other threads held. */
void fd_table_forked(void);
