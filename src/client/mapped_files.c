#include "client/mapped_files.h"

#include "client/fd_table.h"
#include "client/paths.h"
#include "sys/cleanup.h"
#include "sys/proc.h"

/* The tag of a place in use is a hash of the original's inode, with TAG_USED set. */
enum { TAG_FREE, TAG_FILLING, TAG_USED };
enum { FIRST_SWEEP = HELD_CHUNK, FILTER_BITS = 8 * HELD_MAX };

/* These are "common" for the same reason as `fd_table`. */
__attribute__((common)) struct held_files mapped_files;
__attribute__((common)) _Atomic uint32_t mapped_tags[HELD_MAX];
__attribute__((common)) uint8_t mapped_filter[FILTER_BITS / 8]; /* under fd_table_lock */

static _Atomic uint32_t count, end; /* no place from `end` on has ever been used */
static _Atomic uint32_t next_sweep = FIRST_SWEEP;

static uint32_t tag_of(struct inode_id id)
{
    return (uint32_t)hash_inode(id) | TAG_USED;
}

bool mapped_find(const struct inode_id *only, uint32_t *place, struct file *out)
{
    uint32_t wanted = only ? tag_of(*only) : TAG_USED;
    uint32_t mask = only ? UINT32_MAX : TAG_USED;
    for (uint32_t at = *place, last = end; at < last; at++) {
        if ((mapped_tags[at] & mask) == wanted && held_file(&mapped_files, at, out) &&
            (!only || same_inode(out->attrs.id, *only))) {
            *place = at;
            return true;
        }
    }
    return false;
}

char *mapped_path(uint32_t place, char out[static SHORT_PATH_MAX])
{
    return held_path(&mapped_files, place, out);
}

uint32_t mapped_count(void)
{
    return count;
}

void mapped_remove(uint32_t place)
{
    if (atomic_exchange(&mapped_tags[place], TAG_FREE) & TAG_USED)
        count--;
}

static uint64_t hash_name(const char *path)
{
    const char *name = path_last_name(path);
    return hash_text(name, strlen(name));
}

static void filter_add(uint64_t hash)
{
    mapped_filter[hash % FILTER_BITS / 8] |= (uint8_t)(1U << hash % 8);
}

static bool filter_may_have(uint64_t hash)
{
    return mapped_filter[hash % FILTER_BITS / 8] >> hash % 8 & 1;
}

/* Puts the names of all mapped files into the filter. False if the list could not be read. */
static bool filter_add_maps(void)
{
    char buffer[SHORT_PATH_MAX + MAP_LINE_OVERHEAD] = {0};
    AUTO_CLOSE int list = proc_open(0, "maps");
    struct map_reader reader = {.fd = list, .buffer = buffer, .size = sizeof buffer};
    for (struct map_entry map; map_reader_next(&reader, &map);)
        filter_add(hash_name(map.path));
    return SYS(SYS_read, list, buffer, sizeof buffer) == 0;
}

/* Removes the files that are neither mapped nor open. One that is open may be about to be mapped.
 * The table's lock keeps mremap from moving a map to where the list has been read already. */
__attribute__((noinline)) static void sweep(void)
{
    uint64_t signals = fd_table_lock();
    memset(mapped_filter, 0, sizeof mapped_filter);
    for (int fd = 0; fd < fd_table_end; fd++)
        if (fd_table[fd].kind != SLOT_EMPTY)
            filter_add(hash_inode(slot_inode(&fd_table[fd])));
    bool has_list = filter_add_maps();
    struct file file;
    for (uint32_t place = 0; has_list && mapped_find(NULL, &place, &file); place++) {
        char name[KEY_TEXT + 1];
        key_format(file.key, name);
        if (!filter_may_have(hash_name(name)) && !filter_may_have(hash_inode(file.attrs.id)))
            mapped_remove(place);
    }
    next_sweep = (uint32_t)min_u64(FIRST_SWEEP + (uint64_t)count + count / 2, HELD_MAX);
    fd_table_unlock(signals);
}

static bool is_there(const struct file *file)
{
    struct file found;
    for (uint32_t place = 0; mapped_find(&file->attrs.id, &place, &found); place++)
        if (found.id == file->id && found.entry.generation == file->entry.generation)
            return true;
    return false;
}

/* The record of a descriptor's copy may have been forgotten, but the fd table still has it. */
static bool hold(uint32_t place, const struct file *file, int fd, bool may_map)
{
    if (!held_reserve(&mapped_files, place, may_map))
        return false;
    if (!file->held_copy)
        return held_store(&mapped_files, place, file);
    held_copy(&held_by_descriptor, (uint32_t)fd, &mapped_files, place);
    return true;
}

bool mapped_add(const struct file *file, int fd, bool may_map)
{
    if (is_there(file))
        return true;
    if (count >= next_sweep)
        sweep();
    uint32_t place = 0;
    while (place < HELD_MAX &&
           (mapped_tags[place] != TAG_FREE ||
            !atomic_compare_exchange_strong(&mapped_tags[place], &(uint32_t){0}, TAG_FILLING)))
        place++;
    if (place == HELD_MAX)
        return false;
    if (!hold(place, file, fd, may_map)) {
        mapped_tags[place] = TAG_FREE;
        return false;
    }
    for (uint32_t old = end; old <= place && !atomic_compare_exchange_weak(&end, &old, place + 1);)
        continue;
    count++;
    mapped_tags[place] = tag_of(file->attrs.id);
    return true;
}
