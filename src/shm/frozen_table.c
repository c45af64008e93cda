#include "shm/frozen_table.h"

#include "sys/raw.h"

#include <string.h>

enum { FIRST_LEVEL = 32, LEVEL_GROWTH = 16, TEXT_AT = offsetof(struct frozen_record, text) };

/* A change of the layout needs a new one, under which older records are unsound. */
static const uint64_t format = 1;

_Static_assert(TEXT_AT == 192, "the layout has changed");

void frozen_path(const struct shm *shm, const struct frozen_dir *dir, const char *suffix,
                 char out[static SHORT_PATH_MAX])
{
    size_t length = strlen(shm->copies);
    memcpy(out, shm->copies, length + 1);
    out[length++] = '/';
    hash_format(dir->hash, out + length);
    memcpy(out + length + HASH_TEXT, suffix, strlen(suffix) + 1);
}

int frozen_table_open(const struct shm *shm, const struct frozen_dir *dir, int flags)
{
    char path[SHORT_PATH_MAX];
    frozen_path(shm, dir, FROZEN_TABLE, path);
    return (int)SYS(SYS_openat, AT_FDCWD, path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
}

uint64_t frozen_name_hash(const char *name)
{
    return hash_text(name, strlen(name));
}

uint64_t frozen_inode_hash(uint64_t ino)
{
    return hash_inode((struct inode_id){0, ino});
}

/* Hashes that agree in their tag and bucket share a cell. Each then pushes the other's record out,
 * which costs a check. */
struct frozen_spot frozen_table_seek(int table, uint64_t hash)
{
    struct frozen_spot spot = {RECORDS_START, {(uint32_t)(hash >> 32) | 1, 0}, false};
    uint64_t first = 0;
    for (uint64_t buckets = FIRST_LEVEL; first < INDEX_BUCKETS; buckets *= LEVEL_GROWTH) {
        struct frozen_cell cells[BUCKET_CELLS] = {0};
        uint64_t offset = (first + hash % buckets) * sizeof cells;
        if (SYS(SYS_pread64, table, cells, sizeof cells, offset) < 0)
            break;
        for (size_t i = 0; i < BUCKET_CELLS; i++) {
            if (cells[i].tag && cells[i].tag != spot.cell.tag)
                continue;
            spot.offset = offset + i * sizeof *cells;
            spot.is_free = !cells[i].tag;
            spot.cell.place = spot.is_free ? 0 : cells[i].place;
            return spot;
        }
        first += buckets;
    }
    return spot;
}

uint64_t frozen_checksum(const struct frozen_record *record)
{
    size_t skipped = sizeof record->checksum;
    return hash_mix(format, hash_text((const char *)record + skipped, record->size - skipped));
}

bool frozen_table_read(int table, uint32_t place, struct frozen_record *out)
{
    out->size = 0;
    long got = SYS(SYS_pread64, table, out, sizeof *out, (uint64_t)place * RECORD_ALIGN);
    return out->size > TEXT_AT && got >= (long)out->size && out->checksum == frozen_checksum(out);
}

uint32_t frozen_table_find(int table, uint64_t viewer, const char *name, struct frozen_record *out)
{
    uint32_t place = frozen_table_seek(table, frozen_name_hash(name)).cell.place;
    if (!place || !frozen_table_read(table, place, out) || out->viewer != viewer ||
        strcmp(out->text, name) != 0)
        return 0;
    if (!out->attrs.id.ino)
        return place;
    uint32_t first = frozen_table_seek(table, frozen_inode_hash(out->attrs.id.ino)).cell.place;
    return first && first <= place ? place : 0;
}

bool frozen_table_follow(int table, uint64_t viewer, char name[static SHORT_PATH_MAX],
                         struct frozen_record *out)
{
    if (!frozen_table_find(table, viewer, name, out))
        return false;
    if (!(out->flags & RECORD_ALIAS))
        return true;
    uint32_t link = out->flags & RECORD_LINK;
    const char *target = out->text + strlen(out->text) + 1;
    memcpy(name, target, strlen(target) + 1);
    if (!frozen_table_find(table, viewer, name, out) || out->flags & RECORD_ALIAS)
        return false;
    out->flags |= link;
    return true;
}

bool frozen_table_erase(int table, uint64_t hash)
{
    struct frozen_spot spot = frozen_table_seek(table, hash);
    if (!spot.cell.place)
        return spot.offset != RECORDS_START;
    spot.cell.place = 0;
    return sys_file_size_limit() >= RECORDS_START &&
           SYS(SYS_pwrite64, table, &spot.cell, sizeof spot.cell, spot.offset) == sizeof spot.cell;
}
