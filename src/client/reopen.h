/* Reopening a file that is not cached, without a request: the library's use of the fd store
 * (shm/fd_store.h). Nothing here changes `errno`.
 *
 * A descriptor is put in the store when the job closes it, but only if the job has done nothing
 * with it that could outlast the close. So it must not have been locked, mapped, passed on or
 * inherited. Whatever would revert a descriptor on a copy rules that out too. It may have one
 * duplicate at a time, as numpy makes for each read, and goes to the store with the last close. */
#pragma once

#include "client/open.h"

#include <errno.h>

/* For an open that decide_open has refused. Returns a descriptor on the original, which is then
 * what the real call would have given, or a negative errno. The name is checked as for a copy. */
int reopen_from_store(struct opening *opening);

/* The real open has failed with this negative errno. If the store's descriptors may be the cause,
 * this has them closed. Returns whether to try again. `*tries` starts at 0. */
bool reopen_make_room(int status, unsigned *tries);

/* Makes the real open `call` for as long as that says so. `failed` may look at its `result`. */
#define WITH_DESCRIPTORS(failed, call)                                                             \
    __extension__({                                                                                \
        __typeof__(call) result;                                                                   \
        unsigned tries = 0;                                                                        \
        int before = errno;                                                                        \
        while (result = (call), (failed) && reopen_make_room(-errno, &tries))                      \
            errno = before;                                                                        \
        result;                                                                                    \
    })

/* `fd` has just been opened with these flags, on an original with these attributes. */
void reopen_note_open(struct slot *slot, int flags, const struct attrs *attrs);

/* `twin` has become a duplicate of `fd`, from whose slot the caller has taken this stamp. */
void reopen_note_duplicate(int fd, int twin, uint64_t stamp);

struct closing {
    int fd, twin; /* the second is 0 unless a duplicate stays behind */
    uint32_t group;
};

/* These go around the job's close of `fd`, or of the stream on it if that is not NULL. */
struct closing reopen_before_close(int fd, FILE *stream);
void reopen_after_close(struct closing closing);

/* The process is about to have a child, which inherits its descriptors. A fork is also announced
 * when it is over, in the parent, since other threads may open files in the meantime. */
void reopen_note_child(void);
void reopen_fork_begin(void);
void reopen_fork_end(void);

/* In the child of a fork. */
void reopen_forked(void);
