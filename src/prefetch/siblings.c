#include "prefetch/siblings.h"

#include "prefetch/order.h"
#include "shm/blocks.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>

enum {
    WAYS = 16, /* a directory is in one of this many entries, from where its hash points */
    RECENT = 4,
    FIRST_LISTING = 1 << 16, /* entries; a larger directory must earn a further listing */
    ENTRIES_PER_USE = 256,   /* each file that is used pays for listing this many */
    /* What must be left of the budget for a listing to start, and for a further stretch. The first
     * is higher, since waiting for room is cheaper than listing a directory in scraps. */
    LISTING_ROOM = 512 * KIB,
    STRETCH_ROOM = 64 * KIB,
    IDLE_GAPS = 16,      /* see is_idle */
    EVICTION_STEPS = 64, /* listings that are looked at for each attempt to make room */
    WINDOW_FILES = 256,
    NEAR_FILES = 32, /* that the job will open itself, which is cheap while the client knows them */
    WINDOW_BYTES = 512 * MIB,
    /* In a shuffled directory, guesses cover all of it once about a fifteenth has been used. */
    SHUFFLE_BOLDNESS = 200,
    /* In a steady order, this many guesses may be unused, and one more for every few files used.
     * Whatever the others have taken, a directory gets the share that its own files have earned. */
    FIRST_UNUSED = 8,
    USES_PER_UNUSED = 6,
};

struct dir {
    uint64_t hash;           /* of its path; a collision costs only wrong guesses */
    handle_t recent[RECENT]; /* the names last used in it, which also give its path */
    uint32_t events, first_event, last_event; /* the last two are on the clock of struct siblings */
    uint32_t uses, opens, wholes, revisits, guesses, hits;
    uint32_t steady_unused; /* its part of that of struct siblings */
    uint64_t opened_bytes;
    int64_t credit; /* bytes that guesses of large files may take */
    bool is_read_whole, is_read_deep;

    bool is_active, is_being_listed;
    bool is_cut;        /* its listing ended at FIRST_LISTING entries */
    bool is_too_large;  /* for one listing */
    bool is_exhausted;  /* its listing was dropped because all of it had been guessed */
    uint32_t entries;   /* it has at least this many */
    uint32_t paid_uses; /* `uses` when a listing last came or went; 0 before the first */
    struct order *order;
    struct dir *next_active;
    TAILQ_ENTRY(dir) listed; /* while it has an order */
};

struct siblings {
    struct index_view index;
    _Atomic int64_t room;         /* the listings' budget, which threads that list take from */
    uint32_t clock;               /* counts events */
    uint64_t uses, steady_unused; /* in all directories; the latter counts guesses */
    struct dir *active; /* a stack of the directories that may have something to ask for */
    TAILQ_HEAD(, dir) listed;
    struct dir dirs[SIBLINGS_DIRS];
};

_Static_assert(SIBLINGS_DIRS * sizeof(struct dir) + SIBLINGS_LISTING_BYTES <= 8 * MIB,
               "see policy.h");

struct siblings *siblings_new(struct index_view index)
{
    struct siblings *siblings = calloc(1, sizeof *siblings);
    if (!siblings)
        return NULL;
    siblings->index = index;
    siblings->room = SIBLINGS_LISTING_BYTES;
    TAILQ_INIT(&siblings->listed);
    return siblings;
}

static void drop_listing(struct siblings *siblings, struct dir *dir)
{
    if (!dir->order)
        return;
    TAILQ_REMOVE(&siblings->listed, dir, listed);
    order_free(dir->order);
    dir->order = NULL;
    dir->paid_uses = dir->uses;
}

void siblings_free(struct siblings *siblings)
{
    while (siblings && !TAILQ_EMPTY(&siblings->listed))
        drop_listing(siblings, TAILQ_FIRST(&siblings->listed));
    free(siblings);
}

/* Copies a name's path, and returns its last part; NULL if the name is dead. */
static char *entry_of(const struct siblings *siblings, handle_t name,
                      char path[static SHORT_PATH_MAX])
{
    return siblings->index.path_of(siblings->index.context, name, path) < 0
               ? NULL
               : strrchr(path, '/') + 1;
}

static uint32_t oldest_recent(const struct dir *dir)
{
    return dir->uses - (uint32_t)min_u64(dir->uses, RECENT);
}

/* The same for the oldest of a directory's recent names that lives, which goes to `name`. */
static char *recent_entry(const struct siblings *siblings, const struct dir *dir, handle_t *name,
                          char path[static SHORT_PATH_MAX])
{
    char *entry = NULL;
    for (uint32_t use = oldest_recent(dir); !entry && use < dir->uses; use++)
        entry = entry_of(siblings, *name = dir->recent[use % RECENT], path);
    return entry;
}

static uint32_t age_of(const struct siblings *siblings, const struct dir *dir)
{
    return siblings->clock - dir->last_event;
}

/* The entry of a directory. A new one replaces the longest unused, unless all are busy. */
static struct dir *find_dir(struct siblings *siblings, uint64_t hash)
{
    struct dir *spare = NULL;
    for (size_t way = 0; way < WAYS; way++) {
        struct dir *dir = &siblings->dirs[(hash + way) % SIBLINGS_DIRS];
        if (dir->hash == hash)
            return dir;
        if (!dir->hash) { /* entries never become empty again, so it is not further on */
            spare = dir;
            break;
        }
        if (!dir->is_active && !dir->is_being_listed &&
            (!spare || age_of(siblings, dir) > age_of(siblings, spare)))
            spare = dir;
    }
    if (spare) {
        drop_listing(siblings, spare);
        *spare = (struct dir){.hash = hash, .first_event = siblings->clock};
    }
    return spare;
}

/* One file is no reason to look at its directory. */
static void activate(struct siblings *siblings, struct dir *dir)
{
    if (!dir->is_active && dir->uses > 1) {
        dir->is_active = true;
        dir->next_active = siblings->active;
        siblings->active = dir;
    }
}

static uint64_t typical_size(const struct dir *dir)
{
    return dir->opens ? dir->opened_bytes / dir->opens : 0;
}

static void write_off_unused(struct siblings *siblings, struct dir *dir)
{
    siblings->steady_unused -= dir->steady_unused;
    dir->steady_unused = 0;
}

/* More of each file is wanted than before, so all are to be guessed again. */
static void start_over(struct siblings *siblings, struct dir *dir)
{
    write_off_unused(siblings, dir);
    dir->is_exhausted = false;
    if (dir->order)
        order_start_over(dir->order);
}

/* Decides whether the job reads enough of these files for all of each to be worth having. */
static void update_extent(struct siblings *siblings, struct dir *dir)
{
    bool was_read_whole = dir->is_read_whole;
    dir->is_read_whole = dir->revisits >= (dir->opens > RECENT ? 1 : 2) ||
                         (dir->wholes && 4 * (uint64_t)dir->wholes >= dir->opens);
    if (dir->is_read_whole && !was_read_whole && typical_size(dir) > SMALL_FILE) {
        start_over(siblings, dir);
        if (dir->order)
            dir->guesses = dir->hits = 0;
    }
}

/* The directory of the file whose path has this last part, or NULL. */
static struct dir *dir_of(struct siblings *siblings, const char *path, const char *entry)
{
    return entry ? find_dir(siblings, max_u64(1, hash_text(path, (size_t)(entry - path)))) : NULL;
}

void siblings_observe(struct siblings *siblings, enum dir_event what, handle_t name, uint64_t size)
{
    char path[SHORT_PATH_MAX];
    const char *entry = entry_of(siblings, name, path);
    struct dir *dir = dir_of(siblings, path, entry);
    if (!dir)
        return;
    dir->events++;
    dir->last_event = ++siblings->clock;
    switch (what) {
    case SAW_USE:
        dir->recent[dir->uses++ % RECENT] = name;
        siblings->uses++;
        if (dir->order)
            order_visit(dir->order, entry);
        break;
    case SAW_OPEN:
        if (!dir->opens++) /* attributes are no longer enough */
            start_over(siblings, dir);
        dir->opened_bytes += size;
        break;
    case SAW_HIT:
        dir->hits++;
        siblings->steady_unused -= dir->steady_unused > 0;
        dir->steady_unused -= dir->steady_unused > 0;
        break;
    case SAW_MISS:
        dir->credit += MISS_WORTH;
        break;
    case SAW_DEPTH:
        dir->is_read_deep = true;
        break;
    case SAW_REVISIT:
        dir->revisits++;
        break;
    case SAW_WHOLE:
        dir->wholes++;
        dir->credit += 2 * (int64_t)size;
        break;
    }
    update_extent(siblings, dir);
    activate(siblings, dir);
}

/* Whether the job has stayed away from a directory for IDLE_GAPS times its mean gap between events.
 * Going by age alone would make a job that shuffles many directories list them over and over. */
static bool is_idle(const struct siblings *siblings, const struct dir *dir)
{
    return (uint64_t)age_of(siblings, dir) * dir->events >
           (uint64_t)IDLE_GAPS * (dir->last_event - dir->first_event);
}

/* Drops listings that are of no more use, until `wanted` bytes are free or it has tried enough. */
static void make_room(struct siblings *siblings, int64_t wanted)
{
    struct dir *dir;
    for (int step = 0;
         step < EVICTION_STEPS && siblings->room < wanted && (dir = TAILQ_FIRST(&siblings->listed));
         step++) {
        dir->is_exhausted = order_is_exhausted(dir->order);
        if (dir->is_exhausted || is_idle(siblings, dir)) {
            drop_listing(siblings, dir);
            dir->guesses = dir->hits = 0; /* a new listing would offer the same again */
        } else {
            TAILQ_REMOVE(&siblings->listed, dir, listed);
            TAILQ_INSERT_TAIL(&siblings->listed, dir, listed);
        }
    }
}

/* Whether a listing could be of use, and the job has used enough files since the last to pay for
 * it. The factors allow for entries that no listing has reached yet. */
static bool has_earned_listing(const struct dir *dir)
{
    if (dir->is_being_listed || dir->is_exhausted ||
        (dir->order && !dir->is_cut && !dir->is_too_large))
        return false;
    uint64_t cost = (uint64_t)dir->entries * (dir->is_too_large ? 2 : dir->is_cut ? 8 : 1);
    return (uint64_t)(dir->uses - dir->paid_uses) * ENTRIES_PER_USE > cost;
}

/* Makes the task. Returns 0, -ENOENT if it would be of no use, or -ENOMEM if there is no room. */
static int start_listing(struct siblings *siblings, struct dir *dir, struct task *task)
{
    char path[SHORT_PATH_MAX];
    handle_t name = 0;
    const char *entry = recent_entry(siblings, dir, &name, path);
    struct listing_request request = {.max_entries = dir->paid_uses ? UINT32_MAX : FIRST_LISTING,
                                      .anchor = entry,
                                      .budget = &siblings->room};
    if (!entry || (dir->order && dir->is_too_large && !order_wants_stretch(dir->order, &request)))
        return -ENOENT;
    struct listing *listing = listing_new(request);
    if (!listing)
        return -ENOMEM;
    make_room(siblings, dir->is_too_large ? 2 * SIBLINGS_STRETCH_BYTES : SIBLINGS_STRETCH_BYTES);
    int64_t least = dir->is_too_large ? STRETCH_ROOM : LISTING_ROOM;
    if (siblings->room < least)
        drop_listing(siblings, dir);
    int64_t room = siblings->room;
    if (room < least) {
        listing_free(listing);
        return -ENOMEM;
    }
    /* Some is left over, so that several large directories can be in use at a time. */
    listing->request.max_bytes = (uint32_t)min_u64(SIBLINGS_STRETCH_BYTES, (uint64_t)room / 3 * 2);
    dir->is_being_listed = true;
    *task = (struct task){.kind = TASK_LIST,
                          .name = name,
                          .tag = (size_t)(dir - siblings->dirs),
                          .is_guess = true,
                          .listing = listing};
    return 0;
}

bool siblings_next_listing(struct siblings *siblings, struct task *task)
{
    int error = -ENOENT;
    for (struct dir *dir = siblings->active; dir && error == -ENOENT; dir = dir->next_active)
        if (has_earned_listing(dir))
            error = start_listing(siblings, dir, task);
    return !error;
}

void siblings_listed(struct siblings *siblings, const struct task *task)
{
    struct dir *dir = &siblings->dirs[task->tag];
    struct listing *listing = task->listing;
    /* Guesses from a thin sample of the directory lie far ahead, and would hold up the new ones. */
    if (dir->is_too_large && dir->order && order_is_steady(dir->order)) {
        dir->guesses = dir->hits = 0;
        write_off_unused(siblings, dir);
    }
    drop_listing(siblings, dir);
    dir->is_being_listed = dir->is_exhausted = false;
    dir->is_cut = listing->has_more && !listing->is_full;
    dir->is_too_large = listing->is_full || listing->request.range != LIST_FROM_START;
    dir->entries = (uint32_t)max_u64(dir->entries, listing->scanned);
    dir->paid_uses = dir->uses;
    if (!(dir->order = order_new(listing)))
        return;
    TAILQ_INSERT_TAIL(&siblings->listed, dir, listed);
    for (uint32_t use = oldest_recent(dir); use < dir->uses; use++) {
        char path[SHORT_PATH_MAX];
        const char *entry = entry_of(siblings, dir->recent[use % RECENT], path);
        if (entry)
            order_visit(dir->order, entry);
    }
    activate(siblings, dir);
}

static enum extent extent_for(const struct dir *dir)
{
    if (!dir->opens)
        return EXTENT_ATTRS;
    if (dir->is_read_whole)
        return EXTENT_WHOLE;
    return dir->is_read_deep || typical_size(dir) <= SMALL_FILE ? EXTENT_HEAD : EXTENT_PEEK;
}

/* The next entry to guess, at a cost of `cost` bytes, or NULL if the budget allows none. */
static const char *offer(const struct siblings *siblings, struct dir *dir, uint64_t cost,
                         bool only_soon)
{
    uint64_t uses = dir->uses;
    bool is_opened_anew = extent_for(dir) != EXTENT_WHOLE && typical_size(dir) > SMALL_FILE;
    uint64_t window = min_u64(min_u64(is_opened_anew ? NEAR_FILES : WINDOW_FILES, 4 * uses),
                              1 + WINDOW_BYTES / (cost + 1));
    uint64_t unused = dir->guesses - min_u64(dir->guesses, dir->hits);
    if (cost > SMALL_FILE && dir->credit <= 0)
        return NULL;
    if (order_is_steady(dir->order))
        return siblings->steady_unused < FIRST_UNUSED + siblings->uses / USES_PER_UNUSED ||
                       dir->steady_unused < uses / USES_PER_UNUSED
                   ? order_offer(dir->order, (uint32_t)window)
                   : NULL;
    uint64_t allowed = 2 * uses + SHUFFLE_BOLDNESS * uses * uses / ((uint64_t)dir->entries + 1);
    return !only_soon && unused < allowed ? order_offer(dir->order, 0) : NULL;
}

/* A larger file is taken to be of another kind than its siblings. */
static uint64_t largest_guess(const struct dir *dir)
{
    return 4 * typical_size(dir) + MIB;
}

bool siblings_guess_whole(struct siblings *siblings, handle_t name, uint64_t size)
{
    char path[SHORT_PATH_MAX];
    struct dir *dir = dir_of(siblings, path, entry_of(siblings, name, path));
    if (!dir || !dir->is_read_whole || dir->credit <= 0 || size > largest_guess(dir))
        return false;
    dir->credit -= (int64_t)size;
    return true;
}

static bool guess_in(struct siblings *siblings, struct dir *dir, bool only_soon,
                     struct guess *guess)
{
    handle_t name;
    char *last_part = dir->order ? recent_entry(siblings, dir, &name, guess->path) : NULL;
    guess->extent = extent_for(dir);
    uint64_t cost = guess->extent == EXTENT_WHOLE ? typical_size(dir) : BLOCK_SIZE;
    for (const char *entry; last_part && (entry = offer(siblings, dir, cost, only_soon));) {
        size_t size = strlen(entry) + 1;
        if ((size_t)(last_part - guess->path) + size > sizeof guess->path)
            continue;
        memcpy(last_part, entry, size);
        guess->max_size = largest_guess(dir);
        guess->soon = order_is_steady(dir->order);
        dir->guesses++;
        dir->steady_unused += guess->soon;
        siblings->steady_unused += guess->soon;
        dir->credit -= (int64_t)cost;
        return true;
    }
    return false;
}

bool siblings_guess(struct siblings *siblings, bool only_soon, struct guess *guess)
{
    for (struct dir *dir; (dir = siblings->active); siblings->active = dir->next_active) {
        if (guess_in(siblings, dir, only_soon, guess))
            return true;
        dir->is_active = false;
    }
    return false;
}
