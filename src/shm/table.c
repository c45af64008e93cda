#include "shm/table.h"

#include "shm/shm.h"

/* A header is, from its low end: the state, the credit, the phase and the generation. The credit is
 * the number of passes of the clock hand that the entry will outlast. */
enum {
    CREDIT_SHIFT = ENTRY_STATE_BITS,
    PHASE_SHIFT = CREDIT_SHIFT + 2,
    GENERATION_SHIFT = PHASE_SHIFT + 2,
    MOST_CREDIT = 2,
    LAPS_PER_ERA = 1 << (32 - HANDLE_SLOT_BITS - 1),
};

enum phase { PHASE_FREE, PHASE_FILLING, PHASE_LIVE };

/* A link in an index is a part of the hash above a slot. An entry goes into the emptier of two
 * buckets, which lie in one page so that a lookup touches no more. */
enum { BUCKET_LINKS = 16, PAGE_BUCKETS = SHM_PAGE / (BUCKET_LINKS * sizeof(uint32_t)) };

enum { ADD_TRIES = 8 };

_Static_assert(2 * BUCKET_LINKS < TABLE_MATCH_END, "a cursor counts the links of two buckets");

static const uint64_t state_mask = (UINT64_C(1) << ENTRY_STATE_BITS) - 1;
static const uint64_t cell_mask = (UINT64_C(1) << ENTRY_CELL_BITS) - 1;

static uint32_t generation_in(uint64_t header)
{
    return (uint32_t)(header >> GENERATION_SHIFT);
}

static enum phase phase_in(uint64_t header)
{
    return (enum phase)(header >> PHASE_SHIFT & 3);
}

static unsigned credit_in(uint64_t header)
{
    return header >> CREDIT_SHIFT & 3;
}

static uint64_t header_of(uint32_t generation, enum phase phase, uint64_t state)
{
    return (uint64_t)generation << GENERATION_SHIFT | (uint64_t)phase << PHASE_SHIFT | state;
}

static bool is_live(struct entry entry, uint64_t header)
{
    return header >> PHASE_SHIFT == header_of(entry.generation, PHASE_LIVE, 0) >> PHASE_SHIFT;
}

static uint64_t tagged(struct entry entry, uint64_t value)
{
    SHM_ASSERT(value <= cell_mask);
    return (uint64_t)entry.generation << ENTRY_CELL_BITS | value;
}

static size_t entry_size(const struct table_kind *kind)
{
    return (1 + kind->cells + kind->body_words) * sizeof(uint64_t);
}

/* The indexes are at most seven eighths full. */
void table_place(struct table *table, const struct table_kind *kind, uint32_t capacity,
                 uint64_t *end)
{
    SHM_ASSERT(handle_slot(capacity) == capacity && kind->body_words <= ENTRY_BODY_MAX);
    uint32_t pages = (capacity + capacity / 7) / (PAGE_BUCKETS * BUCKET_LINKS) + 1;
    table->capacity = capacity;
    table->buckets = pages * PAGE_BUCKETS;
    table->indexes = shm_place(end, (uint64_t)pages * SHM_PAGE * kind->index_count);
    table->entries = shm_place(end, (capacity + 1) * entry_size(kind));
}

/* Returns the header of a slot, and a reference to the generation that is in it. */
static uint64_t look_at(struct shm *shm, const struct table_kind *kind, uint32_t slot,
                        struct entry *out)
{
    const struct table *table = &shm->tables[kind->id];
    SHM_ASSERT(slot >= 1 && slot <= table->capacity);
    _Atomic uint64_t *words = shm_part(shm, table->entries + slot * entry_size(kind));
    uint64_t header = words[0];
    *out = (struct entry){words, slot, generation_in(header)};
    return header;
}

bool table_entry(struct shm *shm, const struct table_kind *kind, handle_t handle, struct entry *out)
{
    uint32_t slot = handle_slot(handle);
    return slot && slot <= shm->tables[kind->id].capacity &&
           phase_in(look_at(shm, kind, slot, out)) == PHASE_LIVE && entry_handle(*out) == handle;
}

bool table_next(struct shm *shm, const struct table_kind *kind, uint32_t *cursor, struct entry *out)
{
    const struct table *table = &shm->tables[kind->id];
    while (*cursor < min_u64(table->capacity, table->hand))
        if (phase_in(look_at(shm, kind, ++*cursor, out)) == PHASE_LIVE)
            return true;
    return false;
}

void entry_touch(struct entry entry, unsigned passes)
{
    SHM_ASSERT(passes <= MOST_CREDIT);
    for (uint64_t old = entry.words[0]; is_live(entry, old) && credit_in(old) < passes;) {
        uint64_t raised = old + ((uint64_t)(passes - credit_in(old)) << CREDIT_SHIFT);
        if (atomic_compare_exchange_weak(entry.words, &old, raised))
            return;
    }
}

static void copy_body(struct entry entry, const struct table_kind *kind, uint64_t *body)
{
    const _Atomic uint64_t *from = entry.words + 1 + kind->cells;
    for (size_t i = 0, count = kind->body_words; i < count; i++)
        body[i] = from[i];
}

bool entry_body(struct entry entry, const struct table_kind *kind, uint64_t *body)
{
    copy_body(entry, kind, body);
    return is_live(entry, entry.words[0]);
}

__attribute__((flatten)) bool table_read(struct shm *shm, const struct table_kind *kind,
                                         handle_t handle, unsigned passes, struct entry *out,
                                         uint64_t *body)
{
    struct entry entry;
    if (!table_entry(shm, kind, handle, &entry) || !entry_body(entry, kind, body))
        return false;
    entry_touch(entry, passes);
    *out = entry;
    return true;
}

bool entry_state(struct entry entry, uint64_t *state)
{
    uint64_t header = entry.words[0];
    *state = header & state_mask;
    return is_live(entry, header);
}

bool entry_cell(struct entry entry, unsigned cell, uint64_t *value)
{
    uint64_t word = entry.words[1 + cell];
    bool is_there = is_live(entry, entry.words[0]);
    *value = is_there ? word & cell_mask : 0;
    SHM_ASSERT(!is_there || word == tagged(entry, *value));
    return is_there;
}

bool entry_swap_state(struct entry entry, uint64_t old, uint64_t state)
{
    SHM_ASSERT(state <= state_mask);
    for (uint64_t header = entry.words[0]; is_live(entry, header) && (header & state_mask) == old;)
        if (atomic_compare_exchange_weak(entry.words, &header, (header & ~state_mask) | state))
            return true;
    return false;
}

bool entry_swap_cell(struct entry entry, unsigned cell, uint64_t old, uint64_t value)
{
    uint64_t expected = tagged(entry, old);
    return atomic_compare_exchange_strong(&entry.words[1 + cell], &expected, tagged(entry, value));
}

uint64_t entry_change_state(struct entry entry, uint64_t mask, uint64_t bits, uint64_t if_gone)
{
    for (uint64_t old; entry_state(entry, &old);)
        if ((old & mask) == bits || entry_swap_state(entry, old, (old & ~mask) | bits))
            return old;
    return if_gone;
}

void entry_change_cell(struct entry entry, unsigned cell, uint64_t mask, uint64_t bits)
{
    for (uint64_t old; entry_cell(entry, cell, &old);)
        if (entry_swap_cell(entry, cell, old, (old & ~mask) | bits))
            return;
}

void entry_raise_cell(struct entry entry, unsigned cell, uint64_t value)
{
    for (uint64_t old; entry_cell(entry, cell, &old) && old < value;)
        if (entry_swap_cell(entry, cell, old, value))
            return;
}

/* The two buckets of a hash in one index, and the part of it that their links hold. */
struct buckets {
    _Atomic uint32_t *links[2];
    uint32_t tag;
};

static struct buckets buckets_of(struct shm *shm, const struct table_kind *kind, unsigned index,
                                 uint64_t hash)
{
    const struct table *table = &shm->tables[kind->id];
    _Atomic uint32_t *links = shm_part(shm, table->indexes);
    size_t first = (size_t)index * table->buckets + ((hash >> 32) * table->buckets >> 32);
    size_t second = first ^ (hash % PAGE_BUCKETS | 1);
    return (struct buckets){{links + first * BUCKET_LINKS, links + second * BUCKET_LINKS},
                            (uint32_t)hash >> HANDLE_SLOT_BITS << HANDLE_SLOT_BITS};
}

static _Atomic uint32_t *link_at(const struct buckets *buckets, uint32_t place)
{
    return &buckets->links[place / BUCKET_LINKS][place % BUCKET_LINKS];
}

bool table_next_match(struct shm *shm, const struct table_kind *kind, unsigned index, uint64_t hash,
                      uint32_t *cursor, struct entry *out, uint64_t *body)
{
    struct buckets buckets = buckets_of(shm, kind, index, hash);
    for (uint32_t place = *cursor; place < 2 * BUCKET_LINKS; place++) {
        uint32_t link = *link_at(&buckets, place);
        if (link - handle_slot(link) == buckets.tag && link &&
            phase_in(look_at(shm, kind, handle_slot(link), out)) == PHASE_LIVE &&
            entry_body(*out, kind, body)) {
            *cursor = place + 1;
            return true;
        }
    }
    return false;
}

static bool find_other(struct shm *shm, const struct table_kind *kind, const uint64_t *body,
                       uint32_t own_slot, struct entry *out)
{
    uint64_t found[ENTRY_BODY_MAX];
    uint64_t hash = kind->hash(body, 0);
    for (uint32_t cursor = 0; table_next_match(shm, kind, 0, hash, &cursor, out, found);)
        if (out->slot != own_slot && kind->is_same(*out, found, body))
            return true;
    return false;
}

__attribute__((flatten)) bool table_find(struct shm *shm, const struct table_kind *kind,
                                         const uint64_t *body, struct entry *out)
{
    return find_other(shm, kind, body, 0, out);
}

/* For the thread that has taken the slot. */
static void unlink_entry(struct shm *shm, const struct table_kind *kind, struct entry entry)
{
    uint64_t body[ENTRY_BODY_MAX];
    copy_body(entry, kind, body);
    for (unsigned index = 0; index < kind->index_count; index++) {
        struct buckets buckets = buckets_of(shm, kind, index, kind->hash(body, index));
        for (uint32_t place = 0; place < 2 * BUCKET_LINKS; place++)
            if (*link_at(&buckets, place) == (buckets.tag | entry.slot))
                *link_at(&buckets, place) = 0;
    }
}

/* Takes the slot of an entry whose header is `header`, if that may be forgotten. */
static bool take(struct shm *shm, const struct table_kind *kind, struct entry entry,
                 uint64_t header)
{
    bool is_there = phase_in(header) == PHASE_LIVE;
    if (is_there && kind->may_forget && !kind->may_forget(shm, entry, header & state_mask))
        return false;
    if (is_there && !shm->tables[kind->id].has_forgotten)
        shm->tables[kind->id].has_forgotten = true;
    if (!atomic_compare_exchange_strong(entry.words, &header,
                                        header_of(entry.generation, PHASE_FILLING, 0)))
        return false;
    if (is_there)
        unlink_entry(shm, kind, entry);
    return true;
}

void table_forget(struct shm *shm, const struct table_kind *kind, struct entry entry)
{
    for (int try = 0; try < ADD_TRIES; try++) {
        uint64_t header = entry.words[0];
        if (!is_live(entry, header))
            return;
        if (take(shm, kind, entry, header)) {
            entry.words[0] = header_of(entry.generation, PHASE_FREE, 0);
            return;
        }
    }
}

/* Whether the hand is to take a live entry. If not, the entry loses credit. */
static bool is_due(struct shm *shm, const struct table_kind *kind, struct entry entry,
                   uint64_t header)
{
    enum worth worth = kind->worth(shm, entry);
    if (worth != WORTH_USUAL || !credit_in(header))
        return worth != WORTH_KEEPING;
    (void)atomic_compare_exchange_strong(entry.words, &header,
                                         header - (UINT64_C(1) << CREDIT_SHIFT));
    return false;
}

/* Moves the clock hand until it finds a slot to take. */
static bool take_next(struct shm *shm, const struct table_kind *kind, struct entry *out)
{
    struct table *table = &shm->tables[kind->id];
    for (uint64_t steps = 0; steps < (uint64_t)(MOST_CREDIT + 1) * table->capacity; steps++) {
        uint64_t step = table->hand++;
        uint64_t era = step / table->capacity / LAPS_PER_ERA;
        if (era > table->era) {
            shm_move_epoch(shm);
            atomic_raise(&table->era, era);
        }
        /* The second try is for an entry whose state may_forget has changed. */
        for (int try = 0; try < 2; try++) {
            uint64_t header = look_at(shm, kind, (uint32_t)(step % table->capacity) + 1, out);
            if (phase_in(header) == PHASE_FILLING ||
                (phase_in(header) == PHASE_LIVE && !is_due(shm, kind, *out, header)))
                break;
            if (take(shm, kind, *out, header)) {
                out->generation = generation_in(header_of(out->generation + 1, PHASE_FREE, 0));
                return true;
            }
        }
    }
    return false;
}

/* A free link in the emptier of the two buckets, or NULL. */
static _Atomic uint32_t *free_link(const struct buckets *buckets)
{
    _Atomic uint32_t *first[2] = {NULL, NULL};
    unsigned count[2] = {0, 0};
    for (uint32_t place = 2 * BUCKET_LINKS; place-- > 0;) {
        if (!*link_at(buckets, place)) {
            first[place / BUCKET_LINKS] = link_at(buckets, place);
            count[place / BUCKET_LINKS]++;
        }
    }
    return first[count[1] > count[0]];
}

/* Buckets fill up where many entries have one hash, as the versions of one inode do. */
static void forget_least_worth(struct shm *shm, const struct table_kind *kind,
                               const struct buckets *buckets)
{
    struct entry least = {0};
    unsigned lowest = UINT32_MAX;
    for (uint32_t place = 0; place < 2 * BUCKET_LINKS; place++) {
        struct entry entry;
        uint32_t slot = handle_slot(*link_at(buckets, place));
        uint64_t header = slot ? look_at(shm, kind, slot, &entry) : 0;
        enum worth worth = phase_in(header) == PHASE_LIVE ? kind->worth(shm, entry) : WORTH_KEEPING;
        unsigned rank = worth == WORTH_USUAL ? 1 + credit_in(header) : 0;
        if (worth != WORTH_KEEPING && rank < lowest) {
            least = entry;
            lowest = rank;
        }
    }
    if (least.words)
        table_forget(shm, kind, least);
}

static bool link_entry(struct shm *shm, const struct table_kind *kind, unsigned index,
                       uint64_t hash, uint32_t slot)
{
    struct buckets buckets = buckets_of(shm, kind, index, hash);
    for (int try = 0; try < ADD_TRIES; try++) {
        _Atomic uint32_t *link = free_link(&buckets);
        if (!link)
            forget_least_worth(shm, kind, &buckets);
        else if (atomic_compare_exchange_strong(link, &(uint32_t){0}, buckets.tag | slot))
            return true;
    }
    return false;
}

static bool fill(struct shm *shm, const struct table_kind *kind, struct entry entry,
                 const uint64_t *body, uint64_t state)
{
    SHM_ASSERT(phase_in(entry.words[0]) == PHASE_FILLING && state <= state_mask);
    for (unsigned i = 0; i < kind->cells + kind->body_words; i++)
        atomic_store_explicit(&entry.words[1 + i],
                              i < kind->cells ? tagged(entry, 0) : body[i - kind->cells],
                              memory_order_release);
    bool is_linked = true;
    for (unsigned index = 0; is_linked && index < kind->index_count; index++)
        is_linked = link_entry(shm, kind, index, kind->hash(body, index), entry.slot);
    if (!is_linked)
        unlink_entry(shm, kind, entry);
    entry.words[0] = header_of(entry.generation, is_linked ? PHASE_LIVE : PHASE_FREE, state);
    return is_linked;
}

/* Each adder makes its entry live and then looks for a twin, so of two that race, at least one sees
 * the other, and gives its own up. If both do, both try again. */
bool table_add(struct shm *shm, const struct table_kind *kind, const uint64_t *body, uint64_t state,
               struct entry *out)
{
    for (int try = 0; try < ADD_TRIES; try++) {
        struct entry twin;
        if (table_find(shm, kind, body, out))
            return true;
        if (!take_next(shm, kind, out) || !fill(shm, kind, *out, body, state))
            return false;
        if (!find_other(shm, kind, body, out->slot, &twin))
            return true;
        table_forget(shm, kind, *out);
    }
    return false;
}

size_t table_count_unindexed(struct shm *shm, const struct table_kind *kind)
{
    size_t count = 0;
    struct entry entry, found;
    uint64_t body[ENTRY_BODY_MAX], other[ENTRY_BODY_MAX];
    for (uint32_t at = 0; table_next(shm, kind, &at, &entry) && entry_body(entry, kind, body);) {
        for (unsigned index = 0; index < kind->index_count; index++) {
            unsigned links = 0;
            uint64_t hash = kind->hash(body, index);
            for (uint32_t cursor = 0;
                 table_next_match(shm, kind, index, hash, &cursor, &found, other);)
                links += found.slot == entry.slot;
            count += links != 1;
        }
    }
    return count;
}
