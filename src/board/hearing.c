#include "board/hearing.h"

#include "board/files.h"
#include "board/names.h"
#include "board/sys.h"

#include <errno.h>

/* A doubt is its time, in steps that are rounded up, above its name. */
enum { NAME_BITS = 20, TIME_STEP = 16 };

/* A cell of `deaf` is a process id above a reason. The last cell stands for all that did not fit,
 * and is never freed. */
enum { REASON_BITS = 3, OVERFLOW_CELL = RUN_DEAF_PROCESSES - 1 };

_Static_assert(BOARD_MAX_FILES <= 1 << NAME_BITS, "a doubt holds a name's id");
_Static_assert(DEAFNESS_COUNT <= 1 << REASON_BITS, "a cell holds a reason");

void run_hear(struct board *board, struct run *run)
{
    atomic_raise(&run->hearing.heard, board_now(board));
}

uint64_t run_last_news(struct board *board, struct run *run)
{
    if (run_is_deaf(board, run))
        return board_now(board);
    /* The doubts are read first, since one is cleared only after its news has been noted. */
    uint64_t latest = 0;
    for (size_t cell = 0; cell < RUN_DOUBTS; cell++)
        latest = max_u64(latest, doubt_at(run, cell).time);
    return max_u64(latest, run->hearing.heard);
}

static uint64_t pack(struct doubt doubt)
{
    return (doubt.time + TIME_STEP - 1) / TIME_STEP << NAME_BITS | doubt.name;
}

static struct doubt unpack(uint64_t word)
{
    return (struct doubt){(uint32_t)word & ((1U << NAME_BITS) - 1),
                          (word >> NAME_BITS) * TIME_STEP};
}

struct doubt doubt_at(const struct run *run, size_t cell)
{
    return unpack(run->hearing.doubts[cell]);
}

bool doubt_is_open(struct board *board, const struct run *run, struct doubt doubt)
{
    if (doubt.time <= run->hearing.heard)
        return false;
    const struct file *file = file_at(board, name_binding(board, doubt.name).file);
    return !file || file->dead || file->checked <= doubt.time;
}

/* An old doubt is taken for news, which ends only checks that have run out anyway. */
static bool is_spent(struct board *board, struct run *run, struct doubt doubt, uint64_t now)
{
    if (now - min_u64(now, doubt.time) > run->recheck)
        atomic_raise(&run->hearing.heard, doubt.time);
    return !doubt_is_open(board, run, doubt);
}

void doubt_raise(struct board *board, struct run *run, uint32_t name)
{
    uint64_t now = board_now(board);
    uint64_t word = pack((struct doubt){name, now});
    for (int pass = 0; name && pass < 2; pass++) {
        for (size_t cell = 0; cell < RUN_DOUBTS; cell++) {
            uint64_t old = run->hearing.doubts[cell];
            bool fits =
                pass == 0 ? unpack(old).name == name : is_spent(board, run, unpack(old), now);
            if (fits && atomic_compare_exchange_strong(&run->hearing.doubts[cell], &old,
                                                       pass == 0 ? max_u64(old, word) : word))
                return;
        }
    }
    run_hear(board, run);
}

void doubt_clear(struct run *run, size_t cell, struct doubt doubt)
{
    uint64_t word = pack(doubt);
    (void)atomic_compare_exchange_strong(&run->hearing.doubts[cell], &word, 0);
}

static uint32_t entry_of(pid_t pid, enum deafness why)
{
    return (uint32_t)pid << REASON_BITS | why;
}

void deaf_add(struct run *run, pid_t pid, enum deafness why)
{
    struct hearing *hearing = &run->hearing;
    uint32_t entry = entry_of(pid, why);
    uint32_t cell = 0;
    for (uint32_t found = 0; cell < OVERFLOW_CELL; cell++, found = 0)
        if (atomic_compare_exchange_strong(&hearing->deaf[cell], &found, entry) || found == entry)
            break;
    for (uint32_t end = hearing->deaf_end;
         end <= cell && !atomic_compare_exchange_weak(&hearing->deaf_end, &end, cell + 1);)
        continue;
}

/* Frees the cells that agree with `entry` in the bits of `mask`. */
static bool remove_like(struct hearing *hearing, uint32_t entry, uint32_t mask)
{
    bool removed = false;
    for (uint32_t cell = 0; cell < hearing->deaf_end; cell++) {
        uint32_t found = hearing->deaf[cell];
        if ((found & mask) == entry)
            removed |= atomic_compare_exchange_strong(&hearing->deaf[cell], &found, 0);
    }
    return removed;
}

bool deaf_remove(struct run *run, pid_t pid, enum deafness why)
{
    return remove_like(&run->hearing, entry_of(pid, why), UINT32_MAX);
}

bool deaf_remove_all(struct run *run, pid_t pid)
{
    return remove_like(&run->hearing, (uint32_t)pid << REASON_BITS, UINT32_MAX << REASON_BITS);
}

/* Frees the cell if its process has ended. */
static bool is_alive(struct board *board, struct run *run, uint32_t cell)
{
    uint32_t entry = run->hearing.deaf[cell];
    if (!entry)
        return false;
    if (SYS(SYS_kill, entry >> REASON_BITS, 0) != -ESRCH)
        return true;
    run_hear(board, run);
    run->hearing.has_lost_deaf = true;
    (void)atomic_compare_exchange_strong(&run->hearing.deaf[cell], &entry, 0);
    return false;
}

bool run_is_deaf(struct board *board, struct run *run)
{
    uint32_t end = run->hearing.deaf_end;
    for (uint32_t cell = 0; cell < end; cell++)
        if (cell == OVERFLOW_CELL || is_alive(board, run, cell))
            return true;
    return false;
}

bool run_has_lost_deaf(struct board *board, struct run *run)
{
    for (uint32_t cell = 0; cell < run->hearing.deaf_end; cell++)
        (void)is_alive(board, run, cell);
    return atomic_exchange(&run->hearing.has_lost_deaf, false) ||
           run->hearing.deaf_end > OVERFLOW_CELL;
}
