/* What a file system can be relied on for, and what it makes costly. node/fstypes.c has the table,
 * and docs/filesystems.md the reasons. No trait at all is the safe answer for an unknown one. */
#pragma once

#include <stdint.h>

enum fs_trait {
    /* Inode numbers survive a remount. */
    FS_STABLE_INODES = 1 << 0,
    /* Every change of a file moves its ctime, and nobody can set that back. */
    FS_TRUE_CTIME = 1 << 1,
    /* That is known to be untrue, whatever its files show. With neither, the helper tests it. */
    FS_FALSE_CTIME = 1 << 2,
    /* It joins other file systems, so one file says nothing about the next. */
    FS_UNION = 1 << 3,
    /* A directory's times move with every entry that is made, removed or renamed in it. */
    FS_DIR_TIMES = 1 << 4,
    /* Locks keep attributes exact, so AT_STATX_FORCE_SYNC only loads the server. */
    FS_COHERENT = 1 << 5,
    /* AT_STATX_DONT_SYNC may give a size and times that no version of the file had together. */
    FS_LAZY_SIZE = 1 << 7,
    /* Files may have been moved to tape, and reading one brings it back. */
    FS_TAPE = 1 << 8,
    /* A read with O_DIRECT holds up the buffered reads of the same file. */
    FS_DIRECT_EXCLUDES = 1 << 9,
    /* Reads on one descriptor are served one at a time. */
    FS_SERIAL_HANDLE = 1 << 10,
    /* A file that is removed while this node has it open stays, under a hidden name. */
    FS_SILLY_RENAME = 1 << 11,
    /* copy_file_range within a mount may be done by the server. */
    FS_SERVER_COPY = 1 << 12,
    /* Its client is the kernel's FUSE, where a lookup also renews the attributes. */
    FS_FUSE = 1 << 13,
    /* A client may have tens of thousands of files open, at little cost to anyone. */
    FS_MANY_OPENS = 1 << 14,
    /* Its client may read ahead so well that a single reader of a large file needs no help. */
    FS_READS_AHEAD = 1 << 15,
    /* A listing leaves the attributes of its entries in the client's cache. */
    FS_LISTS_ATTRS = 1 << 6,
    /* A write in place may show in the file's times only a second after another node's close. */
    FS_LATE_TIMES = 1 << 16,
};

/* A set of those. */
typedef uint32_t fs_traits;
