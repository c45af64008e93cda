#include "shm/moves.h"

#include "sys/path.h"

#include <string.h>

/* The last byte of each path only ever holds a NUL, so even a torn one ends. */
void move_record(struct shm *shm, const char *from, const char *to)
{
    struct move *move = &shm->moves[shm->moves_made++ % SHM_MOVES];
    memcpy(move->from, from, strlen(from) + 1);
    memcpy(move->to, to, strlen(to) + 1);
}

bool move_apply(struct shm *shm, uint32_t number, const char *path,
                char moved[static SHORT_PATH_MAX])
{
    const struct move *move = &shm->moves[number % SHM_MOVES];
    memcpy(moved, move->from, SHORT_PATH_MAX);
    const char *rest = moved[0] ? path_below(path, moved) : NULL;
    if (!rest)
        return false;
    memcpy(moved, move->to, SHORT_PATH_MAX);
    size_t length = strlen(moved);
    size_t more = strlen(rest) + 1;
    if (length + more > SHORT_PATH_MAX)
        return false;
    memcpy(moved + length, rest, more);
    return true;
}
