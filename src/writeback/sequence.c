#include "writeback/sequence.h"

#include "shm/shm.h"
#include "util/files.h"
#include "writeback/inspect.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TINY = 64 }; /* bytes: room for "ok" or a date */

static bool is_empty(const struct parcel *parcel)
{
    return S_ISREG(parcel->local.mode) && !parcel->size;
}

static int by_change(const void *left, const void *right)
{
    const struct parcel *a = *(struct parcel *const *)left;
    const struct parcel *b = *(struct parcel *const *)right;
    if (a->changed != b->changed)
        return a->changed < b->changed ? -1 : 1;
    if (is_empty(a) != is_empty(b))
        return is_empty(a) ? 1 : -1;
    if (a->closed != b->closed)
        return a->closed < b->closed ? -1 : 1;
    if (a->depth != b->depth)
        return a->depth > b->depth ? -1 : 1;
    return a->ino != b->ino ? (a->ino < b->ino ? -1 : 1) : strcmp(a->path, b->path);
}

/* Sets `earliest[i]` to the first birth among the closed files with content from `i` on. Only those
 * that were begun before some empty file ahead of them matter, and only they are looked at. */
static void find_earliest(const struct batch *batch, struct parcel **parcels, size_t count,
                          int64_t *earliest)
{
    int64_t last_sign = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        const struct parcel *parcel = parcels[i];
        last_sign = is_empty(parcel) ? parcel->changed : last_sign;
        earliest[i] = parcel->size && parcel->born <= last_sign &&
                              file_has_writer(batch->upload->from, parcel->path) <= 0
                          ? parcel->born
                          : INT64_MAX;
    }
    earliest[count] = INT64_MAX;
    for (size_t i = count; i-- > 0;)
        earliest[i] = earliest[i + 1] < earliest[i] ? earliest[i + 1] : earliest[i];
}

/* Moves each empty file to just after the last file that was begun before it. */
static bool postpone_signs(const struct batch *batch, struct parcel **parcels, size_t count)
{
    int64_t *earliest = calloc(count + 1, sizeof *earliest);
    struct parcel **signs = calloc(count + 1, sizeof(struct parcel *));
    bool fine = earliest && signs;
    if (fine)
        find_earliest(batch, parcels, count, earliest);
    for (size_t i = 0, placed = 0, first = 0, end = 0; fine && i < count; i++) {
        if (is_empty(parcels[i]))
            signs[end++] = parcels[i];
        else
            parcels[placed++] = parcels[i];
        while (first < end && signs[first]->changed < earliest[i + 1])
            parcels[placed++] = signs[first++];
    }
    free(earliest);
    free(signs);
    return fine;
}

/* Files are of a kind if their names differ only in numbers, and they are all empty, all tiny or
 * all larger. */
static uint32_t kind_of(const struct parcel *parcel)
{
    uint64_t hash =
        hash_mix(parcel->local.mode & S_IFMT, parcel->size > TINY ? 2 : parcel->size > 0);
    for (const unsigned char *at = (const unsigned char *)basename(parcel->path); *at; at++)
        if (!isdigit(at[0]) || !isdigit(at[1]))
            hash = hash_mix(hash, isdigit(*at) ? '0' : *at);
    return (uint32_t)hash;
}

static bool has_kind(const struct kinds *kinds, uint32_t kind)
{
    for (size_t i = 0; i < kinds->count; i++)
        if (kinds->hashes[i] == kind)
            return true;
    return false;
}

static void note_kind(const struct parcel *parcel)
{
    struct kinds *kinds = &parcel->parent->kinds;
    uint32_t kind = kind_of(parcel);
    if (kinds->count <= MOST_KINDS && !has_kind(kinds, kind) && kinds->count++ < MOST_KINDS)
        kinds->hashes[kinds->count - 1] = kind;
}

/* A close changes no attribute, so the notes are read anew each time. False if memory runs out. */
static bool read_closes(const struct spool *spool, struct parcel **parcels, size_t count)
{
    enum { PER_PAGE = 256, PAGES = CLOSE_NOTES / PER_PAGE };
    bool was_read[PAGES] = {0};
    struct close_note *notes = calloc(CLOSE_NOTES, sizeof *notes);
    if (!notes)
        return false;
    int fd = openat(spool->fd, CLOSES_FILE, O_RDONLY | O_CLOEXEC);
    for (size_t i = 0; fd >= 0 && i < count; i++) {
        size_t slot = parcels[i]->ino % CLOSE_NOTES, page = slot / PER_PAGE;
        if (!was_read[page])
            (void)!pread(fd, notes + page * PER_PAGE, PER_PAGE * sizeof *notes,
                         (off_t)(page * PER_PAGE * sizeof *notes));
        was_read[page] = true;
        if (notes[slot].ino == parcels[i]->ino)
            parcels[i]->closed = notes[slot].time;
    }
    close_open(&fd);
    free(notes);
    return true;
}

bool sequence_of(const struct batch *batch, struct parcel ***parcels, size_t *count)
{
    const struct inventory *inventory = &batch->upload->inventory;
    *count = 0;
    if (!(*parcels = calloc(inventory->count, sizeof(struct parcel *))))
        return false;
    for (size_t i = 0; i < inventory->count; i++) {
        struct parcel *parcel = inventory->parcels[i];
        parcel->kinds.count = 0;
        if (parcel_is_pending(parcel) && (!parcel->is_last || batch->takes_last) &&
            !(S_ISDIR(parcel->local.mode) && parcel->children)) {
            (*parcels)[(*count)++] = parcel;
            note_kind(parcel);
        }
    }
    if (*count > 1 && !read_closes(batch->upload->spool, *parcels, *count))
        return false;
    qsort(*parcels, *count, sizeof(struct parcel *), by_change);
    return postpone_signs(batch, *parcels, *count);
}

static bool includes(const struct parcel *dir, const struct parcel *other)
{
    if (dir->depth != other->depth || dir->kinds.count > MOST_KINDS ||
        other->kinds.count > MOST_KINDS)
        return dir == other;
    for (size_t i = 0; i < other->kinds.count; i++)
        if (!has_kind(&dir->kinds, other->kinds.hashes[i]))
            return false;
    return true;
}

void wave_add(struct wave *wave, const struct parcel *parcel)
{
    uint32_t kind = kind_of(parcel);
    bool may_join = wave->widest && (!wave->is_unordered || kind == wave->kind);
    wave->kind = kind;
    if (may_join && includes(wave->widest, parcel->parent))
        return;
    wave->number += !may_join || !includes(parcel->parent, wave->widest);
    wave->widest = parcel->parent;
}
