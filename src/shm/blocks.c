#include "shm/blocks.h"

#include "shm/runs.h"

/* An entry has a bit for each of some blocks that follow those of the file's record. Its body is
 * the slot and the whole generation of that record, and the entry's number among those of the file
 * is in the same word. */
enum { CELLS = 6, ENTRY_BLOCKS = CELLS * ENTRY_CELL_BITS, GENERATION_BITS = 22 };
enum { NUMBER_SHIFT = HANDLE_SLOT_BITS + GENERATION_BITS };

static const uint64_t most_entries = UINT64_C(1) << (64 - NUMBER_SHIFT); /* 79 TB of a file */

static uint64_t body_of(const struct file *file, uint64_t number)
{
    SHM_ASSERT(file->entry.generation >> GENERATION_BITS == 0);
    return number << NUMBER_SHIFT | (uint64_t)file->entry.generation << HANDLE_SLOT_BITS |
           file->entry.slot;
}

static uint64_t hash_body(const uint64_t *body, unsigned index)
{
    (void)index;
    return hash_mix(0, *body);
}

static bool is_same_body(struct entry entry, const uint64_t *a, const uint64_t *b)
{
    (void)entry;
    return *a == *b;
}

static enum worth worth_of_blocks(struct shm *shm, struct entry entry)
{
    uint64_t body;
    struct file file = {.shm = shm};
    bool is_needed = entry_body(entry, &blocks_table, &body) &&
                     table_entry(shm, &files_table, (handle_t)body, &file.entry) &&
                     !file_is_dead(&file) && file_state(&file) != COPY_WHOLE;
    return is_needed ? WORTH_USUAL : WORTH_NOTHING;
}

const struct table_kind blocks_table = {
    TABLE_BLOCKS, CELLS, 1, 1, hash_body, is_same_body, worth_of_blocks, NULL,
};

/* The blocks whose bits lie in one cell. */
struct span {
    uint64_t first, end;
    uint64_t number; /* of the entry */
    unsigned cell;
};

static struct span span_of(uint64_t block)
{
    if (block < FILE_OWN_BLOCKS)
        return (struct span){0, FILE_OWN_BLOCKS, 0, 0};
    uint64_t cell = (block - FILE_OWN_BLOCKS) / ENTRY_CELL_BITS;
    uint64_t first = FILE_OWN_BLOCKS + cell * ENTRY_CELL_BITS;
    return (struct span){first, first + ENTRY_CELL_BITS, cell / CELLS, (unsigned)(cell % CELLS)};
}

/* The bits of a span that stand for the blocks from `first` up to `end`. */
static uint64_t mask_of(struct span span, uint64_t first, uint64_t end)
{
    return (UINT64_C(1) << (min_u64(end, span.end) - span.first)) -
           (UINT64_C(1) << (first - span.first));
}

static uint64_t bits_of(const struct file *file, struct span span)
{
    if (!span.first)
        return file_own_blocks(file);
    struct entry entry;
    uint64_t body = body_of(file, span.number);
    uint64_t bits = 0;
    if (span.number < most_entries && table_find(file->shm, &blocks_table, &body, &entry)) {
        entry_touch(entry, 1);
        (void)entry_cell(entry, span.cell, &bits);
    }
    return bits;
}

uint64_t blocks_first_missing(const struct file *file, uint64_t first, uint64_t end)
{
    for (struct span span; first < end; first = span.end) {
        span = span_of(first);
        uint64_t missing = mask_of(span, first, end) & ~bits_of(file, span);
        if (missing)
            return span.first + (uint64_t)__builtin_ctzll(missing);
    }
    return end;
}

uint64_t blocks_present(const struct file *file)
{
    uint64_t count = 0;
    for (uint64_t block = 0; block < blocks_in(file->attrs.size); block = span_of(block).end)
        count += (uint64_t)__builtin_popcountll(bits_of(file, span_of(block)));
    return count;
}

void blocks_to_bitmap(const struct file *file, uint8_t *bitmap)
{
    uint64_t end = blocks_in(file->attrs.size);
    for (uint64_t first = 0; first < end; first = span_of(first).end) {
        struct span span = span_of(first);
        uint64_t bits = bits_of(file, span) & mask_of(span, first, end);
        for (uint64_t block = first; bits; block++, bits >>= 1)
            bitmap[block / 8] |= (uint8_t)((bits & 1) << block % 8);
    }
}

/* Files are mostly fetched from the start, so a look at the last block saves most searches. */
bool blocks_are_all_present(const struct file *file)
{
    uint64_t count = blocks_in(file->attrs.size);
    return count && block_is_present(file, count - 1) &&
           blocks_first_missing(file, 0, count) == count;
}

void blocks_add(const struct file *file, uint64_t first, uint64_t end)
{
    SHM_ASSERT(end <= blocks_in(file->attrs.size));
    for (struct span span; first < end; first = span.end) {
        struct entry entry;
        span = span_of(first);
        uint64_t bits = mask_of(span, first, end);
        uint64_t body = body_of(file, span.number);
        if (!span.first)
            file_add_own_blocks(file, bits);
        else if (span.number < most_entries &&
                 table_add(file->shm, &blocks_table, &body, 0, &entry))
            entry_change_cell(entry, span.cell, bits, bits);
    }
}

/* A claim is a part of the block's hash above a run id. It lapses with that run's helper. */
static uint64_t hash_block(const struct file *file, uint64_t block)
{
    return hash_mix(hash_mix(0, body_of(file, 0)), block);
}

static _Atomic uint64_t *claims_of(const struct file *file, uint64_t hash)
{
    return file->shm->claims[hash % CLAIM_BUCKETS];
}

static uint64_t claim_of(uint64_t hash, const struct run *run)
{
    return hash >> 32 << 32 | run->id;
}

static bool is_in_force(struct shm *shm, uint64_t claim, usec_t now)
{
    const struct run *run = run_by_id(shm, (uint32_t)claim);
    return run && run_has_helper(run, now);
}

/* The place of the first claim in force on the block, or BUCKET_CLAIMS. */
static size_t find_claim(const struct file *file, uint64_t hash, usec_t now)
{
    size_t place = 0;
    for (; place < BUCKET_CLAIMS; place++) {
        uint64_t claim = claims_of(file, hash)[place];
        if (claim >> 32 == hash >> 32 && is_in_force(file->shm, claim, now))
            break;
    }
    return place;
}

bool block_is_on_its_way(const struct file *file, uint64_t block, usec_t now)
{
    return find_claim(file, hash_block(file, block), now) < BUCKET_CLAIMS;
}

/* Where the bucket is full, the block is fetched without a claim. */
bool block_claim(const struct file *file, uint64_t block, const struct run *run)
{
    uint64_t hash = hash_block(file, block);
    usec_t now = shm_now(file->shm);
    for (size_t place = 0; place < BUCKET_CLAIMS; place++) {
        _Atomic uint64_t *cell = &claims_of(file, hash)[place];
        uint64_t old = *cell;
        if (find_claim(file, hash, now) < BUCKET_CLAIMS || block_is_present(file, block))
            return false;
        if (is_in_force(file->shm, old, now) ||
            !atomic_compare_exchange_strong(cell, &old, claim_of(hash, run)))
            continue;
        if (find_claim(file, hash, now) >= place && !block_is_present(file, block))
            return true;
        (void)atomic_compare_exchange_strong(cell, &(uint64_t){claim_of(hash, run)}, 0);
        return false;
    }
    return true;
}

void blocks_unclaim(const struct file *file, uint64_t first, uint64_t end, const struct run *run)
{
    for (uint64_t block = first; block < end; block++) {
        uint64_t hash = hash_block(file, block);
        for (size_t place = 0; place < BUCKET_CLAIMS; place++) {
            uint64_t claim = claim_of(hash, run);
            if (claims_of(file, hash)[place] == claim)
                (void)atomic_compare_exchange_strong(&claims_of(file, hash)[place], &claim, 0);
        }
    }
    file_wake(file);
}
