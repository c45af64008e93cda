/* What a copy counts for in the quota. */
#pragma once

#include "shm/files.h"

enum {
    COPY_OVERHEAD = 256, /* its entry in the directory */
    DISK_BLOCK = 4096,
};

/* The room that `size` bytes of data take. */
static inline uint64_t copy_charge(uint64_t size)
{
    return (size + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK;
}

static inline size_t copy_bitmap_size(const struct file *file)
{
    return (blocks_in(file->attrs.size) + 7) / 8;
}

/* The room that a partial copy keeps for its list of blocks; see copy.c. */
static inline uint64_t copy_trailer_charge(const struct file *file)
{
    return file->attrs.size > SMALL_FILE
               ? copy_charge(copy_bitmap_size(file) + sizeof(uint64_t)) + DISK_BLOCK
               : 0;
}
