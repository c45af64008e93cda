#include "prefetch/walks.h"

#include "shm/saved_listing.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_DESCENTS = 2,
    FIRST_UNUSED = 8, /* guesses, with one more for every few hits */
    HITS_PER_UNUSED = 6,
    MOST_UNUSED = 2048, /* more would run out before the job came to them */
};

static void drop_entries(struct walk *walk, struct walked_dir *dir)
{
    walk->bytes -= dir->found.size;
    free(dir->found.bytes);
    dir->found = (struct dir_entries){0};
}

static void remove_at(struct walk *walk, uint32_t place)
{
    memmove(walk->dirs + place, walk->dirs + place + 1,
            (--walk->count - place) * sizeof *walk->dirs);
}

static void insert_at(struct walk *walk, uint32_t place, struct walked_dir dir)
{
    memmove(walk->dirs + place + 1, walk->dirs + place,
            (walk->count++ - place) * sizeof *walk->dirs);
    walk->dirs[place] = dir;
}

/* A directory with nothing left to guess goes first, and else the one that is furthest off. */
static void make_room(struct walk *walk, size_t size)
{
    while (walk->count == WALK_DIRS || (walk->count && walk->bytes + size > WALK_BYTES)) {
        uint32_t place = 0;
        while (place < walk->count && walk->dirs[place].found.size)
            place++;
        place %= walk->count;
        drop_entries(walk, &walk->dirs[place]);
        remove_at(walk, place);
    }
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
    uint64_t parent = hash_text(path, (size_t)(strrchr(path, '/') - path));
    uint32_t above = walk->count;
    while (above && walk->dirs[above - 1].hash != parent)
        above--;
    walk->descents += !is_guess && above;
    walk->bytes += entries.size;
    insert_at(walk, is_guess ? above : walk->count,
              (struct walked_dir){name, hash_text(path, strlen(path)), entries, 0});
}

void walk_reached(struct walk *walk, handle_t name)
{
    for (uint32_t place = walk->count; place--;) {
        struct walked_dir dir = walk->dirs[place];
        if (dir.name == name && dir.found.size) {
            remove_at(walk, place);
            insert_at(walk, walk->count, dir);
            return;
        }
    }
}

void walk_saw_use(struct walk *walk)
{
    walk->files_used += walk->descents > 0;
}

void walk_saw_open(struct walk *walk)
{
    walk->opened += walk->descents > 0;
}

void walk_hit(struct walk *walk)
{
    walk->hits++;
}

/* Whether the entry is worth a guess. If so, this says how much of it. */
static bool choose_extent(const struct walk *walk, const struct dirent64 *entry, enum extent *out)
{
    bool is_dir = entry->d_type == DT_DIR;
    *out = is_dir                                ? EXTENT_LISTING
           : 2 * walk->opened > walk->files_used ? EXTENT_PEEK
                                                 : EXTENT_ATTRS;
    if (is_dir)
        return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    return entry->d_type == DT_REG && walk->files_used > 1;
}

static bool guess_in(struct walk *walk, struct walked_dir *dir, struct index_view index,
                     struct guess *guess)
{
    if (dir->found.size && index.path_of(index.context, dir->name, guess->path) == 0) {
        size_t length = strlen(guess->path), room = sizeof guess->path - length;
        while (dir->at < dir->found.size) {
            const struct dirent64 *entry = entry_at(dir->found.bytes, dir->at);
            dir->at += entry->d_reclen;
            if (choose_extent(walk, entry, &guess->extent) &&
                (size_t)snprintf(guess->path + length, room, "/%s", entry->d_name) < room)
                return true;
        }
    }
    drop_entries(walk, dir);
    return false;
}

bool walk_guess(struct walk *walk, struct index_view index, struct guess *guess)
{
    uint64_t unused = walk->guesses - min_u64(walk->guesses, walk->hits);
    if (walk->descents < FIRST_DESCENTS || !walk->bytes ||
        unused >= min_u64(MOST_UNUSED, FIRST_UNUSED + walk->hits / HITS_PER_UNUSED))
        return false;
    guess->max_size = 0;
    guess->soon = false;
    for (uint32_t place = walk->count; place--;) {
        if (guess_in(walk, &walk->dirs[place], index, guess)) {
            walk->guesses++;
            return true;
        }
    }
    return false;
}

void walk_free(struct walk *walk)
{
    while (walk->count)
        drop_entries(walk, &walk->dirs[--walk->count]);
}
