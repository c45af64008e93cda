/* The library's part in frozen directories; see shm/frozen.h. Without one, none of this costs a
 * call.
 */
#pragma once

#include "client/fd_table.h"
#include "shm/frozen.h"

/* As frozen_recall, in a process that may be served. */
uint32_t recall_frozen(const char *path, const struct attrs *seen);

/* Whether the user's word covers a descriptor's file. */
bool slot_is_frozen(const struct slot *slot, const struct file *file);

/* Whether what `path` leads to lies in a frozen directory. */
bool path_is_frozen(int dirfd, const char *path);

/* The run is about to change what has `attrs`, which `dirfd`, `path` and `flags` name as for
 * fstatat. The result is for frozen_forget, before the change and again after it. */
struct frozen_change frozen_will_change(int dirfd, const char *path, int flags,
                                        const struct attrs *attrs);

/* The same for the bytes of a regular file, which needs no more. */
void frozen_will_write(int dirfd, const char *path, struct inode_id id);

/* Whether the file that `fd` is on may also be in the shared index under another number, and which.
 */
bool frozen_other_id(int fd, struct inode_id id, struct inode_id *out);

/* The job has made or removed an entry of this name. */
void frozen_entry_changed(int dirfd, const char *path);
