#include "board/moves.h"

#include "board/below.h"

#include <string.h>

/* The last byte of each path only ever holds a NUL, so even a torn one ends. */
void move_record(struct board *board, const char *from, const char *to)
{
    struct move *move = &board->moves[board->moves_made++ % BOARD_MOVES];
    memcpy(move->from, from, strlen(from) + 1);
    memcpy(move->to, to, strlen(to) + 1);
}

bool move_apply(struct board *board, uint32_t number, const char *path,
                char moved[static BOARD_PATH_MAX])
{
    const struct move *move = &board->moves[number % BOARD_MOVES];
    memcpy(moved, move->from, BOARD_PATH_MAX);
    const char *rest = moved[0] ? path_below(path, moved) : NULL;
    if (!rest)
        return false;
    memcpy(moved, move->to, BOARD_PATH_MAX);
    size_t length = strlen(moved);
    size_t more = strlen(rest) + 1;
    if (length + more > BOARD_PATH_MAX)
        return false;
    memcpy(moved + length, rest, more);
    return true;
}
