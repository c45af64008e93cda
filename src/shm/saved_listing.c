/* The index is a hash table of 32-bit tags, at most half full. A name lies within PROBES cells of
 * where its hash points. A free cell is not 0, so bytes that the disk has lost prove nothing. */
#include "shm/saved_listing.h"

#include "sys/raw.h"

#include <limits.h>
#include <string.h>

enum { PROBES = 16, FREE_CELL = 1 };

/* Some file systems ignore the case of letters, so the hash does too. */
static uint64_t hash_name(const char *name, size_t length)
{
    char folded[NAME_MAX];
    length = min_u64(length, sizeof folded);
    for (size_t i = 0; i < length; i++)
        folded[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i]);
    return hash_mix(hash_text(folded, length), 0);
}

static uint32_t tag_of(uint64_t hash)
{
    return (uint32_t)(hash >> 32) | 2;
}

static size_t first_cell(uint64_t hash, uint32_t cells)
{
    return (uint32_t)hash % (cells - PROBES + 1);
}

static size_t head_size(uint32_t cells)
{
    return sizeof(struct saved_listing) + cells * sizeof(uint32_t);
}

static uint32_t cells_for(char *entries, size_t size)
{
    uint32_t count = 0;
    for (size_t at = 0; at < size; at += entry_at(entries, at)->d_reclen)
        count++;
    return 2 * count + PROBES;
}

size_t saved_listing_head_size(char *entries, size_t size)
{
    return head_size(cells_for(entries, size));
}

/* A name that finds no free cell needs none, since a search that finds none proves nothing. */
void saved_listing_compose_head(char *entries, size_t size, void *head)
{
    struct saved_listing *listing = head;
    uint32_t *cells = (void *)(listing + 1);
    *listing =
        (struct saved_listing){hash_text(entries, size), (uint32_t)size, cells_for(entries, size)};
    for (uint32_t cell = 0; cell < listing->cells; cell++)
        cells[cell] = FREE_CELL;
    for (size_t at = 0; at < size; at += entry_at(entries, at)->d_reclen) {
        const char *name = entries + at + offsetof(struct dirent64, d_name);
        uint64_t hash = hash_name(name, strlen(name));
        uint32_t *cell = cells + first_cell(hash, listing->cells);
        for (const uint32_t *last = cell + PROBES - 1; cell < last && *cell != FREE_CELL;)
            cell++;
        if (*cell == FREE_CELL)
            *cell = tag_of(hash);
    }
}

bool saved_listing_open(int fd, struct saved_listing *out)
{
    *out = (struct saved_listing){0};
    return SYS(SYS_pread64, fd, out, sizeof *out, 0) == sizeof *out && out->cells >= PROBES &&
           out->size <= SAVED_LISTING_MAX;
}

/* Snapshots and control files are hidden under names that start with a dot, and beyond ASCII one
 * name may have several spellings. A name that is too long gives another error. */
static bool would_be_listed(const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)name[i] > SCHAR_MAX)
            return false;
    return length && length < NAME_MAX / 2 && name[0] != '.';
}

bool saved_listing_lacks(int fd, const char *name, size_t length)
{
    struct saved_listing listing;
    uint32_t cells[PROBES] = {0};
    if (!would_be_listed(name, length) || !saved_listing_open(fd, &listing))
        return false;
    uint64_t hash = hash_name(name, length);
    (void)SYS(SYS_pread64, fd, cells, sizeof cells,
              head_size((uint32_t)first_cell(hash, listing.cells)));
    for (size_t i = 0; i < PROBES && cells[i] && cells[i] != tag_of(hash); i++)
        if (cells[i] == FREE_CELL)
            return true;
    return false;
}

bool saved_listing_read(int fd, const struct saved_listing *listing, char *entries)
{
    return SYS(SYS_pread64, fd, entries, listing->size, head_size(listing->cells)) ==
               (long)listing->size &&
           hash_text(entries, listing->size) == listing->checksum;
}
