/* The file system's operations. Each family fills in its own part of libfuse's table. */
#pragma once

#include <fuse.h>
#include <stdbool.h>

/* Many operations have no use for some of what libfuse hands them. */
#define UNUSED __attribute__((unused))

/* `block_size` is what st_blksize reports; 0 leaves that to the backing directory. */
void add_reading(struct fuse_operations *operations, unsigned block_size, bool no_ctime);
enum renames { RENAMES_ALL, RENAMES_FILES, RENAMES_NONE };
void add_changing(struct fuse_operations *operations, enum renames renames);
void add_locking(struct fuse_operations *operations);
void add_xattrs(struct fuse_operations *operations);

/* From now on each read that succeeds adds a line to this file. Returns 0, or -1 with errno set. */
int log_reads_to(const char *path);
