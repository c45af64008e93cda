/* The kernel is asked where the maps are, so none is followed through munmap and mprotect. */
#include "preload/remap.h"

#include "board/sys.h"
#include "preload/goback.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

enum { LINE_SIZE = 2 * BOARD_PATH_MAX, PAGEMAP_BATCH = 64 };

/* A bit for each file whose copy has been mapped. It is "common" for the same reason as `table`. */
__attribute__((common)) _Atomic uint64_t mapped_files[BOARD_MAX_FILES / 64];
static atomic_bool any_mapped;

struct map {
    uint64_t start, end, offset;
    int protection, sharing;
};

static _Atomic uint64_t *word_of(const struct file *file, uint64_t *bit)
{
    uint32_t number = file_id(session.board, file);
    *bit = UINT64_C(1) << number % 64;
    return &mapped_files[number / 64];
}

void remap_note(const struct file *file)
{
    uint64_t bit;
    _Atomic uint64_t *word = word_of(file, &bit);
    *word |= bit;
    any_mapped = true;
}

bool remap_possible(void)
{
    return any_mapped;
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

static bool is_only_thread(void)
{
    struct attrs tasks;
    return attrs_get(AT_FDCWD, "/proc/self/task", 0, &tasks) == 0 && tasks.nlink == 3;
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

static void replace_maps(int maps, const char *key, uint64_t size, int original)
{
    char text[LINE_SIZE] = {0};
    size_t held = 0;
    for (long got; (got = SYS(SYS_read, maps, text + held, sizeof text - 1 - held)) > 0;) {
        text[held + (size_t)got] = '\0';
        char *line = text;
        for (char *end; (end = strchr(line, '\n')); line = end + 1) {
            *end = '\0';
            if (!strstr(line, key))
                continue;
            struct map map = parse_map(line);
            if (map.sharing == MAP_SHARED)
                replace(&map, map.start, map.end, original);
            else
                replace_private(&map, size, original);
        }
        held = strlen(line);
        if (held == sizeof text - 1) /* too long to be a copy's */
            held = 0;
        memmove(text, line, held);
    }
}

static void remap_file(const struct file *file)
{
    char key[KEY_TEXT + 1];
    key_format(file->key, key);
    int original = original_open(file, 0, 0, O_RDONLY | O_CLOEXEC);
    if (original < 0)
        return;
    int maps = sys_open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (maps >= 0) {
        uint64_t signals = table_lock(); /* keeps munmap out */
        replace_maps(maps, key, file->attrs.size, original);
        table_unlock(signals);
        sys_close(maps);
    }
    sys_close(original);
}

static void remap_shorter(struct inode_id id, uint64_t size)
{
    uint64_t bit;
    for (struct file *file = NULL;
         any_mapped && (file = file_next_of_inode(session.board, id, file));) {
        _Atomic uint64_t *word = word_of(file, &bit);
        if (file->attrs.size < size && atomic_fetch_and(word, ~bit) & bit)
            remap_file(file);
    }
}

void remap_inode(struct inode_id id)
{
    remap_shorter(id, UINT64_MAX);
}

void remap_grown(const struct attrs *seen)
{
    remap_shorter(seen->id, seen->size);
}

bool remap_is_behind(struct inode_id id)
{
    uint64_t bit;
    for (struct file *file = NULL;
         any_mapped && (file = file_next_of_inode(session.board, id, file));) {
        const _Atomic uint64_t *word = word_of(file, &bit);
        if (file->dead && *word & bit)
            return true;
    }
    return false;
}
