#include "board/marks.h"

#include "board/runs.h"

enum { CELLS = 7 };

/* A cell is a fingerprint above a ticket, and is free once that run has ended. */
struct bucket {
    _Atomic uint64_t cells[CELLS];
    _Atomic uint64_t overflowed; /* when a mark last found no cell: all counts as marked */
};

static uint32_t ticket_in(uint64_t cell)
{
    return (uint32_t)cell & ((1U << TICKET_BITS) - 1);
}

static struct bucket *bucket_of(struct board *board, uint64_t hash)
{
    uint64_t count = (uint64_t)board->buckets * MARK_BYTES_PER_FILE / sizeof(struct bucket);
    return (struct bucket *)board_part(board, board->marks) + (hash & (count - 1));
}

void mark_set(struct board *board, uint32_t ticket, struct inode_id id, enum mark mark)
{
    uint64_t hash = hash_mix(hash_inode(id), mark);
    uint64_t wanted = hash >> TICKET_BITS << TICKET_BITS | ticket;
    struct bucket *bucket = bucket_of(board, hash);
    for (size_t i = 0; i < CELLS; i++)
        if (bucket->cells[i] == wanted)
            return;
    for (size_t i = 0; i < CELLS; i++) {
        uint64_t cell = bucket->cells[i];
        if (!run_by_ticket(board, ticket_in(cell)) &&
            atomic_compare_exchange_strong(&bucket->cells[i], &cell, wanted))
            return;
    }
    atomic_raise(&bucket->overflowed, board_now(board));
}

static bool any_run_from(struct board *board, uint64_t time)
{
    for (uint32_t slot = 0; slot < board->slots_used; slot++)
        if (board->runs[slot].ticket && board->runs[slot].started <= time)
            return true;
    return false;
}

bool mark_is_set(struct board *board, struct inode_id id, enum mark mark)
{
    uint64_t hash = hash_mix(hash_inode(id), mark);
    const struct bucket *bucket = bucket_of(board, hash);
    for (size_t i = 0; i < CELLS; i++) {
        uint64_t cell = bucket->cells[i];
        if (cell >> TICKET_BITS == hash >> TICKET_BITS && run_by_ticket(board, ticket_in(cell)))
            return true;
    }
    uint64_t overflowed = bucket->overflowed;
    return overflowed && any_run_from(board, overflowed);
}
