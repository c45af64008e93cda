#include "prefetch/walks.h"

#include "shm/saved_listing.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_DESCENTS = 2,
    RARE_EXTENSION = 16, /* one that fewer than one in this many used files have is not guessed */
    USUALLY = 3, /* opens among an extension's last events; files that are all opened have four */
    GUESSED = 0x80,       /* in the type of an entry */
    SWEEP_PAUSE = SECOND, /* before a directory is guessed again */
    HABIT_USES = 3,       /* that make a name a habit, */
    HABIT_SHARE = 4,      /* if it is used in one of this many directories */

    /* The guesses that may be unused: in one directory, beyond those that its uses earn, */
    FIRST_IN_DIR = 24,
    GUESSES_PER_USE = 2,
    /* in all that the job has entered, with one more for every four names that it uses, */
    FIRST_NEAR = 32,
    /* and in all others, with one more for every few hits. */
    FIRST_FAR = 8,
    HITS_PER_FAR = 6,
    MOST_FAR = 2048, /* more would run out before the job came to them */
};

static uint64_t hash_of(const char *text)
{
    return hash_text(text, strlen(text));
}

static uint64_t hash_of_parent(const char *path)
{
    return hash_text(path, (size_t)(strrchr(path, '/') - path));
}

static struct extension_use *extension_cell(struct walk *walk, const char *name)
{
    return &walk->extensions[hash_of(extension_of(name)) % WALK_CELLS];
}

static void note_extension(struct walk *walk, const char *name, bool is_open)
{
    struct extension_use *alike = extension_cell(walk, name);
    alike->used += !is_open;
    alike->lately = (uint8_t)(alike->lately << 1 | is_open);
}

bool walk_only_looks_at(struct walk *walk, const char *path)
{
    const struct extension_use *alike = extension_cell(walk, strrchr(path, '/') + 1);
    return alike->used >= CHAR_BIT && !alike->lately;
}

/* Another name takes a cell only once it has worn down the count of the one that is there. */
static void count_name(struct walk *walk, uint64_t hash)
{
    struct habit *habit = &walk->habits[hash % WALK_CELLS];
    if (!habit->uses)
        habit->tag = (uint32_t)(hash >> 32);
    if (habit->tag != hash >> 32) {
        habit->uses--;
        return;
    }
    /* The first habits show only after the first directories have been searched for them. */
    if (++habit->uses == HABIT_USES && walk->descents / HABIT_SHARE <= HABIT_USES)
        for (uint32_t place = 0; place < walk->count; place++)
            walk->dirs[place].habits_at = 0;
}

static bool is_habit(const struct walk *walk, const char *name)
{
    uint64_t hash = hash_of(name);
    const struct habit *habit = &walk->habits[hash % WALK_CELLS];
    return habit->tag == hash >> 32 &&
           habit->uses >= max_u64(HABIT_USES, walk->descents / HABIT_SHARE);
}

static struct walked_dir take_out(struct walk *walk, uint32_t place)
{
    struct walked_dir dir = walk->dirs[place];
    memmove(walk->dirs + place, walk->dirs + place + 1,
            (--walk->count - place) * sizeof *walk->dirs);
    return dir;
}

static void insert_at(struct walk *walk, uint32_t place, struct walked_dir dir)
{
    memmove(walk->dirs + place + 1, walk->dirs + place,
            (walk->count++ - place) * sizeof *walk->dirs);
    walk->dirs[place] = dir;
    walk->dirs[place].touched = ++walk->clock;
}

static void drop(struct walk *walk, uint32_t place)
{
    struct walked_dir dir = take_out(walk, place);
    walk->bytes -= dir.found.size;
    if (!dir.is_entered) /* or early misses would end such guesses for good */
        walk->far_guesses -= min_u64(walk->far_guesses, dir.guesses);
    free(dir.found.bytes);
}

/* A directory that the job has entered, and has more to guess in, outranks all others. */
static uint64_t worth_of(const struct walked_dir *dir)
{
    return (uint64_t)(dir->is_entered && dir->at < dir->found.size) << 32 | dir->touched;
}

static void make_room(struct walk *walk, size_t size)
{
    while (walk->count == WALK_DIRS || (walk->count && walk->bytes + size > WALK_BYTES)) {
        uint32_t least = 0;
        for (uint32_t place = 1; place < walk->count; place++)
            if (worth_of(&walk->dirs[place]) < worth_of(&walk->dirs[least]))
                least = place;
        drop(walk, least);
    }
}

/* One more than the place of the directory with this hash, or 0. */
static uint32_t find(const struct walk *walk, uint64_t hash)
{
    uint32_t end = walk->count;
    while (end && walk->dirs[end - 1].hash != hash)
        end--;
    return end;
}

/* A guessed directory comes just before what is left of its parent, and after earlier siblings. */
void walk_add(struct walk *walk, struct index_view index, handle_t name, struct dir_entries entries,
              bool is_guess)
{
    char path[SHORT_PATH_MAX];
    if (entries.size > WALK_BYTES / 2 || index.path_of(index.context, name, path) < 0) {
        free(entries.bytes);
        return;
    }
    make_room(walk, entries.size);
    struct walked_dir dir = {.name = name, hash_of(path), hash_of_parent(path), entries};
    uint32_t above = find(walk, dir.parent);
    dir.is_habit = is_habit(walk, strrchr(path, '/') + 1);
    dir.is_entered = !is_guess || (dir.is_habit && above && walk->dirs[above - 1].is_entered);
    walk->descents += !is_guess && above;
    walk->bytes += entries.size;
    insert_at(walk, is_guess ? above : walk->count, dir);
}

static void bring_forward(struct walk *walk, uint32_t place)
{
    walk->dirs[place].is_entered = true;
    struct walked_dir dir = take_out(walk, place);
    insert_at(walk, walk->count, dir);
}

static void enter(struct walk *walk, uint32_t place)
{
    uint64_t hash = walk->dirs[place].hash;
    walk->descents += !walk->dirs[place].is_entered;
    bring_forward(walk, place);
    for (place = walk->count; place--;)
        if (walk->dirs[place].parent == hash && walk->dirs[place].is_habit)
            bring_forward(walk, place);
}

void walk_reached(struct walk *walk, handle_t name)
{
    for (uint32_t place = walk->count; place--;) {
        if (walk->dirs[place].name == name) {
            if (!walk->dirs[place].is_entered)
                enter(walk, place);
            return;
        }
    }
}

/* A directory in which the job opens a file counts as used, though the job may never name it. */
static void count_parent(struct walk *walk, const char *path)
{
    const char *end = strrchr(path, '/');
    const char *start = memrchr(path, '/', (size_t)(end - path));
    if (start)
        count_name(walk, hash_text(start + 1, (size_t)(end - start - 1)));
}

void walk_saw_use(struct walk *walk, const char *path, enum walk_use use)
{
    const char *name = strrchr(path, '/') + 1;
    if (use == USE_BY_OPEN) {
        note_extension(walk, name, true);
        walk->files_opened += walk->descents > 0;
        if (is_habit(walk, name))
            count_parent(walk, path);
        return;
    }
    count_name(walk, hash_of(name));
    walk->uses += walk->descents > 0;
    if (use == USE_OF_FILE) {
        note_extension(walk, name, false);
        walk->files_used += walk->descents > 0;
    }
    uint32_t above = find(walk, hash_of_parent(path));
    if (!above)
        return;
    walk->dirs[above - 1].uses++;
    walk->dirs[above - 1].touched = ++walk->clock;
    if (!walk->dirs[above - 1].is_entered && !is_habit(walk, name))
        enter(walk, above - 1);
}

static void sweep_again(struct walk *walk, uint32_t end)
{
    struct walked_dir *dir = end ? &walk->dirs[end - 1] : NULL;
    if (!dir || walk->now < dir->swept + SWEEP_PAUSE)
        return;
    dir->swept = walk->now;
    dir->guesses = 0;
    dir->at = dir->habits_at = 0;
    for (size_t at = 0; at < dir->found.size; at += entry_at(dir->found.bytes, at)->d_reclen)
        entry_at(dir->found.bytes, at)->d_type &= (unsigned char)~GUESSED;
    bring_forward(walk, end - 1);
}

void walk_saw_stale(struct walk *walk, const char *path)
{
    uint64_t hash = hash_of_parent(path);
    if (!find(walk, hash))
        return;
    walk->uses++;
    sweep_again(walk, find(walk, hash));
    for (uint32_t place = walk->count; place--;)
        if (walk->dirs[place].parent == hash && walk->dirs[place].is_habit)
            sweep_again(walk, place + 1);
}

void walk_hit(struct walk *walk)
{
    walk->far_hits++;
}

/* Whether the entry is worth a guess. If so, this says how much of it. A job that opens nothing is
 * taken to look at files of any kind. */
static bool choose_extent(struct walk *walk, const struct dirent64 *entry, enum extent *out)
{
    if (entry->d_type == DT_DIR) {
        *out = EXTENT_LISTING;
        return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    }
    const struct extension_use *alike = extension_cell(walk, entry->d_name);
    *out = (uint32_t)__builtin_popcount(alike->lately) >= min_u64(alike->used, USUALLY) &&
                   alike->lately
               ? EXTENT_PEEK
               : EXTENT_ATTRS;
    return entry->d_type == DT_REG && walk->files_used > 1 &&
           (!walk->files_opened || (uint64_t)alike->used * RARE_EXTENSION > walk->files_used);
}

/* Guesses the next entry from `*at` on. Its type is then marked, so that it is passed over. */
static bool guess_in(struct walk *walk, struct walked_dir *dir, size_t *at, bool only_habits,
                     struct index_view index, struct guess *guess)
{
    while (*at < dir->found.size) {
        struct dirent64 *entry = entry_at(dir->found.bytes, *at);
        *at += entry->d_reclen;
        if ((only_habits && !is_habit(walk, entry->d_name)) ||
            !choose_extent(walk, entry, &guess->extent) ||
            index.path_of(index.context, dir->name, guess->path) < 0)
            continue;
        entry->d_type |= GUESSED;
        dir->swept = walk->now;
        size_t length = strlen(guess->path), room = sizeof guess->path - length;
        if ((size_t)snprintf(guess->path + length, room, "/%s", entry->d_name) < room)
            return true;
    }
    return false;
}

static bool has_budget(const struct walk *walk, const struct walked_dir *dir)
{
    if (dir->guesses >= FIRST_IN_DIR + GUESSES_PER_USE * (uint64_t)dir->uses)
        return false;
    if (dir->is_entered)
        return walk->near_guesses < FIRST_NEAR + walk->uses + walk->uses / 4;
    return walk->far_guesses <
           walk->far_hits + min_u64(MOST_FAR, FIRST_FAR + walk->far_hits / HITS_PER_FAR);
}

enum walk_guess walk_guess(struct walk *walk, struct index_view index, struct guess *guess)
{
    guess->max_size = 0;
    guess->soon = false;
    for (uint32_t place = walk->descents < FIRST_DESCENTS ? 0 : walk->count; place--;) {
        struct walked_dir *dir = &walk->dirs[place];
        if (walk->habit_guesses < FIRST_NEAR + walk->uses / 2 &&
            guess_in(walk, dir, &dir->habits_at, true, index, guess)) {
            walk->habit_guesses++;
            return WALK_HABIT;
        }
        if (has_budget(walk, dir) && guess_in(walk, dir, &dir->at, false, index, guess)) {
            dir->guesses++;
            ++*(dir->is_entered ? &walk->near_guesses : &walk->far_guesses);
            return dir->is_entered ? WALK_NEAR : WALK_FAR;
        }
    }
    return WALK_NONE;
}

void walk_refund(struct walk *walk, enum walk_guess kind)
{
    walk->habit_guesses -= kind == WALK_HABIT;
    walk->near_guesses -= kind == WALK_NEAR;
}

void walk_free(struct walk *walk)
{
    while (walk->count)
        drop(walk, walk->count - 1);
}
