#include "prefetch/siblings.h"

#include "prefetch/order.h"
#include "shm/files.h"
#include "util/array.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BUCKETS = 1 << 14,
    RECENT = 4,
    FIRST_LISTING = 1 << 16, /* entries; a larger directory must earn a longer look */
    ENTRIES_PER_USE = 256,
    MAX_ENTRIES = 1 << 21, /* of all listings together */
    WINDOW_FILES = 256,
    NEAR_FILES = 32, /* that the job will open itself, which is cheap while the client knows them */
    WINDOW_BYTES = 512 * MIB,
    /* In a shuffled directory, guesses cover all of it once about a fifteenth has been used. */
    SHUFFLE_BOLDNESS = 200,
};

struct dir {
    const char *path; /* of some file in it */
    size_t length;    /* of the directory's part of that */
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
    struct dir *dirs;
    size_t count, capacity;
    uint32_t buckets[BUCKETS];
    uint32_t active; /* a stack of the directories that may have something to ask for */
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
        order_free(siblings->dirs[i].order);
    free(siblings->dirs);
    free(siblings);
}

uint32_t siblings_dir(struct siblings *siblings, const char *path)
{
    size_t length = (size_t)(strrchr(path, '/') + 1 - path);
    uint32_t *bucket = &siblings->buckets[hash_text(path, length) % BUCKETS];
    for (uint32_t id = *bucket; id; id = siblings->dirs[id].next_in_bucket)
        if (siblings->dirs[id].length == length &&
            memcmp(siblings->dirs[id].path, path, length) == 0)
            return id;
    if (!ARRAY_RESERVE(siblings->dirs, siblings->capacity, siblings->count + 1))
        return 0;
    siblings->dirs[siblings->count] =
        (struct dir){.path = path, .length = length, .next_in_bucket = *bucket};
    return *bucket = (uint32_t)siblings->count++;
}

static void activate(struct siblings *siblings, uint32_t id)
{
    struct dir *dir = &siblings->dirs[id];
    if (!dir->active && dir->uses > 1) {
        dir->active = true;
        dir->next_active = siblings->active;
        siblings->active = id;
    }
}

static uint64_t typical_size(const struct dir *dir)
{
    return dir->opens ? dir->opened_bytes / dir->opens : 0;
}

/* Whether the job reads enough of these files for all of each to be worth having. */
static void judge_thoroughness(struct dir *dir)
{
    bool was = dir->thorough;
    dir->thorough = dir->revisits >= (dir->opens > RECENT ? 1 : 2) ||
                    (dir->wholes && 4 * dir->wholes >= dir->opens);
    if (dir->thorough && !was && dir->order && typical_size(dir) > SMALL_FILE) {
        order_start_over(dir->order);
        dir->guesses = dir->hits = 0;
    }
}

void siblings_saw(struct siblings *siblings, uint32_t id, enum sighting what, const char *path,
                  uint64_t size)
{
    if (!id)
        return;
    struct dir *dir = &siblings->dirs[id];
    switch (what) {
    case SAW_USE:
        dir->recent[dir->uses++ % RECENT] = path + dir->length;
        if (dir->order)
            order_visit(dir->order, path + dir->length);
        break;
    case SAW_OPEN:
        if (!dir->opens++ && dir->order) /* attributes are no longer enough */
            order_start_over(dir->order);
        dir->opened_bytes += size;
        break;
    case SAW_HIT:
        dir->hits++;
        break;
    case SAW_MISS:
        dir->misses++;
        dir->credit += MISS_WORTH;
        break;
    case SAW_DEPTH:
        dir->deep = true;
        break;
    case SAW_REVISIT:
        dir->revisits++;
        break;
    case SAW_WHOLE:
        dir->wholes++;
        dir->credit += 2 * (int64_t)size;
        break;
    }
    judge_thoroughness(dir);
    activate(siblings, id);
}

static uint32_t listing_wanted(const struct siblings *siblings, const struct dir *dir)
{
    uint64_t limit = dir->listed_up_to ? 8 * (uint64_t)dir->listed_up_to : FIRST_LISTING;
    bool earned = !dir->listed_up_to || dir->uses * ENTRIES_PER_USE >= limit;
    return !dir->listing && !dir->complete && earned && siblings->entries + limit / 2 <= MAX_ENTRIES
               ? (uint32_t)limit
               : 0;
}

bool siblings_next_listing(struct siblings *siblings, struct task *task)
{
    for (uint32_t id = siblings->active; id; id = siblings->dirs[id].next_active) {
        struct dir *dir = &siblings->dirs[id];
        uint32_t limit = listing_wanted(siblings, dir);
        if (limit) {
            dir->listing = true;
            *task = (struct task){.kind = TASK_LIST,
                                  .name = id,
                                  .guess = true,
                                  .length = limit,
                                  .sibling = dir->path};
            return true;
        }
    }
    return false;
}

void siblings_listed(struct siblings *siblings, uint32_t id, struct listing listing)
{
    struct dir *dir = &siblings->dirs[id];
    siblings->entries += listing.count;
    siblings->entries -= dir->order ? order_count(dir->order) : 0;
    order_free(dir->order);
    dir->order = order_new(listing);
    dir->listing = false;
    dir->complete = listing.complete || !dir->order;
    dir->listed_up_to = listing.count;
    for (uint64_t use = dir->uses - min_u64(dir->uses, RECENT); dir->order && use < dir->uses;
         use++)
        order_visit(dir->order, dir->recent[use % RECENT]);
    activate(siblings, id);
}

static enum extent extent_for(const struct dir *dir)
{
    if (!dir->opens)
        return EXTENT_ATTRS;
    if (dir->thorough)
        return EXTENT_WHOLE;
    return dir->deep || typical_size(dir) <= SMALL_FILE ? EXTENT_HEAD : EXTENT_PEEK;
}

static const char *offer(struct dir *dir, uint64_t cost, bool only_soon)
{
    bool is_opened_anew = extent_for(dir) != EXTENT_WHOLE && typical_size(dir) > SMALL_FILE;
    uint64_t window = min_u64(min_u64(is_opened_anew ? NEAR_FILES : WINDOW_FILES, 4 * dir->uses),
                              1 + WINDOW_BYTES / (cost + 1));
    uint64_t unused = dir->guesses - min_u64(dir->guesses, dir->hits);
    if (!dir->order || (cost > SMALL_FILE && dir->credit <= 0))
        return NULL;
    if (order_is_steady(dir->order))
        return unused < window + dir->hits ? order_offer(dir->order, (uint32_t)window) : NULL;
    uint64_t allowed =
        2 * dir->uses + SHUFFLE_BOLDNESS * dir->uses * dir->uses / (order_count(dir->order) + 1);
    return !only_soon && unused < allowed ? order_offer(dir->order, 0) : NULL;
}

static bool guess_in(struct dir *dir, bool only_soon, struct guess *guess)
{
    guess->extent = extent_for(dir);
    uint64_t cost = guess->extent == EXTENT_WHOLE ? typical_size(dir) : BLOCK_SIZE;
    for (const char *entry; (entry = offer(dir, cost, only_soon));) {
        if (snprintf(guess->path, sizeof guess->path, "%.*s%s", (int)dir->length, dir->path,
                     entry) >= (int)sizeof guess->path)
            continue;
        guess->max_size = 4 * typical_size(dir) + MIB;
        guess->soon = order_is_steady(dir->order);
        dir->guesses++;
        dir->credit -= (int64_t)cost;
        return true;
    }
    return false;
}

bool siblings_guess(struct siblings *siblings, bool only_soon, struct guess *guess)
{
    while (siblings->active) {
        struct dir *dir = &siblings->dirs[siblings->active];
        if (guess_in(dir, only_soon, guess))
            return true;
        dir->active = false;
        siblings->active = dir->next_active;
    }
    return false;
}
