#include "shm/drafts.h"

#include <string.h>

enum { WORD = sizeof(uint64_t) };

static _Atomic uint64_t *word_at(struct shm *shm, uint64_t place)
{
    return &shm->drafts.words[place % (DRAFT_MAX / WORD)];
}

static uint64_t checksum_of(const struct draft *draft, size_t size, uint64_t place)
{
    return hash_mix(hash_text((const char *)draft + WORD, size - WORD), place);
}

uint64_t draft_put(struct shm *shm, struct draft *draft, size_t size)
{
    uint64_t place = atomic_fetch_add(&shm->drafts.end, size / WORD);
    draft->checksum = checksum_of(draft, size, place);
    for (size_t i = 0; i < size / WORD; i++) {
        uint64_t word;
        memcpy(&word, (const char *)draft + i * WORD, WORD);
        atomic_store_explicit(word_at(shm, place + i), word, memory_order_relaxed);
    }
    return place;
}

bool draft_get(struct shm *shm, uint64_t place, struct draft *out, size_t size)
{
    if (size < sizeof *out || size > DRAFT_MAX || size % WORD)
        return false;
    for (size_t i = 0; i < size / WORD; i++) {
        uint64_t word = atomic_load_explicit(word_at(shm, place + i), memory_order_relaxed);
        memcpy((char *)out + i * WORD, &word, WORD);
    }
    return out->checksum == checksum_of(out, size, place);
}
