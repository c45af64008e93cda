/* Small operations on files and directories. Those that return a number return a negative errno if
 * they fail. */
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

/* As pwrite, but it writes everything or fails. Returns 0. */
int write_all_at(int fd, const void *data, size_t size, uint64_t offset);

/* As read, but it stops short only at the end of the file. */
ssize_t read_fully(int fd, void *data, size_t size);

/* Copies from the offset of `from` to the end of its file. Returns 0. */
int copy_bytes(int from, int to);

/* As opendir, but relative to `parent` and never through a link at the end. `*out` is NULL after a
 * failure. */
int open_dir(int parent, const char *name, DIR **out);

/* Whether `name` is "." or "..". */
bool is_dot_or_dots(const char *name);

/* Closes `*fd` unless it is negative, and sets it to -1. */
void close_open(int *fd);

/* Closes every descriptor from `first` on, except for the `count` in `kept`. */
void close_from(int first, const int *kept, size_t count);

/* Renames within `parent`. Unless it `may_replace`, it fails with -EEXIST if `to` exists. On a file
 * system with neither RENAME_NOREPLACE nor hard links, it checks first, and so replaces a `to` that
 * appears between the check and the rename. */
int rename_to(int parent, const char *from, const char *to, bool may_replace);

/* Waits until a directory's entries are on the disk, where the file system lets us ask for that. */
int sync_open_dir(int fd);
int sync_dir(int parent, const char *name);
