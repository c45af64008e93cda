/* The kernel is asked where the maps are, so none is followed through munmap and mprotect. */
#include "client/remap.h"

#include "client/fd_limit.h"
#include "client/revert.h"
#include "sys/raw.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

enum { LINE_SIZE = 2 * SHORT_PATH_MAX, PAGEMAP_BATCH = 64 };

struct map {
    uint64_t start, end, offset;
    int protection, sharing;
};

static atomic_bool any_advised;

void remap_note_advice(void)
{
    any_advised = true;
}

/* "START-END rwxp OFFSET DEVICE INODE PATH" */
static struct map parse_map(const char *line)
{
    struct map map;
    map.start = take_hex(&line);
    map.end = take_hex(&line);
    map.protection = (line[0] == 'r' ? PROT_READ : 0) | (line[1] == 'w' ? PROT_WRITE : 0) |
                     (line[2] == 'x' ? PROT_EXEC : 0);
    map.sharing = line[3] == 's' ? MAP_SHARED : MAP_PRIVATE;
    line += 5;
    map.offset = take_hex(&line);
    return map;
}

static void replace(const struct map *map, uint64_t start, uint64_t end, int original)
{
    if (start < end)
        (void)SYS(SYS_mmap, start, end - start, map->protection, map->sharing | MAP_FIXED, original,
                  map->offset + (start - map->start));
}

/* Whether a private map's page has been stored to: it is swapped out, or there but no file's. */
static bool is_private_copy(uint64_t entry)
{
    return entry >> 62 & 1 || (entry >> 63 && !(entry >> 61 & 1));
}

static void replace_untouched_pages(const struct map *map, int original)
{
    int pagemap = sys_open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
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
    sys_close(pagemap);
}

/* The map may have been made writable since. Another thread's store to a page that is about to be
 * replaced would be lost, so then only the pages past the end of the copy, which can hold none, are
 * replaced. */
static void replace_private(const struct map *map, uint64_t size, int original)
{
    uint64_t page = getauxval(AT_PAGESZ);
    uint64_t end = (size + page - 1) / page * page;
    if (!(map->protection & PROT_WRITE) || is_only_thread())
        replace_untouched_pages(map, original);
    else
        replace(map, map->start + end - min_u64(end, map->offset), map->end, original);
}

/* A map holds on to the descriptor that it was made through, and so to its flock. */
static int descriptor_behind(const struct map *map, const struct file *file, int otherwise)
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

static void replace_map(const struct map *map, const struct file *file, int original)
{
    int fd = descriptor_behind(map, file, original);
    if (map->sharing == MAP_SHARED)
        replace(map, map->start, map->end, fd);
    else
        replace_private(map, file->attrs.size, fd);
}

/* `flags` is the kernel's list of what madvise and mlock had set for the old map. */
static void advise_again(const struct map *map, const char *flags)
{
    static const struct {
        char flag[4];
        int advice;
    } fd_table_of_advice[] = {{" rr", MADV_RANDOM},   {" sr", MADV_SEQUENTIAL},
                              {" dc", MADV_DONTFORK}, {" dd", MADV_DONTDUMP},
                              {" hg", MADV_HUGEPAGE}, {" nh", MADV_NOHUGEPAGE}};
    for (size_t i = 0; i < sizeof fd_table_of_advice / sizeof *fd_table_of_advice; i++)
        if (strstr(flags, fd_table_of_advice[i].flag))
            (void)SYS(SYS_madvise, map->start, map->end - map->start, fd_table_of_advice[i].advice);
    if (strstr(flags, " lo"))
        (void)SYS(SYS_mlock, map->start, map->end - map->start);
}

/* `list` is /proc/self/maps, or smaps, where a line of flags ends what is said about each map. */
static void replace_maps(int list, const struct file *file, int original)
{
    char key[KEY_TEXT + 1];
    char text[LINE_SIZE] = {0};
    size_t held = 0;
    struct map map = {0};
    key_format(file->key, key);
    for (long got; (got = SYS(SYS_read, list, text + held, sizeof text - 1 - held)) > 0;) {
        text[held + (size_t)got] = '\0';
        char *line = text;
        for (char *end; (end = strchr(line, '\n')); line = end + 1) {
            *end = '\0';
            if (strstr(line, key)) {
                map = parse_map(line);
                replace_map(&map, file, original);
            } else if (map.end && strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0) {
                advise_again(&map, line);
                map.end = 0;
            }
        }
        held = strlen(line);
        if (held == sizeof text - 1) /* too long to be a copy's */
            held = 0;
        memmove(text, line, held);
    }
}

/* smaps takes the kernel a walk over all of the process's pages, so it is read only if need be. */
static int remap_within_limit(const struct file *file)
{
    int original = original_open(file, 0, 0, O_RDONLY | O_CLOEXEC);
    if (original < 0)
        return original;
    int list = sys_open(any_advised ? "/proc/self/smaps" : "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (list >= 0) {
        uint64_t signals = fd_table_lock(); /* keeps munmap out */
        replace_maps(list, file, original);
        fd_table_unlock(signals);
        sys_close(list);
    }
    sys_close(original);
    return list;
}

bool remap_file(const struct file *file)
{
    struct rlimit limit;
    int status = remap_within_limit(file);
    if (status == -EMFILE && limit_lift(&limit)) {
        status = remap_within_limit(file);
        limit_restore(&limit);
    }
    return status != -EMFILE;
}
