/* The job's descriptors under --write-back.
 *
 * One on a pending file is a real descriptor on its local file. Once that file has been recalled
 * (struct open_file), the descriptor is reverted at its next use: it is replaced by one on the
 * storage. Processes that shared it get one description again, and so go on sharing its offset.
 *
 * Descriptors on the storage's own files are counted. A file that the job has open cannot be
 * replaced by a new one behind its back. Nothing here changes `errno`. */
#pragma once

#include "client/announcements.h"
#include "client/write_back.h"
#include "sys/cleanup.h"

#include <stdio.h>

enum { PENDING_FDS = 1 << 14 }; /* no higher descriptor is on a pending file */

/* Enters a descriptor that the uploader has sent, and returns whether it could. */
bool pending_fd_add(int fd, uint32_t open_file, int flags);

/* The inode of the local file that `fd` is on, or 0 if it is not on a pending file. */
uint64_t pending_fd_ino(int fd);

/* Notes that the descriptor belongs to a stream. */
void pending_fd_attach_stream(int fd, FILE *stream);

/* Flushes a stream that writes a pending file or may announce one, so that libc does not do it
 * unseen later. Returns 0 or EOF, and sets `errno` as fflush does. */
int flush_pending_stream(FILE *stream);

/* Has the file of `fd` arrive, if that is pending, and reverts the descriptor and its duplicates.
 * Returns 0 or a negative errno. */
int pending_fd_revert_for(int fd, enum drain_cause cause);

static inline int pending_fd_revert(int fd)
{
    return writes_back() ? pending_fd_revert_for(fd, DRAIN_OPEN_FILE) : 0;
}

/* The same for all descriptors, and for those whose files have arrived already. */
int pending_fds_revert_all(void);
void pending_fds_catch_up(void);

/* Takes or releases a write lock on all of a pending file that `fd` writes, as far as this node
 * goes. It is taken on the storage if the descriptor is reverted. Returns whether `fd` is such. */
bool pending_fd_lock(int fd, bool takes);

/* A read or a write that is under way. */
struct fd_use {
    struct open_file *file; /* NULL unless it is of a pending file */
    int status;             /* a negative errno if the call must fail */
};

/* These go around a call that uses a descriptor's bytes or offset. A write of `size` bytes may have
 * to wait for room, or for what it would announce. */
struct fd_use fd_will_read(int fd);
struct fd_use fd_will_write(int fd, uint64_t size);
void fd_use_end(const struct fd_use *use);

/* Declares `use`, which ends with the scope. */
#define AUTO_USE(beginning)                                                                        \
    AUTO(fd_use_end)                                                                               \
    __attribute__((unused)) const struct fd_use use =                                              \
        writes_back() || has_proxies() ? (beginning) : (struct fd_use)                             \
    {                                                                                              \
        0                                                                                          \
    }

/* After a write that has failed with the negative errno `status`. If the local disk is to blame,
 * this reverts the descriptor, and says whether to write again. */
bool pending_fd_escape_disk(int fd, int status);

/* `to` has become a duplicate of `from`, unless it is negative. Returns `to`. */
int pending_fd_duplicated(int from, int to);

/* Before `fd` is closed, and after a stream on it has been flushed. */
void pending_fd_will_close(int fd);

/* Forgets a descriptor that is being closed, or whose number has come to be used again. */
void pending_fd_forget(int fd);

/* `fd` has been opened on the storage, or on a copy of the file with this inode. */
void fd_note_original(int fd, struct inode_id id);

/* The file may stay in use after `fd` is closed, as it does if it is mapped. */
void fd_note_shared(int fd);

/* These note and ask whether a lock for writing may be held through `fd`. */
void fd_note_lock(int fd);
bool fd_has_lock(int fd);

/* At the start of a program, before a child is made, and before an exec. `is_unseen` says that the
 * new program may lack the library. */
void pending_fds_inherit(void);
void pending_fds_before_child(void);
void pending_fds_before_exec(bool is_unseen);

/* At the exit, which closes all files. Returns whether that may release a lock for writing. */
bool pending_fds_end(bool flushes);
