/* Drafts: the listings and small files that a job has read from the storage itself, on their way to
 * a helper that saves them. That spares the helper from asking for them again.
 *
 * All runs share one ring, in which new drafts overwrite old ones. A checksum shows whether a draft
 * has survived, so nobody has to wait or to clean up. */
#pragma once

#include "shm/shm.h"

/* A draft starts with this, and the directory's entries or the file's bytes follow. */
struct draft {
    uint64_t checksum;  /* of the rest */
    struct attrs attrs; /* as the client had them before those were read */
};

enum { DRAFT_MAX = sizeof((struct shm *)0)->drafts.words };

/* The size of the draft of a file. */
static inline size_t draft_size_for(uint64_t bytes)
{
    return sizeof(struct draft) + (bytes + 7) / 8 * 8;
}

/* Puts a draft of `size` bytes in all into the ring, and returns its place there. The size is a
 * multiple of 8, as that of each entry is. */
uint64_t draft_put(struct shm *shm, struct draft *draft, size_t size);

/* Copies it out again. False if it has been overwritten. */
bool draft_get(struct shm *shm, uint64_t place, struct draft *out, size_t size);
