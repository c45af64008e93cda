/* Small things about files and directories. Each returns 0 or a negative errno. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* As mkdir -p, with each new directory private. */
int make_dirs(const char *path);

/* The same, with the modes that the umask gives. */
int make_shared_dirs(const char *path);

int write_all_at(int fd, const void *data, size_t size, uint64_t offset);

/* As opendir, but never through a link at the end, and NULL on failure. */
DIR *open_dir(int parent, const char *name);

bool is_dot_or_dots(const char *name);

/* As read, but it stops short only at the end of the file. */
ssize_t read_fully(int fd, void *data, size_t size);

/* From one descriptor's offset to the end. */
int copy_bytes(int from, int to);

/* Closes `*fd` unless it is negative, and makes it so. */
void close_open(int *fd);

/* Renames within `parent`. Unless it `may_replace`, it fails with -EEXIST where it would. With
 * neither RENAME_NOREPLACE nor a hard link to be had, a name that appears in that instant is lost.
 */
int rename_to(int parent, const char *from, const char *to, bool may_replace);

/* Waits until a directory's entries are safe, where that can be asked for. */
int sync_open_dir(int fd);
int sync_dir(int parent, const char *name);
