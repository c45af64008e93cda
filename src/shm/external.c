#include "shm/external.h"

#include "shm/files.h"
#include "shm/names.h"
#include "sys/raw.h"

#include <errno.h>

/* A deferred check is its name above its time. The time is in steps that are rounded up, and wraps
 * after 19 hours. One that old is then taken for a newer one, which only costs a check. */
enum { TIME_STEP = 16 };

/* A cell of `opaque` is a process id above a reason. The last cell stands for all that did not fit,
 * and is never freed. */
enum { REASON_BITS = 3, OVERFLOW_CELL = RUN_OPAQUE_PROCESSES - 1 };

_Static_assert(OPACITY_COUNT <= 1 << REASON_BITS, "a cell holds a reason");

void run_note_external_input(struct shm *shm, struct run *run)
{
    atomic_raise(&run->external.last_input, shm_now(shm));
}

usec_t run_last_external_input(struct shm *shm, struct run *run)
{
    if (run_is_opaque(shm, run))
        return shm_now(shm);
    /* The deferred checks come first, since one is cleared only after its input is recorded. */
    usec_t latest = 0;
    for (size_t cell = 0; cell < RUN_DEFERRED_CHECKS; cell++)
        latest = max_u64(latest, deferred_check_at(shm, run, cell).time);
    return max_u64(latest, run->external.last_input);
}

static uint64_t steps_in(usec_t time)
{
    return (time + TIME_STEP - 1) / TIME_STEP;
}

static uint64_t pack(struct deferred_check check)
{
    return (uint64_t)check.name << 32 | (uint32_t)steps_in(check.time);
}

/* The clock is read after the word, so it is no earlier than the time in that. */
static struct deferred_check unpack(const struct shm *shm, uint64_t word)
{
    if (!word)
        return (struct deferred_check){0};
    uint64_t now = steps_in(shm_now(shm));
    uint32_t age = (uint32_t)now - (uint32_t)word;
    return (struct deferred_check){(uint32_t)(word >> 32), (now - age) * TIME_STEP};
}

struct deferred_check deferred_check_at(const struct shm *shm, const struct run *run, size_t cell)
{
    return unpack(shm, run->external.deferred_checks[cell]);
}

bool deferred_check_is_open(struct shm *shm, const struct run *run, struct deferred_check check)
{
    if (check.time <= run->external.last_input)
        return false;
    const struct file *file = file_load(shm, name_binding(shm, check.name).file, &(struct file){0});
    return !file || file_is_dead(file) || file_checked(file) <= check.time;
}

/* An old deferred check is counted as input, which ends only checks that have run out anyway. */
static bool is_spent(struct shm *shm, struct run *run, struct deferred_check check, usec_t now)
{
    if (now - min_u64(now, check.time) > run->config.recheck)
        atomic_raise(&run->external.last_input, check.time);
    return !deferred_check_is_open(shm, run, check);
}

void deferred_check_add(struct shm *shm, struct run *run, uint32_t name)
{
    usec_t now = shm_now(shm);
    uint64_t word = pack((struct deferred_check){name, now});
    for (int pass = 0; name && pass < 2; pass++) {
        for (size_t cell = 0; cell < RUN_DEFERRED_CHECKS; cell++) {
            uint64_t old = run->external.deferred_checks[cell];
            struct deferred_check found = unpack(shm, old);
            bool fits = pass == 0 ? found.name == name : is_spent(shm, run, found, now);
            if (fits && atomic_compare_exchange_strong(&run->external.deferred_checks[cell], &old,
                                                       pass == 0 && found.time > now ? old : word))
                return;
        }
    }
    run_note_external_input(shm, run);
}

void deferred_check_clear(struct run *run, size_t cell, struct deferred_check check)
{
    uint64_t word = pack(check);
    (void)atomic_compare_exchange_strong(&run->external.deferred_checks[cell], &word, 0);
}

static uint32_t entry_of(pid_t pid, enum opacity why)
{
    return (uint32_t)pid << REASON_BITS | why;
}

void opaque_add(struct run *run, pid_t pid, enum opacity why)
{
    struct external *external = &run->external;
    uint32_t entry = entry_of(pid, why);
    uint32_t cell = 0;
    for (uint32_t found = 0; cell < OVERFLOW_CELL; cell++, found = 0)
        if (atomic_compare_exchange_strong(&external->opaque[cell], &found, entry) ||
            found == entry)
            break;
    for (uint32_t end = external->opaque_end;
         end <= cell && !atomic_compare_exchange_weak(&external->opaque_end, &end, cell + 1);)
        continue;
}

/* Frees the cells that agree with `entry` in the bits of `mask`. */
static bool remove_like(struct external *external, uint32_t entry, uint32_t mask)
{
    bool removed = false;
    for (uint32_t cell = 0; cell < external->opaque_end; cell++) {
        uint32_t found = external->opaque[cell];
        if ((found & mask) == entry)
            removed |= atomic_compare_exchange_strong(&external->opaque[cell], &found, 0);
    }
    return removed;
}

bool opaque_remove(struct run *run, pid_t pid, enum opacity why)
{
    return remove_like(&run->external, entry_of(pid, why), UINT32_MAX);
}

bool opaque_remove_all(struct run *run, pid_t pid)
{
    return remove_like(&run->external, (uint32_t)pid << REASON_BITS, UINT32_MAX << REASON_BITS);
}

/* Whether a cell holds a living process. If that has ended, the cell is freed. */
static bool is_alive(struct shm *shm, struct run *run, uint32_t cell)
{
    uint32_t entry = run->external.opaque[cell];
    if (!entry)
        return false;
    if (SYS(SYS_kill, entry >> REASON_BITS, 0) != -ESRCH)
        return true;
    run_note_external_input(shm, run);
    run->external.has_lost_opaque = true;
    (void)atomic_compare_exchange_strong(&run->external.opaque[cell], &entry, 0);
    return false;
}

bool run_is_opaque_for(struct shm *shm, struct run *run, unsigned reasons)
{
    uint32_t end = run->external.opaque_end;
    for (uint32_t cell = 0; cell < end; cell++)
        if (cell == OVERFLOW_CELL ||
            (reasons >> run->external.opaque[cell] % (1 << REASON_BITS) & 1 &&
             is_alive(shm, run, cell)))
            return true;
    return false;
}

bool run_is_opaque(struct shm *shm, struct run *run)
{
    return run_is_opaque_for(shm, run, ~0U);
}

bool run_has_lost_opaque(struct shm *shm, struct run *run)
{
    for (uint32_t cell = 0; cell < run->external.opaque_end; cell++)
        (void)is_alive(shm, run, cell);
    return atomic_exchange(&run->external.has_lost_opaque, false) ||
           run->external.opaque_end > OVERFLOW_CELL;
}
