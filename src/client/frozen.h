/* The library's part in frozen directories, which shm/frozen.h describes. In a run that has none,
 * nothing here makes a system call. */
#pragma once

#include "client/fd_table.h"
#include "shm/frozen.h"

/* As frozen_recall, in a process that may be served. */
handle_t recall_frozen(const char *path, const struct attrs *seen);
void recall_frozen_name(handle_t name, const struct attrs *seen);

/* Whether a descriptor's file is frozen, and so needs no check. */
bool slot_is_frozen(const struct slot *slot, const struct file *file);

/* Whether what `path` leads to lies in a frozen directory. */
bool path_is_frozen(int dirfd, const char *path);

/* The run is about to change what has `attrs`, which `dirfd`, `path` and `flags` name as for
 * fstatat. The result is for frozen_forget, before the change and again after it. */
struct frozen_change frozen_will_change(int dirfd, const char *path, int flags,
                                        const struct attrs *attrs);

/* The same for the bytes of a regular file, which needs no more. */
void frozen_will_write(int dirfd, const char *path, struct inode_id id);

/* Whether the file that `fd` is on may also be in the shared index under another inode number, as
 * where those do not survive a remount. If so, `*out` is that number. */
bool frozen_other_id(int fd, struct inode_id id, struct inode_id *out);

/* Notes that the job has made or removed this entry, which moves its directory's times. */
void frozen_entry_changed(int dirfd, const char *path);
