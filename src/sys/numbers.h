/* Sizes, bounds and quick hashes, for code that has libc alone. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { KIB = 1024, MIB = 1024 * KIB };

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Raises `*word` to `value`, unless it is higher already. It is sequentially consistent. */
static inline void atomic_raise(_Atomic uint64_t *word, uint64_t value)
{
    uint64_t old = *word;
    while (old < value && !atomic_compare_exchange_weak(word, &old, value))
        continue;
}

/* Adds a number to a hash. It resists no attacker. The journal of waiting output stores such
 * hashes, so neither this function nor the next may change. */
static inline uint64_t hash_mix(uint64_t seed, uint64_t value)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t mixed = (seed + golden_ratio) ^ value;
    for (int round = 0; round < 2; round++)
        mixed = (mixed ^ mixed >> 32) * golden_ratio;
    return mixed ^ mixed >> 29;
}

static inline uint64_t hash_text(const char *text, size_t length)
{
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, text + at, min_u64(sizeof word, length - at));
        hash = hash_mix(hash, word);
    }
    return hash;
}
