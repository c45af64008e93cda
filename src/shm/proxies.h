/* Proxies: the helper holds the read locks of an SQLite database while the job queries it without
 * pause, and the job's transactions borrow them. That spares each transaction its round trips where
 * no local one is possible, as in WAL mode or with a partial copy. To other processes and nodes, a
 * proxy is one more reader that follows SQLite's rules.
 *
 * It ends when it has gone unused for a moment, when it finds a writer, or when it is recalled. A
 * job recalls it before it writes the database, and before it tells the outside anything, so that
 * nobody who has been told that a query is over finds its lock still there.
 *
 * A borrower enters itself and then looks at `is_open`. The helper clears that and then looks for
 * borrowers, so one of the two sees the other. prefetch/proxy.h is the helper's side. */
#pragma once

#include "shm/shm.h"

enum proxy_phase {
    PROXY_FREE,
    PROXY_CONNECTED, /* it may hold what an idle connection in WAL mode does */
    PROXY_READING,   /* it may hold what a read transaction does */
    PROXY_WANTED,    /* no thread of the helper has taken it up yet */
    PROXY_FILLING,
};

enum { BORROWER_SHIFT = 2 };

/* The process in an entry of `borrowers`. */
static inline int borrower_id(uint32_t entry)
{
    return (int)(entry >> BORROWER_SHIFT);
}

/* How long a proxy may go unused before it ends, on storage with this round trip. */
static inline usec_t proxy_idle_limit(usec_t round_trip)
{
    return max_u64(100 * MILLISECOND, 10 * round_trip);
}

/* Asks for a proxy, unless the database has one or has lately had one in vain. */
void proxy_ask(struct shm *shm, struct run *run, struct inode_id database, handle_t name);

/* The run's proxy for the database, in whatever phase but PROXY_FREE, or NULL. */
struct proxy *proxy_find(struct run *run, struct inode_id database);

/* Whether any run has one. */
bool proxy_exists(struct shm *shm, struct inode_id database);

/* What one process has borrowed. */
struct loan {
    struct proxy *proxy; /* NULL if nothing */
    _Atomic uint32_t *cell;
};

/* Borrows the locks of `phase`, in addition to those that the loan has. If that is refused, the
 * loan stays as it was. */
bool proxy_borrow(struct shm *shm, struct run *run, struct inode_id database,
                  enum proxy_phase phase, struct loan *loan);

/* Gives back what goes beyond `phase`, which with PROXY_FREE is all. */
void proxy_give_back(struct shm *shm, struct loan *loan, enum proxy_phase phase);

/* Whether its thread lives, and so still has the locks that it has lent. */
bool proxy_is_alive(struct proxy *proxy);

/* The most that a living process has borrowed. */
enum proxy_phase proxy_needed(struct proxy *proxy);

/* These end the run's proxies, or those of all runs for one database. They wait until only borrowed
 * locks are left. */
void proxies_recall(struct shm *shm, struct run *run);
void proxies_recall_database(struct shm *shm, struct inode_id database);

/* Moves a proxy on, and wakes those who wait for that. */
void proxy_set_phase(struct run *run, struct proxy *proxy, enum proxy_phase phase);

/* A hash of what a write to the database changes. */
uint64_t proxy_version_of(const struct attrs *attrs);
