/* The maps are found in /proc/self/maps, so there is no need to follow them through munmap, mremap
 * and mprotect. */
#include "client/remap.h"

#include "client/loaded.h"
#include "client/maps.h"
#include "client/original.h"
#include "client/paths.h"
#include "client/report.h"
#include "client/revert.h"
#include "sys/cleanup.h"
#include "sys/proc.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

enum { LINE_SIZE = 2 * SHORT_PATH_MAX, PAGEMAP_BATCH = 64 };

static atomic_bool any_advised; /* any thread sets it, and none clears it */

void remap_note_advice(void)
{
    any_advised = true;
}

static void replace(const struct map_entry *map, uint64_t start, uint64_t end, int original)
{
    if (start < end)
        (void)SYS(SYS_mmap, start, end - start, map->protection, map->sharing | MAP_FIXED, original,
                  map->offset + (start - map->start));
}

/* Whether a page of a private map has been stored to. Its entry in pagemap then says that it is
 * swapped out (bit 62), or that it is present (63) and is not a file's page (61). */
static bool is_private_copy(uint64_t entry)
{
    return entry >> 62 & 1 || (entry >> 63 && !(entry >> 61 & 1));
}

static void replace_untouched_pages(const struct map_entry *map, int original)
{
    AUTO_CLOSE int pagemap = proc_open(0, "pagemap");
    if (pagemap < 0) {
        if (!(map->protection & PROT_WRITE))
            replace(map, map->start, map->end, original);
        return;
    }
    uint64_t page = getauxval(AT_PAGESZ);
    uint64_t entries[PAGEMAP_BATCH] = {0};
    uint64_t start = map->start;
    uint64_t at = start;
    for (size_t i = 0; at < map->end; at += page, i = (i + 1) % PAGEMAP_BATCH) {
        if (i == 0 && SYS(SYS_pread64, pagemap, entries, sizeof entries,
                          at / page * sizeof entries[0]) != (long)sizeof entries)
            break;
        if (is_private_copy(entries[i])) {
            replace(map, start, at, original);
            start = at + page;
        }
    }
    replace(map, start, at, original);
}

/* In a writable map, another thread's store to a page that is about to be replaced would be lost.
 * If the others cannot be halted, only the pages past the end of the copy, which can hold none, are
 * replaced. */
static void replace_private(const struct map_entry *map, uint64_t size, int original)
{
    uint64_t page = getauxval(AT_PAGESZ);
    uint64_t end = (size + page - 1) / page * page;
    if (!(map->protection & PROT_WRITE) || maps_halt_other_threads())
        replace_untouched_pages(map, original);
    else
        replace(map, map->start + end - min_u64(end, map->offset), map->end, original);
    maps_resume_other_threads();
}

/* A map keeps the open file that it was made through alive, and with it any flock. So the new map
 * is made through the same descriptor as the old one, if that is still open. */
static int descriptor_behind(const struct map_entry *map, const struct file *file, int otherwise)
{
    for (int fd = 0; fd < fd_table_end; fd++) {
        struct slot *slot = &fd_table[fd];
        if (slot->kind == SLOT_ORIGINAL && same_inode(slot_inode(slot), file->attrs.id) &&
            map->start >= slot->maps_start && map->start < slot->maps_end &&
            slot_holds_original(slot, fd))
            return fd;
    }
    return otherwise;
}

static void replace_map(const struct map_entry *map, const struct file *file, int original)
{
    int fd = descriptor_behind(map, file, original);
    if (map->sharing == MAP_SHARED)
        replace(map, map->start, map->end, fd);
    else
        replace_private(map, file->attrs.size, fd);
}

/* `flags` is the kernel's list of what madvise and mlock had set for the old map. */
static void advise_again(const struct map_entry *map, const char *flags)
{
    static const struct {
        char flag[4];
        int advice;
    } settings[] = {{" rr", MADV_RANDOM},   {" sr", MADV_SEQUENTIAL}, {" dc", MADV_DONTFORK},
                    {" dd", MADV_DONTDUMP}, {" hg", MADV_HUGEPAGE},   {" nh", MADV_NOHUGEPAGE}};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        if (strstr(flags, settings[i].flag))
            (void)SYS(SYS_madvise, map->start, map->end - map->start, settings[i].advice);
    if (strstr(flags, " lo"))
        (void)SYS(SYS_mlock, map->start, map->end - map->start);
}

/* A copy is known by its name alone, since the cache directory may have another path by now. The
 * same file may be loaded as a library too, whose code must stay as it is. */
static void replace_maps(int list, bool has_flags, const struct file *file, int original)
{
    char key[KEY_TEXT + 1];
    char buffer[LINE_SIZE] = {0};
    struct map_reader reader = {.fd = list, .buffer = buffer, .size = sizeof buffer};
    key_format(file->key, key);
    for (struct map_entry map; map_reader_next(&reader, &map);) {
        if (strcmp(path_last_name(map.path), path_last_name(key)) != 0 || loaded_holds(map.start))
            continue;
        replace_map(&map, file, original);
        if (has_flags)
            advise_again(&map, map_reader_flags(&reader));
    }
}

/* For smaps the kernel walks all of the process's pages, so it is read only if need be. */
static int remap_within_limit(const struct file *file, const char *path)
{
    AUTO_CLOSE int original = original_open(file, path, 0, 0, O_RDONLY | O_CLOEXEC);
    if (original < 0)
        return original;
    bool needs_flags = any_advised;
    AUTO_CLOSE int list = proc_open(0, needs_flags ? "smaps" : "maps");
    if (list < 0)
        return list;
    uint64_t signals = fd_table_lock(); /* keeps munmap out */
    replace_maps(list, needs_flags, file, original);
    fd_table_unlock(signals);
    return 0;
}

int remap_file(const struct file *file, const char *path)
{
    struct rlimit limit;
    usec_t began = now();
    int status = remap_within_limit(file, path);
    if (status == -EMFILE && fd_limit_lift(&limit) == 0) {
        status = remap_within_limit(file, path);
        fd_limit_restore(&limit);
    }
    report("remap", status == 0 ? ACTION_REVERT : ACTION_REFUSE, revert_reason(file),
           about_path(AT_FDCWD, path), now() - began);
    return status;
}
