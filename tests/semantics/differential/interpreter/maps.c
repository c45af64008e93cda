#include "maps.h"

#include "step.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, NO_MAP = -2 };

static struct map {
    char *bytes;
    size_t length;
    bool writable;
} maps[REGISTERS];

static sigjmp_buf past_the_end;

static void on_bus_error(int signal)
{
    siglongjmp(past_the_end, signal); // NOLINT(bugprone-signal-handler,cert-sig30-c)
}

/* Returns the bytes copied, which stop at the first page that lies past the end of the file. */
static long copy_pages(char *to, const char *from, size_t length)
{
    volatile size_t done = 0;
    signal(SIGBUS, on_bus_error);
    if (!sigsetjmp(past_the_end, true)) {
        while (done < length) {
            size_t piece = length - done < PAGE ? length - done : PAGE;
            memcpy(to + done, from + done, piece);
            done += piece;
        }
    }
    signal(SIGBUS, SIG_DFL);
    return (long)done;
}

static long drop(struct map *map)
{
    long result = map->bytes ? munmap(map->bytes, map->length) : NO_MAP;
    *map = (struct map){0};
    return result;
}

void maps_drop(void)
{
    for (struct map *map = maps; map < maps + REGISTERS; map++)
        drop(map);
}

/* The word has "s" for a shared map and "w" for a writable one. */
static long do_mmap(struct step *step)
{
    struct map map = {.length = (size_t)step->number[0], .writable = step_has(step, 'w')};
    map.bytes = mmap(NULL, map.length, PROT_READ | (map.writable ? PROT_WRITE : 0),
                     step_has(step, 's') ? MAP_SHARED : MAP_PRIVATE, step->fd[1], step->number[1]);
    if (map.bytes == MAP_FAILED)
        return -1;
    drop(&maps[step->reg[0]]);
    maps[step->reg[0]] = map;
    return 0;
}

static long do_munmap(struct step *step)
{
    return drop(&maps[step->reg[0]]);
}

static long do_mremap(struct step *step)
{
    struct map *map = &maps[step->reg[0]];
    if (!map->bytes)
        return NO_MAP;
    char *moved = mremap(map->bytes, map->length, (size_t)step->number[0], MREMAP_MAYMOVE);
    if (moved == MAP_FAILED)
        return -1;
    *map = (struct map){moved, (size_t)step->number[0], map->writable};
    return 0;
}

static long load(struct step *step, const struct map *map)
{
    return step_note_bytes(step, scratch(), copy_pages(scratch(), map->bytes, map->length));
}

static long do_load(struct step *step)
{
    const struct map *map = &maps[step->reg[0]];
    return map->bytes ? load(step, map) : NO_MAP;
}

/* One byte, at the start of a page: what is stored past the end of a file may or may not stay. */
static long do_store(struct step *step)
{
    const struct map *map = &maps[step->reg[0]];
    if (!map->writable)
        return NO_MAP;
    long stored =
        copy_pages(map->bytes + (size_t)step->number[0] % map->length / PAGE * PAGE, "!", 1);
    return msync(map->bytes, map->length, MS_SYNC) < 0 ? -1 : stored;
}

/* Opens, maps, closes, loads and unmaps. */
static long do_view(struct step *step)
{
    int fd = openat(step->path->dirfd, step->path->text, O_RDONLY);
    if (fd < 0)
        return -1;
    struct map map = {.length = (size_t)step->number[0]};
    map.bytes = mmap(NULL, map.length, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
    if (map.bytes == MAP_FAILED)
        return -1;
    long loaded = load(step, &map);
    drop(&map);
    return loaded;
}

const struct operation map_operations[] = {
    {"mmap", "rrnnw", 0, do_mmap},
    {"munmap", "r", 0, do_munmap},
    {"mremap", "rn", 0, do_mremap},
    {"load", "r", 0, do_load},
    {"store", "rn", WRITES, do_store},
    {"view", "pn", 0, do_view},
    {0},
};
