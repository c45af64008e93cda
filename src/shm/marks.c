#include "shm/marks.h"

#include "shm/runs.h"
#include "sys/raw.h"

#include <errno.h>

/* A cell is a part of a hash, above the kind of its term, above 32 bits that say which term that
 * is. It is free once the term has ended. A mark goes into the emptier of two buckets, which lie in
 * one page. */
enum { BUCKET_CELLS = 8, PAGE_CELLS = SHM_PAGE / sizeof(uint64_t), REMOVAL_PAGES = 32 };
enum { KIND_SHIFT = 32, TAG_SHIFT = 34 };

enum term_kind {
    OF_RUN,     /* the bits are its id */
    OF_PROCESS, /* they are its id */
    LIFTABLE,   /* the same, and the process may lift it; one process may have several of these */
    TIMED,      /* they are its end, in TICKs */
};
enum { OF_DIR = 1 << 30 }; /* beside a process id: the mark does not linger */
enum { TICK = SECOND / 8, LINGER = 2 * SECOND };

/* A file with more writers, such as a job's log, is marked for the whole run. */
enum { MOST_WRITERS = 6 };

/* The mark of a file that has just changed loses little by overflowing, so it leaves this many
 * cells of a bucket to others. */
enum { SPARED_CELLS = 2, LATELY = 2 /* seconds */ };

/* Where a mark belongs. */
struct spot {
    _Atomic uint64_t *buckets[2];
    uint64_t tag;
};

static uint64_t page_count(uint32_t capacity)
{
    return capacity / PAGE_CELLS + 1;
}

uint64_t marks_place(uint32_t capacity, uint64_t *end)
{
    return shm_place(end, (REMOVAL_PAGES + page_count(capacity)) * SHM_PAGE);
}

static struct spot spot_of(struct shm *shm, struct inode_id id, enum mark mark)
{
    uint64_t hash = hash_mix(hash_inode(id), mark);
    uint32_t bits = (uint32_t)hash / PAGE_CELLS / BUCKET_CELLS;
    uint64_t page = mark == MARK_REMOVED ? bits % REMOVAL_PAGES
                                         : REMOVAL_PAGES + bits % page_count(shm->capacity);
    _Atomic uint64_t *cells = shm_part(shm, shm->marks + page * SHM_PAGE);
    return (struct spot){{cells + hash * BUCKET_CELLS % PAGE_CELLS,
                          cells + hash / (PAGE_CELLS / BUCKET_CELLS) * BUCKET_CELLS % PAGE_CELLS},
                         hash >> TAG_SHIFT << TAG_SHIFT};
}

static uint64_t term_of(enum term_kind kind, uint32_t which)
{
    return (uint64_t)kind << KIND_SHIFT | which;
}

static enum term_kind kind_in(uint64_t cell)
{
    return (enum term_kind)(cell >> KIND_SHIFT & 3);
}

static uint64_t tag_in(uint64_t cell)
{
    return cell >> TAG_SHIFT << TAG_SHIFT;
}

static uint64_t lingering(struct shm *shm, uint64_t cell)
{
    return tag_in(cell) | term_of(TIMED, (uint32_t)((shm_now(shm) + LINGER) / TICK + 1));
}

/* Whether the term of `cell`, which was read from `place`, goes on. Whoever finds that its process
 * has ended lets it linger. */
static bool lasts(struct shm *shm, _Atomic uint64_t *place, uint64_t cell)
{
    if (kind_in(cell) == OF_RUN)
        return run_by_id(shm, (uint32_t)cell);
    if (kind_in(cell) == TIMED)
        return shm_now(shm) / TICK < (uint32_t)cell;
    if (SYS(SYS_kill, cell % OF_DIR, 0) != -ESRCH || !shm_own_pid(shm))
        return true;
    if (cell & OF_DIR)
        return false;
    (void)atomic_compare_exchange_strong(place, &cell, lingering(shm, cell));
    return true;
}

/* What the two buckets of a spot hold. */
struct buckets {
    struct candidate {
        _Atomic uint64_t *place;
        uint64_t cell;
    } first_free[2], lingering; /* the last is of this very mark */
    unsigned free_count[2], writers;
    bool is_covered; /* a mark is there that lasts at least as long as the new one */
};

static struct buckets look_into(struct shm *shm, const struct spot *spot, uint32_t run_id,
                                uint64_t term)
{
    struct buckets seen = {0};
    for (size_t i = 0; i < 2 * BUCKET_CELLS && !seen.is_covered; i++) {
        struct candidate found = {&spot->buckets[i % 2][i / 2], spot->buckets[i % 2][i / 2]};
        seen.is_covered = found.cell == (spot->tag | term_of(OF_RUN, run_id)) ||
                          (found.cell == (spot->tag | term) && kind_in(term) != LIFTABLE);
        bool is_free = !seen.is_covered && !lasts(shm, found.place, found.cell);
        if (is_free && seen.free_count[i % 2]++ == 0)
            seen.first_free[i % 2] = found;
        if (is_free || tag_in(found.cell) != spot->tag)
            continue;
        found.cell = *found.place;
        if (found.cell >> KIND_SHIFT == (spot->tag | term_of(TIMED, 0)) >> KIND_SHIFT)
            seen.lingering = found;
        else
            seen.writers++;
    }
    return seen;
}

/* Whether the mark is in the table afterwards. It takes none of a bucket's last `spared` cells.
 * `*taken` is set to the cell that it has taken, if any. */
static bool put(struct shm *shm, const struct spot *spot, uint32_t run_id, uint64_t term,
                unsigned spared, _Atomic uint64_t **taken)
{
    for (;;) {
        struct buckets seen = look_into(shm, spot, run_id, term);
        if (seen.is_covered)
            return true;
        size_t emptier = seen.free_count[1] > seen.free_count[0];
        if (!seen.lingering.place && (seen.free_count[emptier] <= spared ||
                                      (kind_in(term) != OF_RUN && seen.writers >= MOST_WRITERS)))
            return false;
        struct candidate choice = seen.lingering.place ? seen.lingering : seen.first_free[emptier];
        if (atomic_compare_exchange_strong(choice.place, &choice.cell, spot->tag | term)) {
            *taken = choice.place;
            return true;
        }
    }
}

/* A time as it is kept in `overflow`. One before 1970 stands for all. */
static uint64_t overflow_of(int64_t changed)
{
    return changed > 0 ? (uint64_t)(INT64_MAX - changed) + 1 : UINT64_MAX;
}

static uint64_t device_bit(struct inode_id id)
{
    return UINT64_C(1) << hash_mix(0, id.dev) % 64;
}

static bool has_overflowed(const struct run *run, struct inode_id id, int64_t changed,
                           enum mark mark)
{
    return run->marks.overflow[mark] >= overflow_of(changed) && run->marks.devices & device_bit(id);
}

/* Returns the cell that a mark of a process has taken, if any. The next change is stamped by the
 * server's clock or by this node's, so the earlier one counts. */
static _Atomic uint64_t *set(struct shm *shm, uint32_t run_id, const struct attrs *attrs,
                             enum mark mark, enum term_kind kind)
{
    struct run *run = run_by_id(shm, run_id);
    struct spot spot = spot_of(shm, attrs->id, mark);
    int64_t now = (int64_t)(clock_read(CLOCK_REALTIME_COARSE) / SECOND);
    int64_t changed = attrs->ctime.sec < now ? attrs->ctime.sec : now;
    if (!(shm->marks_ever_set >> mark & 1))
        shm->marks_ever_set |= 1U << mark;
    if (!run || has_overflowed(run, attrs->id, changed, mark))
        return NULL;
    _Atomic uint64_t *taken = NULL;
    uint32_t pid = kind == OF_RUN ? 0 : shm_own_pid(shm);
    if (pid && put(shm, &spot, run_id, term_of(kind, pid | (S_ISDIR(attrs->mode) ? OF_DIR : 0U)),
                   SPARED_CELLS + 1, &taken))
        return taken;
    if (put(shm, &spot, run_id, term_of(OF_RUN, run_id), changed >= now - LATELY ? SPARED_CELLS : 0,
            &taken))
        return NULL;
    if (mark == MARK_REMOVED) {
        uint32_t turn = shm->removals_marked++;
        spot.buckets[turn % 2][turn / 2 % BUCKET_CELLS] = spot.tag | term_of(OF_RUN, run_id);
        return NULL;
    }
    shm->marks_have_overflowed = true;
    run->marks.devices |= device_bit(attrs->id);
    atomic_raise(&run->marks.overflow[mark], overflow_of(changed));
    return NULL;
}

void mark_set(struct shm *shm, uint32_t run_id, const struct attrs *attrs, enum mark mark)
{
    (void)set(shm, run_id, attrs, mark, OF_RUN);
}

void mark_set_for_process(struct shm *shm, uint32_t run_id, const struct attrs *attrs,
                          enum mark mark)
{
    (void)set(shm, run_id, attrs, mark, OF_PROCESS);
}

static _Atomic uint64_t *first_cell(struct shm *shm)
{
    return shm_part(shm, shm->marks);
}

/* The pages for MARK_REMOVED come first, so no other mark has cell 0. */
uint32_t mark_set_for_now(struct shm *shm, uint32_t run_id, const struct attrs *attrs,
                          enum mark mark)
{
    _Atomic uint64_t *taken = set(shm, run_id, attrs, mark, LIFTABLE);
    return taken ? (uint32_t)(taken - first_cell(shm)) : 0;
}

void mark_lift(struct shm *shm, uint32_t which, bool lingers)
{
    _Atomic uint64_t *place = first_cell(shm) + which;
    uint64_t cell = tag_in(*place) | term_of(LIFTABLE, shm_own_pid(shm));
    if (which)
        (void)atomic_compare_exchange_strong(place, &cell, lingers ? lingering(shm, cell) : 0);
}

bool mark_is_set(struct shm *shm, struct inode_id id, enum mark mark)
{
    if (!(shm->marks_ever_set >> mark & 1)) /* this spares a miss in the CPU's cache */
        return false;
    struct spot spot = spot_of(shm, id, mark);
    for (size_t i = 0; i < 2 * BUCKET_CELLS; i++) {
        _Atomic uint64_t *place = &spot.buckets[i % 2][i / 2];
        uint64_t cell = *place;
        if (tag_in(cell) == spot.tag && lasts(shm, place, cell))
            return true;
    }
    return false;
}

bool mark_may_be_set(struct shm *shm, struct inode_id id, const struct file_time *ctime,
                     enum mark mark)
{
    for (uint32_t slot = 0; shm->marks_have_overflowed && slot < shm->slots_used; slot++)
        if (shm->runs[slot].id &&
            has_overflowed(&shm->runs[slot], id, ctime ? ctime->sec : INT64_MAX, mark))
            return true;
    return mark_is_set(shm, id, mark);
}
