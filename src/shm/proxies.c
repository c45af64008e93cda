#include "shm/proxies.h"

#include "shm/events.h"
#include "sys/raw.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>

enum { PHASE_MASK = (1 << BORROWER_SHIFT) - 1 };
enum { WAIT_SLICE = 20 * MILLISECOND, STOPPED_FOR = 5 * SECOND };

_Static_assert(RUN_PROXIES <= 32, "each has a bit in busy_proxies");

static uint32_t bit_of(const struct run *run, const struct proxy *proxy)
{
    return UINT32_C(1) << (proxy - run->proxies);
}

/* The one that is or was this database's, or else the free one that has gone unused the longest. */
static struct proxy *place_for(struct run *run, uint64_t database)
{
    struct proxy *spare = NULL;
    for (size_t i = 0; i < RUN_PROXIES; i++) {
        struct proxy *proxy = &run->proxies[(database + i) % RUN_PROXIES];
        if (proxy->database == database)
            return proxy;
        if (proxy->phase == PROXY_FREE && (!spare || proxy->last_use < spare->last_use))
            spare = proxy;
    }
    return spare;
}

void proxy_ask(struct shm *shm, struct run *run, struct inode_id database, handle_t name)
{
    uint64_t hash = hash_inode(database);
    struct proxy *proxy = place_for(run, hash);
    if (!proxy || (proxy->database == hash && shm_now(shm) < proxy->not_before) ||
        !atomic_compare_exchange_strong(&proxy->phase, &(uint32_t){PROXY_FREE}, PROXY_FILLING))
        return;
    proxy->database = hash;
    proxy->name = name;
    proxy->is_recalled = false;
    proxy->must_tidy = false;
    proxy->loans = 0;
    proxy->last_use = shm_now(shm);
    run->busy_proxies |= bit_of(run, proxy);
    proxy->phase = PROXY_WANTED;
    event_wake(run);
}

struct proxy *proxy_find(struct run *run, struct inode_id database)
{
    uint64_t hash = hash_inode(database);
    for (uint32_t busy = run->busy_proxies; busy; busy &= busy - 1) {
        struct proxy *proxy = &run->proxies[__builtin_ctz(busy)];
        if (proxy->database == hash && proxy->phase != PROXY_FREE)
            return proxy;
    }
    return NULL;
}

bool proxy_exists(struct shm *shm, struct inode_id database)
{
    for (uint32_t slot = 0; slot < shm->slots_used; slot++)
        if (shm->runs[slot].id && proxy_find(&shm->runs[slot], database))
            return true;
    return false;
}

static _Atomic uint32_t *take_cell(struct proxy *proxy, uint32_t entry)
{
    for (size_t i = 0; i < PROXY_BORROWERS; i++) {
        _Atomic uint32_t *cell =
            &proxy->borrowers[((entry >> BORROWER_SHIFT) + i) % PROXY_BORROWERS];
        if (atomic_compare_exchange_strong(cell, &(uint32_t){0}, entry))
            return cell;
    }
    return NULL;
}

bool proxy_borrow(struct shm *shm, struct run *run, struct inode_id database,
                  enum proxy_phase phase, struct loan *loan)
{
    struct proxy *proxy = loan->proxy ? loan->proxy : proxy_find(run, database);
    uint32_t pid = proxy && proxy->is_open ? shm_own_pid(shm) : 0;
    if (!pid)
        return false;
    uint32_t entry = pid << BORROWER_SHIFT | phase;
    _Atomic uint32_t *cell = loan->proxy ? loan->cell : take_cell(proxy, entry);
    if (!cell)
        return false;
    uint32_t before = loan->proxy ? atomic_exchange(cell, entry) : 0;
    if (!proxy->is_open || proxy->is_recalled || proxy->database != hash_inode(database) ||
        !proxy_is_alive(proxy)) {
        *cell = before;
        return false;
    }
    *loan = (struct loan){proxy, cell};
    proxy->loans++;
    proxy->last_use = shm_now(shm);
    return true;
}

void proxy_give_back(struct shm *shm, struct loan *loan, enum proxy_phase phase)
{
    struct proxy *proxy = loan->proxy;
    if (!proxy)
        return;
    proxy->last_use = shm_now(shm);
    *loan->cell = phase == PROXY_FREE ? 0 : (*loan->cell & ~(uint32_t)PHASE_MASK) | phase;
    if (phase == PROXY_FREE)
        *loan = (struct loan){0};
    if (!proxy->is_open)
        futex_wake(&proxy->is_recalled);
}

/* A robust mutex starts with its futex, from which the kernel takes the owner's id before it closes
 * a dying process's files. The library cannot count on having pthread_mutex_trylock. */
bool proxy_is_alive(struct proxy *proxy)
{
    return *(_Atomic uint32_t *)(void *)&proxy->life & FUTEX_TID_MASK;
}

enum proxy_phase proxy_needed(struct proxy *proxy)
{
    uint32_t most = PROXY_FREE;
    for (size_t i = 0; i < PROXY_BORROWERS; i++) {
        uint32_t entry = proxy->borrowers[i];
        if (entry && SYS(SYS_kill, borrower_id(entry), 0) != -ESRCH)
            most = (uint32_t)max_u64(most, entry & PHASE_MASK);
    }
    return (enum proxy_phase)most;
}

/* The bit goes first, since whoever asks for the next proxy sets it again. */
void proxy_set_phase(struct run *run, struct proxy *proxy, enum proxy_phase phase)
{
    if (phase == PROXY_FREE)
        run->busy_proxies &= ~bit_of(run, proxy);
    proxy->phase = phase;
    futex_wake(&proxy->phase);
}

/* A thread that has died takes a moment to release them. */
static bool may_hold_locks(const struct shm *shm, struct proxy *proxy)
{
    return proxy_is_alive(proxy) ||
           (shm_own_pid(shm) && SYS(SYS_tgkill, proxy->helper, proxy->thread, 0) == 0);
}

/* A helper that has been stopped would keep writers out for good, so it is ended. */
static void recall(struct shm *shm, struct run *run, struct proxy *proxy)
{
    proxy->is_recalled = true;
    futex_wake(&proxy->is_recalled);
    if (atomic_compare_exchange_strong(&proxy->phase, &(uint32_t){PROXY_WANTED}, PROXY_FILLING))
        proxy_set_phase(run, proxy, PROXY_FREE);
    usec_t began = shm_now(shm);
    for (uint32_t phase; (phase = proxy->phase) <= PROXY_READING && phase > proxy_needed(proxy) &&
                         proxy->is_recalled && may_hold_locks(shm, proxy);) {
        (void)futex_wait(&proxy->phase, phase, WAIT_SLICE);
        usec_t silence = shm_now(shm) - min_u64(shm_now(shm), max_u64(began, run->helper.alive_at));
        if (silence > 2 * STOPPED_FOR)
            break;
        if (silence > STOPPED_FOR && proxy_is_alive(proxy) && proxy->helper && shm_own_pid(shm))
            (void)SYS(SYS_kill, proxy->helper, SIGKILL);
    }
}

void proxies_recall(struct shm *shm, struct run *run)
{
    for (uint32_t busy = run->busy_proxies; busy; busy &= busy - 1)
        recall(shm, run, &run->proxies[__builtin_ctz(busy)]);
}

void proxies_recall_database(struct shm *shm, struct inode_id database)
{
    for (struct run *run = shm->runs; run < shm->runs + shm->slots_used; run++)
        for (uint32_t busy = run->id ? run->busy_proxies : 0; busy; busy &= busy - 1)
            if (run->proxies[__builtin_ctz(busy)].database == hash_inode(database))
                recall(shm, run, &run->proxies[__builtin_ctz(busy)]);
}

uint64_t proxy_version_of(const struct attrs *attrs)
{
    return hash_mix(hash_mix(attrs->size, (uint64_t)attrs->mtime.sec), attrs->mtime.nsec);
}
