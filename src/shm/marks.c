#include "shm/marks.h"

#include "shm/runs.h"

enum { CELLS = 7 };

/* A cell is a fingerprint above a run id, and is free once that run has ended. */
struct bucket {
    _Atomic uint64_t cells[CELLS];
    _Atomic uint64_t overflowed; /* when a mark last found no cell: all counts as marked */
};

static uint32_t run_id_in(uint64_t cell)
{
    return (uint32_t)cell & ((1U << RUN_ID_BITS) - 1);
}

static struct bucket *bucket_of(struct shm *shm, uint64_t hash)
{
    uint64_t count = (uint64_t)shm->buckets * MARK_BYTES_PER_FILE / sizeof(struct bucket);
    return (struct bucket *)shm_part(shm, shm->marks) + (hash & (count - 1));
}

void mark_set(struct shm *shm, uint32_t run_id, struct inode_id id, enum mark mark)
{
    uint64_t hash = hash_mix(hash_inode(id), mark);
    uint64_t wanted = hash >> RUN_ID_BITS << RUN_ID_BITS | run_id;
    struct bucket *bucket = bucket_of(shm, hash);
    for (size_t i = 0; i < CELLS; i++)
        if (bucket->cells[i] == wanted)
            return;
    for (size_t i = 0; i < CELLS; i++) {
        uint64_t cell = bucket->cells[i];
        if (!run_by_id(shm, run_id_in(cell)) &&
            atomic_compare_exchange_strong(&bucket->cells[i], &cell, wanted))
            return;
    }
    atomic_raise(&bucket->overflowed, shm_now(shm));
}

static bool any_run_from(struct shm *shm, uint64_t time)
{
    for (uint32_t slot = 0; slot < shm->slots_used; slot++)
        if (shm->runs[slot].run_id && shm->runs[slot].started <= time)
            return true;
    return false;
}

bool mark_is_set(struct shm *shm, struct inode_id id, enum mark mark)
{
    uint64_t hash = hash_mix(hash_inode(id), mark);
    const struct bucket *bucket = bucket_of(shm, hash);
    for (size_t i = 0; i < CELLS; i++) {
        uint64_t cell = bucket->cells[i];
        if (cell >> RUN_ID_BITS == hash >> RUN_ID_BITS && run_by_id(shm, run_id_in(cell)))
            return true;
    }
    uint64_t overflowed = bucket->overflowed;
    return overflowed && any_run_from(shm, overflowed);
}
