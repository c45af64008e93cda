/* The job's own changes, which every run on the node must see at once. */
#pragma once

#include "client/fd_table.h"
#include "client/frozen.h"

/* The file's bytes may change from now on, in ways that no wrapper sees. */
void will_write(struct inode_id id);

/* The same for whatever `path` names now, if anything. */
void will_write_path(int dirfd, const char *path);

/* To be called before a descriptor is written to, or gets beyond the wrappers' sight. */
void will_write_slot(struct slot *slot);

static inline void will_write_fd(int fd)
{
    struct slot *slot = slot_of(fd);
    if (slot && slot->writing == WRITING_NOT_YET)
        will_write_slot(slot);
}

/* `path` was opened for writing. If it is a database's shared memory, that database is live. */
void note_shared_memory_file(int dirfd, const char *path);

enum change_kind {
    CHANGE_TIMES,  /* or the number of links */
    CHANGE_RIGHTS, /* mode, owner, extended attributes */
    CHANGE_MOVE,
    CHANGE_REMOVE,
};

struct change {
    enum change_kind kind;
    int dirfd;
    const char *path;
    struct inode_id id;
    uint32_t type; /* S_IFREG and so on; 0 if the change concerns nothing that hither serves */
    bool remote;
    struct frozen_change frozen;
};

/* These go around a call that changes what `path` names. `flags` may hold AT_SYMLINK_NOFOLLOW. A
 * path that is NULL, or empty with AT_EMPTY_PATH, means `dirfd` itself. change_begin returns 0, or
 * the negative errno to fail with if that descriptor is on a copy and has no way back. */
int change_begin(struct change *change, enum change_kind kind, int dirfd, const char *path,
                 int flags);
void change_end(const struct change *change);
