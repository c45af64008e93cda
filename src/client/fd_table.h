/* What this process knows about its descriptors on remote files.
 *
 * Programs can close and reopen descriptors unseen, so a slot is only a claim. Whatever would go
 * wrong if it were out of date first checks the descriptor's inode. */
#pragma once

#include "client/session.h"
#include "shm/files.h"

#include <pthread.h>
#include <stdio.h>

enum { FD_TABLE_SIZE = 1 << 15 }; /* higher descriptors are left alone */

enum slot_kind { SLOT_EMPTY, SLOT_ORIGINAL, SLOT_COPY };

enum writing {
    WRITING_NEVER,
    WRITING_NOT_YET, /* a database that is open for writing, and has only been read */
    WRITING_MAYBE,
};

struct slot {
    _Atomic enum slot_kind kind;
    _Atomic enum writing writing;
    _Atomic uint32_t name; /* 0 if the file was changing when it was opened */
    _Atomic uint32_t file;
    _Atomic uint32_t group; /* the same for duplicates of one descriptor */
    _Atomic uint32_t first_move;
    _Atomic uint64_t dev, ino; /* of the original */
    FILE *_Atomic stream;
    _Atomic pthread_t stream_thread;
    _Atomic uint64_t stream_start;
    _Atomic uint64_t next_offset, streak, bytes_read;
    _Atomic uint64_t impatient_until;      /* a wait for the helper, or a way back, failed lately */
    _Atomic uint64_t client_agreed;        /* when the client last agreed with the file's record */
    _Atomic uint64_t maps_start, maps_end; /* all maps of the copy through it lie in between */
    atomic_bool lacks_room;       /* it must go back, but there is no descriptor to spare */
    atomic_bool was_left_unbound; /* the helper did not answer about its name in time */
};

extern struct slot fd_table[FD_TABLE_SIZE];

/* One more than the highest descriptor that has had a slot. */
extern _Atomic int fd_table_end;

/* Some descriptor on a remote file has no slot. */
extern atomic_bool fd_table_overflowed;

static inline struct slot *slot_of(int fd)
{
    return fd >= 0 && fd < fd_table_end && fd_table[fd].kind != SLOT_EMPTY ? &fd_table[fd] : NULL;
}

static inline struct inode_id slot_inode(const struct slot *slot)
{
    return (struct inode_id){slot->dev, slot->ino};
}

/* A peek at a stream's buffer without its lock. It decides only whether to look further. */
__attribute__((no_sanitize_thread)) static inline size_t stream_buffered(const FILE *stream)
{
    return (size_t)(stream->_IO_read_end - stream->_IO_read_ptr);
}

struct description {
    enum slot_kind kind;
    enum writing writing;
    uint32_t name, file;
    struct inode_id id;
};

struct slot *fd_table_add(int fd, const struct description *description);
void fd_table_duplicate(const struct slot *from, int to);
void fd_table_remove(struct slot *slot);

/* A copy has been mapped through this descriptor, and so through its duplicates. */
void fd_table_note_map(const struct slot *through, const void *address, size_t length);

/* Whether `fd` is still on the original that its slot names. If not, the slot is emptied. */
bool slot_holds_original(struct slot *slot, int fd);

/* A copy is swapped for its original while no thread is between these two, which go around the
 * short calls that use or duplicate a descriptor's offset. Waits on either side are bounded, so a
 * thread that never leaves (cancelled, or in a signal handler) delays the others, but cannot stop
 * them. */
void fd_table_enter(void);
void fd_table_leave(void);

/* lseek between those two. Returns the offset or a negative errno. */
long fd_table_seek(int fd, long offset, int whence);

/* Keeps other threads out, with signals blocked. Pass the result to fd_table_unlock. */
uint64_t fd_table_lock(void);
void fd_table_unlock(uint64_t signals);

/* Closing any descriptor on a file drops all of the process's POSIX locks on it. So a thread opens
 * and closes an original behind the program's back only in its turn, and one that is about to take
 * such a lock first takes a turn. turn_take is false if the thread has it already, as in a signal
 * handler; pass that to turn_end. */
bool turn_take(void);
void turn_end(bool taken);

/* Forgets the threads that did not come along. */
void fd_table_forked(void);
