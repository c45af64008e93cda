/* The room that the cache leaves to a job which is filling the cache's disk. Any helper or library
 * writes `headroom` and then `headroom_until`, each by a sequentially consistent store. */
#pragma once

#include "shm/shm.h"

/* Asks that this many bytes stay free, beyond the reserve, for the next few seconds. */
static inline void room_ask(struct shm *shm, uint64_t bytes)
{
    enum { LASTS = 5 * SECOND };
    usec_t now = shm_now(shm);
    if (bytes < shm->quota.headroom && now < shm->quota.headroom_until)
        return;
    shm->quota.headroom = bytes; /* of two that race, either will do until the next look */
    shm->quota.headroom_until = now + LASTS;
}

/* The bytes that were lately asked for, or 0. */
static inline uint64_t room_asked(const struct shm *shm)
{
    return shm_now(shm) < shm->quota.headroom_until ? shm->quota.headroom : 0;
}
