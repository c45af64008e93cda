/* Tables of entries that are reused: what the names, files and block maps of the shared index are
 * made of.
 *
 * Any process may be killed or stopped at any instruction, so nothing is locked and nobody is
 * waited for. A reader never holds an entry. It copies what it needs, and then checks that the
 * entry's generation has not moved. These invariants make that safe:
 *
 *   1. Any entry may be forgotten at any moment. To all readers it is then gone for good, and a
 *      later entry in its slot has another generation.
 *   2. An entry is written only by the one thread that took its slot, and only before it is live.
 *      Afterwards its body is constant.
 *   3. The header and the cells of a live entry change by compare-and-swap alone, and each holds
 *      the generation. A writer that was stopped for long therefore cannot harm a later entry.
 *   4. A live entry is in each index of its table, in one of the two buckets that its hash names.
 *      An index may also point to slots that hold something else by now.
 *   5. A handle holds only 11 bits of the generation, and a slot is reused at most once in a lap
 *      of the clock hand. The epoch moves every 1024 laps, so a handle that was stored with a
 *      check which still counts cannot have come to mean another entry.
 *
 * A thread that is killed while it fills an entry takes that one slot out of use for good.
 *
 * The filler's stores have release order. All other accesses are sequentially consistent. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct shm;

/* Test builds stop at once where an invariant is broken. */
#if defined(HITHER_ASSERTIONS)
#define SHM_ASSERT(condition) ((condition) ? (void)0 : __builtin_trap())
#else
#define SHM_ASSERT(condition) ((void)sizeof(condition))
#endif

enum {
    HANDLE_SLOT_BITS = 21,
    ENTRY_STATE_BITS = 38, /* of the header, for the table's user */
    ENTRY_CELL_BITS = 48,
    ENTRY_BODY_MAX = 11,  /* words */
    TABLE_MATCH_END = 33, /* the cursor of table_next_match stays below this */
};

/* A short name for an entry: its slot, below the low bits of its generation. 0 is "none". */
typedef uint32_t handle_t;

/* A dense number that private arrays may be indexed by. */
static inline uint32_t handle_slot(handle_t handle)
{
    return handle & ((1U << HANDLE_SLOT_BITS) - 1);
}

enum table_id { TABLE_NAMES, TABLE_FILES, TABLE_BLOCKS, TABLE_COUNT };

/* A table's place in the shared index. The plain fields are written when that is created. */
struct table {
    uint64_t entries, indexes; /* offsets from the start of the shared index */
    uint32_t capacity;         /* slots, which count from 1 */
    uint32_t buckets;          /* of each index */
    _Atomic uint64_t hand;     /* the steps that the clock hand has taken; any adder moves it */
    _Atomic uint64_t era;      /* laps / 1024, as of the last time that they moved the epoch */
    atomic_bool has_forgotten; /* set before the first entry is */
};

/* A reference to one generation of one slot. It stays safe to use after the entry is gone. */
struct entry {
    _Atomic uint64_t *words; /* the header, then the cells, then the body */
    uint32_t slot, generation;
};

/* What the clock hand is to do with a live entry. */
enum worth {
    WORTH_NOTHING, /* take it, however lately it was used */
    WORTH_USUAL,   /* take it unless it has been used since the hand last passed */
    WORTH_KEEPING, /* pass it by */
};

/* What a module says about its table. */
struct table_kind {
    enum table_id id;
    unsigned cells, body_words, index_count;
    uint64_t (*hash)(const uint64_t *body, unsigned index);
    /* Whether two bodies with the same hash in index 0 stand for the same thing, so that the live
     * `entry`, whose body is `a`, makes a new one needless. */
    bool (*is_same)(struct entry entry, const uint64_t *a, const uint64_t *b);
    enum worth (*worth)(struct shm *shm, struct entry entry);
    /* Says whether an entry with this state may go. It may first do what that takes. If it changes
     * the state, it is asked again. It may be NULL. */
    bool (*may_forget)(struct shm *shm, struct entry entry, uint64_t state);
};

/* Places a table of `capacity` entries at `*end`, and moves that past it. */
void table_place(struct table *table, const struct table_kind *kind, uint32_t capacity,
                 uint64_t *end);

/* Finds the entry that a handle names, unless it is gone. */
bool table_entry(struct shm *shm, const struct table_kind *kind, handle_t handle,
                 struct entry *out);

/* The same, but it also copies the body, and notes a use as entry_touch does. */
bool table_read(struct shm *shm, const struct table_kind *kind, handle_t handle, unsigned passes,
                struct entry *out, uint64_t *body);

/* Finds the live entry that is the same as `body`. */
bool table_find(struct shm *shm, const struct table_kind *kind, const uint64_t *body,
                struct entry *out);

/* The same, but adds one if there is none, with this state and with cells of 0. That makes the
 * table forget another once it is full. False if every entry is worth keeping. */
bool table_add(struct shm *shm, const struct table_kind *kind, const uint64_t *body, uint64_t state,
               struct entry *out);

/* Forgets an entry out of the hand's turn. Its slot stays free until the hand comes to it. */
void table_forget(struct shm *shm, const struct table_kind *kind, struct entry entry);

/* Goes through the live entries that may have `hash` in an index, and copies each one's body.
 * `*cursor` starts at 0. */
bool table_next_match(struct shm *shm, const struct table_kind *kind, unsigned index, uint64_t hash,
                      uint32_t *cursor, struct entry *out, uint64_t *body);

/* Goes through all live entries. `*cursor` starts at 0. */
bool table_next(struct shm *shm, const struct table_kind *kind, uint32_t *cursor,
                struct entry *out);

/* For tests, while nobody changes the table: the number of live entries that break invariant 4. */
size_t table_count_unindexed(struct shm *shm, const struct table_kind *kind);

static inline handle_t entry_handle(struct entry entry)
{
    return entry.generation << HANDLE_SLOT_BITS | entry.slot;
}

/* Notes a use, which saves the entry from the next `passes` of the clock hand: 1 or 2. */
void entry_touch(struct entry entry, unsigned passes);

/* These three read the body, the state in the header, and a cell. False if the entry is gone. */
bool entry_body(struct entry entry, const struct table_kind *kind, uint64_t *body);
bool entry_state(struct entry entry, uint64_t *state);
bool entry_cell(struct entry entry, unsigned cell, uint64_t *value);

/* These two replace `old`, which was read with the functions above. False if it has changed since,
 * or the entry is gone. */
bool entry_swap_state(struct entry entry, uint64_t old, uint64_t state);
bool entry_swap_cell(struct entry entry, unsigned cell, uint64_t old, uint64_t value);

/* Replaces the bits of `mask` in the state. Returns the old state, or `if_gone`. */
uint64_t entry_change_state(struct entry entry, uint64_t mask, uint64_t bits, uint64_t if_gone);

/* The same for a cell. */
void entry_change_cell(struct entry entry, unsigned cell, uint64_t mask, uint64_t bits);

/* Raises a cell to `value`, unless it is higher already. */
void entry_raise_cell(struct entry entry, unsigned cell, uint64_t value);
