#include "fetch/siblings.h"

#include "base/array.h"
#include "board/files.h"
#include "fetch/order.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BUCKETS = 1 << 14,
    RECENT = 4,
    FIRST_LISTING = 1 << 16, /* entries; a larger folder must earn a longer look */
    ENTRIES_PER_USE = 256,
    MAX_ENTRIES = 1 << 21, /* of all listings together */
    WINDOW_FILES = 256,
    NEAR_FILES = 32, /* that the job will open itself, which is cheap while the client knows them */
    WINDOW_BYTES = 512 * MIB,
    /* In a shuffled folder, guesses cover all of it once about a fifteenth has been used. */
    SHUFFLE_BOLDNESS = 200,
};

struct folder {
    const char *path; /* of some file in it */
    size_t length;    /* of the folder's part of that */
    uint32_t next_in_bucket, next_active;
    bool active, listing, complete, thorough, deep;
    const char *recent[RECENT]; /* entries, for when the listing arrives */
    struct order *order;
    uint32_t listed_up_to;
    uint64_t uses, opens, wholes, revisits, misses, guesses, hits;
    uint64_t opened_bytes;
    int64_t credit; /* bytes */
};

struct siblings {
    struct folder *folders;
    size_t count, capacity;
    uint32_t buckets[BUCKETS];
    uint32_t active; /* a stack of the folders that may have something to ask for */
    uint64_t entries;
};

struct siblings *siblings_new(void)
{
    struct siblings *siblings = calloc(1, sizeof *siblings);
    if (siblings)
        siblings->count = 1;
    return siblings;
}

void siblings_free(struct siblings *siblings)
{
    if (!siblings)
        return;
    for (size_t i = 1; i < siblings->count; i++)
        order_free(siblings->folders[i].order);
    free(siblings->folders);
    free(siblings);
}

uint32_t siblings_folder(struct siblings *siblings, const char *path)
{
    size_t length = (size_t)(strrchr(path, '/') + 1 - path);
    uint32_t *bucket = &siblings->buckets[hash_text(path, length) % BUCKETS];
    for (uint32_t id = *bucket; id; id = siblings->folders[id].next_in_bucket)
        if (siblings->folders[id].length == length &&
            memcmp(siblings->folders[id].path, path, length) == 0)
            return id;
    if (!ARRAY_RESERVE(siblings->folders, siblings->capacity, siblings->count + 1))
        return 0;
    siblings->folders[siblings->count] =
        (struct folder){.path = path, .length = length, .next_in_bucket = *bucket};
    return *bucket = (uint32_t)siblings->count++;
}

static void activate(struct siblings *siblings, uint32_t id)
{
    struct folder *folder = &siblings->folders[id];
    if (!folder->active && folder->uses > 1) {
        folder->active = true;
        folder->next_active = siblings->active;
        siblings->active = id;
    }
}

static uint64_t typical_size(const struct folder *folder)
{
    return folder->opens ? folder->opened_bytes / folder->opens : 0;
}

/* Whether the job reads enough of these files for all of each to be worth having. */
static void judge_thoroughness(struct folder *folder)
{
    bool was = folder->thorough;
    folder->thorough = folder->revisits >= (folder->opens > RECENT ? 1 : 2) ||
                       (folder->wholes && 4 * folder->wholes >= folder->opens);
    if (folder->thorough && !was && folder->order && typical_size(folder) > SMALL_FILE) {
        order_start_over(folder->order);
        folder->guesses = folder->hits = 0;
    }
}

void siblings_saw(struct siblings *siblings, uint32_t id, enum sighting what, const char *path,
                  uint64_t size)
{
    if (!id)
        return;
    struct folder *folder = &siblings->folders[id];
    switch (what) {
    case SAW_USE:
        folder->recent[folder->uses++ % RECENT] = path + folder->length;
        if (folder->order)
            order_visit(folder->order, path + folder->length);
        break;
    case SAW_OPEN:
        if (!folder->opens++ && folder->order) /* attributes are no longer enough */
            order_start_over(folder->order);
        folder->opened_bytes += size;
        break;
    case SAW_HIT:
        folder->hits++;
        break;
    case SAW_MISS:
        folder->misses++;
        folder->credit += MISS_WORTH;
        break;
    case SAW_DEPTH:
        folder->deep = true;
        break;
    case SAW_REVISIT:
        folder->revisits++;
        break;
    case SAW_WHOLE:
        folder->wholes++;
        folder->credit += 2 * (int64_t)size;
        break;
    }
    judge_thoroughness(folder);
    activate(siblings, id);
}

static uint32_t listing_wanted(const struct siblings *siblings, const struct folder *folder)
{
    uint64_t limit = folder->listed_up_to ? 8 * (uint64_t)folder->listed_up_to : FIRST_LISTING;
    bool earned = !folder->listed_up_to || folder->uses * ENTRIES_PER_USE >= limit;
    return !folder->listing && !folder->complete && earned &&
                   siblings->entries + limit / 2 <= MAX_ENTRIES
               ? (uint32_t)limit
               : 0;
}

bool siblings_next_listing(struct siblings *siblings, struct task *task)
{
    for (uint32_t id = siblings->active; id; id = siblings->folders[id].next_active) {
        struct folder *folder = &siblings->folders[id];
        uint32_t limit = listing_wanted(siblings, folder);
        if (limit) {
            folder->listing = true;
            *task = (struct task){.kind = TASK_LIST,
                                  .name = id,
                                  .guess = true,
                                  .length = limit,
                                  .sibling = folder->path};
            return true;
        }
    }
    return false;
}

void siblings_listed(struct siblings *siblings, uint32_t id, struct listing listing)
{
    struct folder *folder = &siblings->folders[id];
    siblings->entries += listing.count;
    siblings->entries -= folder->order ? order_count(folder->order) : 0;
    order_free(folder->order);
    folder->order = order_new(listing);
    folder->listing = false;
    folder->complete = listing.complete || !folder->order;
    folder->listed_up_to = listing.count;
    for (uint64_t use = folder->uses - min_u64(folder->uses, RECENT);
         folder->order && use < folder->uses; use++)
        order_visit(folder->order, folder->recent[use % RECENT]);
    activate(siblings, id);
}

static enum extent extent_for(const struct folder *folder)
{
    if (!folder->opens)
        return EXTENT_ATTRS;
    if (folder->thorough)
        return EXTENT_WHOLE;
    return folder->deep || typical_size(folder) <= SMALL_FILE ? EXTENT_HEAD : EXTENT_PEEK;
}

static const char *offer(struct folder *folder, uint64_t cost, bool only_soon)
{
    bool is_opened_anew = extent_for(folder) != EXTENT_WHOLE && typical_size(folder) > SMALL_FILE;
    uint64_t window = min_u64(min_u64(is_opened_anew ? NEAR_FILES : WINDOW_FILES, 4 * folder->uses),
                              1 + WINDOW_BYTES / (cost + 1));
    uint64_t unused = folder->guesses - min_u64(folder->guesses, folder->hits);
    if (!folder->order || (cost > SMALL_FILE && folder->credit <= 0))
        return NULL;
    if (order_is_steady(folder->order))
        return unused < window + folder->hits ? order_offer(folder->order, (uint32_t)window) : NULL;
    uint64_t allowed = 2 * folder->uses + SHUFFLE_BOLDNESS * folder->uses * folder->uses /
                                              (order_count(folder->order) + 1);
    return !only_soon && unused < allowed ? order_offer(folder->order, 0) : NULL;
}

static bool guess_in(struct folder *folder, bool only_soon, struct guess *guess)
{
    guess->extent = extent_for(folder);
    uint64_t cost = guess->extent == EXTENT_WHOLE ? typical_size(folder) : BLOCK_SIZE;
    for (const char *entry; (entry = offer(folder, cost, only_soon));) {
        if (snprintf(guess->path, sizeof guess->path, "%.*s%s", (int)folder->length, folder->path,
                     entry) >= (int)sizeof guess->path)
            continue;
        guess->max_size = 4 * typical_size(folder) + MIB;
        guess->soon = order_is_steady(folder->order);
        folder->guesses++;
        folder->credit -= (int64_t)cost;
        return true;
    }
    return false;
}

bool siblings_guess(struct siblings *siblings, bool only_soon, struct guess *guess)
{
    while (siblings->active) {
        struct folder *folder = &siblings->folders[siblings->active];
        if (guess_in(folder, only_soon, guess))
            return true;
        folder->active = false;
        siblings->active = folder->next_active;
    }
    return false;
}
