#include "prefetch/passes.h"

#include "util/cleanup.h"

#include <errno.h>
#include <stdlib.h>

enum {
    FIRST_CELLS = 1 << 12,
    PLACE_STEP = 4 * KIB,
    WORTH_SAVING = 64,  /* accesses that no log had */
    MOST_SURPRISES = 4, /* in a row, before a line of predictions that has been right is given up */
};

/* Places count all accesses ever logged, from 1. */
struct passes {
    uint32_t capacity; /* a power of two */
    uint32_t count;    /* the last place */
    uint32_t cursor;   /* the place that was predicted last; 0 if there is no line of predictions */
    uint32_t loaded;   /* the accesses that came from an earlier run */
    uint32_t tolerance;  /* the surprises that the line of predictions may still meet */
    uint32_t cell_count; /* those in use: a power of two, which grows with the log */
    uint32_t *cells;     /* a hash table of places, in which a later one may push another out */
    struct access log[];
};

struct passes *passes_new(uint64_t memory)
{
    const size_t each = sizeof(struct access) + 2 * sizeof(uint32_t);
    uint32_t capacity = FIRST_CELLS;
    while (capacity < 1 << 24 && 2 * each * capacity <= memory)
        capacity *= 2;
    struct passes *passes = calloc(1, sizeof *passes + each * capacity);
    if (passes)
        *passes = (struct passes){.capacity = capacity,
                                  .cell_count = FIRST_CELLS,
                                  .cells = (uint32_t *)(void *)(passes->log + capacity)};
    return passes;
}

static const struct access *logged_at(const struct passes *passes, uint32_t place)
{
    bool is_kept = place && place <= passes->count && passes->count - place < passes->capacity;
    return is_kept ? &passes->log[(place - 1) % passes->capacity] : NULL;
}

static uint64_t key_of(const struct access *access)
{
    return hash_mix(hash_mix(0, access->name),
                    access->length ? 1 + access->offset / PLACE_STEP : 0);
}

static bool is_same(const struct access *logged, const struct access *access)
{
    return logged && access && key_of(logged) == key_of(access);
}

static uint32_t *cell_of(const struct passes *passes, const struct access *access)
{
    return &passes->cells[key_of(access) % passes->cell_count];
}

/* An earlier place is kept if it follows the same access, since more is known of what came next. */
static void index_place(struct passes *passes, uint32_t place)
{
    const struct access *access = logged_at(passes, place);
    uint32_t *cell = cell_of(passes, access);
    if (!is_same(logged_at(passes, *cell), access) ||
        !is_same(logged_at(passes, *cell - 1), logged_at(passes, place - 1)))
        *cell = place;
}

static void append(struct passes *passes, const struct access *access)
{
    passes->log[passes->count++ % passes->capacity] = *access;
    index_place(passes, passes->count);
    if (passes->count <= passes->cell_count / 2 || passes->cell_count == 2 * passes->capacity)
        return;
    memset(passes->cells, 0, passes->cell_count * sizeof *passes->cells);
    passes->cell_count *= 2;
    for (uint32_t place = 1; place <= passes->count; place++)
        index_place(passes, place);
}

static bool observe(void *state, const struct access *access, bool was_predicted)
{
    struct passes *passes = state;
    if (was_predicted) {
        passes->tolerance = MOST_SURPRISES;
        return false;
    }
    uint32_t place = *cell_of(passes, access);
    bool is_known = is_same(logged_at(passes, place), access);
    bool is_lost = !passes->tolerance;
    passes->tolerance -= passes->tolerance > 0;
    bool was_predicting = passes->cursor;
    append(passes, access);
    if (!is_lost)
        return false;
    passes->cursor = is_known ? place : 0;
    return is_known || was_predicting;
}

static bool predict(void *state, struct access *out)
{
    struct passes *passes = state;
    const struct access *next = passes->cursor ? logged_at(passes, passes->cursor + 1) : NULL;
    if (!next)
        return false;
    passes->cursor++;
    *out = *next;
    return true;
}

struct predictor passes_predictor(struct passes *passes)
{
    return (struct predictor){passes, observe, predict};
}

/* The text is a list of these. One whose `file` is new is followed by that file's path and a NUL.
 */
struct saved_access {
    uint64_t offset;
    uint32_t length, head;
    uint32_t file; /* files are numbered from 0, as they first appear */
    uint16_t opens, is_whole;
};

struct numbered {
    handle_t name;
    uint32_t number;
};

/* The cell of a hash table that holds the name, or the empty one that would. */
static struct numbered *find_number(struct numbered *table, size_t size, handle_t name)
{
    size_t cell = hash_mix(0, name) % size;
    while (table[cell].name && table[cell].name != name)
        cell = (cell + 1) % size;
    return &table[cell];
}

ssize_t passes_save(const struct passes *passes, struct index_view index, size_t most, char **out)
{
    if (passes->count - passes->loaded < WORTH_SAVING)
        return 0;
    size_t size = 0, cells = 2 * min_u64(passes->count, most / sizeof(struct saved_access)) + 1;
    AUTO_FREE struct numbered *numbers = calloc(cells, sizeof *numbers);
    AUTO_FREE char *text = malloc(most);
    if (!numbers || !text)
        return -ENOMEM;

    /* If most of the earlier run's order has not come true, this run's takes its place. */
    uint32_t first = passes->count - passes->loaded > passes->loaded / 2 ? passes->loaded + 1 : 1;
    uint32_t files = 0;
    for (uint32_t place =
             (uint32_t)max_u64(first, passes->count - min_u64(passes->count, passes->capacity) + 1);
         place <= passes->count && size + sizeof(struct saved_access) + SHORT_PATH_MAX <= most;
         place++) {
        const struct access *access = logged_at(passes, place);
        struct numbered *numbered = find_number(numbers, cells, access->name);
        char *path = text + size + sizeof(struct saved_access);
        bool is_new = !numbered->name;
        if (is_new && index.path_of(index.context, access->name, path) < 0)
            continue;
        if (is_new)
            *numbered = (struct numbered){access->name, files++};
        struct saved_access saved = {access->offset,   access->length, access->head,
                                     numbered->number, access->opens,  access->is_whole};
        memcpy(text + size, &saved, sizeof saved);
        size += sizeof saved + (is_new ? strlen(path) + 1 : 0);
    }
    *out = TAKE(text);
    return (ssize_t)size;
}

void passes_load(struct passes *passes, struct index_view index, const char *text, size_t size)
{
    struct saved_access saved;
    AUTO_FREE handle_t *names = calloc(size / sizeof saved + 1, sizeof *names);
    uint32_t files = 0;
    for (size_t at = 0; names && size - at >= sizeof saved;) {
        memcpy(&saved, text + at, sizeof saved);
        at += sizeof saved;
        if (saved.file == files) {
            size_t length = strnlen(text + at, size - at);
            if (length == size - at || length >= SHORT_PATH_MAX || text[at] != '/')
                break;
            names[files++] = index.name_for(index.context, text + at);
            at += length + 1;
        }
        if (saved.file >= files || saved.offset > INT64_MAX)
            break;
        append(passes, &(struct access){saved.offset, saved.length, saved.head, names[saved.file],
                                        saved.opens != 0, saved.is_whole != 0});
    }
    passes->loaded = passes->count;
}
