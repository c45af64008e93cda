/* The room that the cache leaves to a job which is filling the cache's disk. */
#pragma once

#include "board/board.h"

/* Asks that this many bytes stay free, beyond the reserve, for the next few seconds. */
static inline void room_ask(struct board *board, uint64_t bytes)
{
    enum { LASTS = 5 * SECOND };
    uint64_t now = board_now(board);
    if (bytes < board->headroom && now < board->headroom_until)
        return;
    board->headroom = bytes; /* of two that race, either will do until the next look */
    board->headroom_until = now + LASTS;
}

static inline uint64_t room_asked(const struct board *board)
{
    return board_now(board) < board->headroom_until ? board->headroom : 0;
}
