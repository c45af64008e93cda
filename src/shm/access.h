/* An access: what a job reads of one file in one go. That is mostly an open, a header and one
 * range, as for a particle in a stack. A *hint* is an access that the job is predicted to make.
 *
 * The helper builds accesses from the job's events, and a scout from its own calls. Both use the
 * rule here, so that the two can be compared. */
#pragma once

#include "shm/table.h"
#include "sys/numbers.h"

enum {
    ACCESS_GAP = 8 * KIB, /* reads that are this close count as one range */
    ACCESS_MAX = 4 * MIB, /* of a range, what is fetched ahead; streams.h follows the rest */
};

struct access {
    uint64_t offset; /* of the range */
    uint32_t length; /* 0 if there is none */
    uint32_t head;   /* the bytes that are read from the start of the file */
    handle_t name;
    bool opens;
    bool is_whole; /* all of the file is read, and `head` is only a guess at its size */
};

static inline uint32_t clamp_u32(uint64_t value)
{
    return (uint32_t)min_u64(value, UINT32_MAX);
}

/* Adds a read to an access, and returns whether it fits. If not, it begins another. */
static inline bool access_add(struct access *access, uint64_t offset, uint64_t length)
{
    uint64_t end = offset + length;
    bool is_of_head = access->opens
                          ? offset <= (uint64_t)access->head + (access->head ? ACCESS_GAP : 0)
                          : access->length && !offset && length <= ACCESS_GAP;
    if (is_of_head) {
        access->head = clamp_u32(max_u64(access->head, end));
        return true;
    }
    if (!access->length)
        access->offset = offset;
    else if (offset < access->offset || offset > access->offset + access->length + ACCESS_GAP)
        return false;
    access->length = clamp_u32(max_u64(access->length, end - access->offset));
    return true;
}

/* Whether the range of an access has a byte in common with another. */
static inline bool access_overlaps(const struct access *access, uint64_t offset, uint64_t length)
{
    return access->length && offset < access->offset + access->length &&
           access->offset < offset + length;
}

/* The bytes that are fetched for a hint. */
static inline uint64_t access_bytes(const struct access *access)
{
    return min_u64(access->head, ACCESS_MAX) + min_u64(access->length, ACCESS_MAX);
}
