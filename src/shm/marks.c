#include "shm/marks.h"

#include "shm/runs.h"

/* A cell is a part of a hash above a run id, and is free once that run has ended. A mark goes into
 * the emptier of two buckets, which lie in one page. */
enum { BUCKET_CELLS = 8, PAGE_CELLS = SHM_PAGE / sizeof(uint64_t), REMOVAL_PAGES = 32 };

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
                         hash >> 32 << 32};
}

/* Whether the mark is in the table afterwards. It takes none of a bucket's last `spared` cells. */
static bool put(struct shm *shm, const struct spot *spot, uint32_t run_id, unsigned spared)
{
    for (;;) {
        _Atomic uint64_t *free_cell[2] = {NULL, NULL};
        uint64_t old[2] = {0, 0};
        unsigned free_count[2] = {0, 0};
        for (size_t i = 0; i < 2 * BUCKET_CELLS; i++) {
            uint64_t cell = spot->buckets[i % 2][i / 2];
            if (cell == (spot->tag | run_id))
                return true;
            if (!run_by_id(shm, (uint32_t)cell) && free_count[i % 2]++ == 0) {
                free_cell[i % 2] = &spot->buckets[i % 2][i / 2];
                old[i % 2] = cell;
            }
        }
        size_t emptier = free_count[1] > free_count[0];
        if (free_count[emptier] <= spared)
            return false;
        if (atomic_compare_exchange_strong(free_cell[emptier], &old[emptier], spot->tag | run_id))
            return true;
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

/* The next change is stamped by the server's clock or by this node's, so the earlier one counts. */
void mark_set(struct shm *shm, uint32_t run_id, const struct attrs *attrs, enum mark mark)
{
    struct run *run = run_by_id(shm, run_id);
    struct spot spot = spot_of(shm, attrs->id, mark);
    int64_t now = (int64_t)(clock_read(CLOCK_REALTIME_COARSE) / SECOND);
    int64_t changed = attrs->ctime.sec < now ? attrs->ctime.sec : now;
    if (!(shm->marks_ever_set >> mark & 1))
        shm->marks_ever_set |= 1U << mark;
    if (!run || has_overflowed(run, attrs->id, changed, mark) ||
        put(shm, &spot, run_id, changed >= now - LATELY ? SPARED_CELLS : 0))
        return;
    if (mark == MARK_REMOVED) {
        uint32_t turn = shm->removals_marked++;
        spot.buckets[turn % 2][turn / 2 % BUCKET_CELLS] = spot.tag | run_id;
        return;
    }
    shm->marks_have_overflowed = true;
    run->marks.devices |= device_bit(attrs->id);
    atomic_raise(&run->marks.overflow[mark], overflow_of(changed));
}

bool mark_is_set(struct shm *shm, struct inode_id id, enum mark mark)
{
    if (!(shm->marks_ever_set >> mark & 1)) /* this spares a miss in the CPU's cache */
        return false;
    struct spot spot = spot_of(shm, id, mark);
    for (size_t i = 0; i < 2 * BUCKET_CELLS; i++) {
        uint64_t cell = spot.buckets[i % 2][i / 2];
        if (cell >> 32 << 32 == spot.tag && run_by_id(shm, (uint32_t)cell))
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
