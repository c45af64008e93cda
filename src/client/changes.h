/* The job's own changes to files and names. Every run on the node must see them at once, so the
 * records of what is changed are killed, and its descriptors and maps are reverted. */
#pragma once

#include "client/fd_table.h"
#include "client/frozen.h"

/* The file's bytes may change for the rest of the run, in ways that no wrapper sees. Only the inode
 * must be given. The ctime, where it is at hand, lets shm/marks.h keep track of more files. */
void will_write(const struct attrs *attrs);

/* What follows a MARK_WRITTEN and a MARK_WRITABLE that the caller has set. */
void forget_written(const struct attrs *attrs);
void watch_writable(const struct attrs *attrs);

/* As writer_add_for_life (writers.h), for whatever `path` names now, if anything. */
void will_write_path(int dirfd, const char *path);

/* As writer_add, for a descriptor that is about to be written to, or used past the wrappers. */
void will_write_slot(struct slot *slot);

/* The same for any descriptor. Most were dealt with when they were opened. */
static inline void will_write_fd(int fd)
{
    struct slot *slot = slot_of(fd);
    if (slot && slot_is_unwritten(slot))
        will_write_slot(slot);
}

/* Kills the record that `path` is bound to. Where inode numbers are not stable, that may be under
 * one which the file no longer has. */
void kill_by_name(int dirfd, const char *path);

/* A call that passes no wrapper may make this file at any later time. */
void will_make_path(const char *path);

/* An open that has given `fd`, with these attributes, may have made its file. */
void may_have_made(int fd, const struct attrs *attrs);

enum change_kind {
    CHANGE_TIMES,  /* or the number of links */
    CHANGE_RIGHTS, /* mode, owner, extended attributes */
    CHANGE_MOVE,
    CHANGE_REMOVE,
};

/* A call that changes a file's attributes or its name. */
struct change {
    enum change_kind kind;
    int dirfd;
    const char *path;
    struct inode_id id;
    uint32_t type; /* S_IFREG and so on; 0 if the change concerns nothing that hither serves */
    bool remote;
    struct frozen_change frozen;
};

/* These go around a call that changes the attributes of what `path` names. `flags` may hold
 * AT_SYMLINK_NOFOLLOW. A path that is NULL, or empty with AT_EMPTY_PATH, means `dirfd` itself.
 * change_begin returns 0, or -ESTALE if that descriptor is on a copy and cannot be reverted. */
int change_begin(struct change *change, enum change_kind kind, int dirfd, const char *path,
                 int flags);
void change_end(const struct change *change);

/* A rename or a link. Holders of the file's copy may need the new name to find the original. */
struct naming {
    struct change source, target;
    int to_dir;
    const char *to;
    bool is_recorded;  /* the move goes into the shared index, with `from` as its source */
    bool is_exclusive; /* it fails if the new name is taken */
    char from[SHORT_PATH_MAX];
};

/* Before a rename or a link, with the arguments of renameat2 or linkat. link_begin returns 0, or
 * the negative errno that the call must fail with. */
void rename_begin(struct naming *naming, int from_dir, const char *from, int to_dir, const char *to,
                  unsigned flags);
int link_begin(struct naming *naming, int from_dir, const char *from, int to_dir, const char *to,
               int flags);

/* After either. Here and below, `status` is the call's outcome: 0 or a negative errno. */
void naming_end(const struct naming *naming, int status);

/* These go around a call that removes a name. */
struct change remove_begin(int dirfd, const char *path);
void remove_end(const struct change *change, int status);

/* After mkdir, symlink and their kin, which fail if the name is taken, and so serve as locks. */
void create_end(int dirfd, const char *path, int status);
