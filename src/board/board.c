#include "board/board.h"

#include "board/files.h"
#include "board/marks.h"
#include "board/names.h"
#include "board/segment.h"
#include "board/sys.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <time.h>

enum { TEXT_PER_FILE = 128, BLOCKS_PER_FILE = 64, PAGE = 4096, MOST_BUCKETS = 1 << 19 };

/* Where each part lies, from the start of the board. */
struct layout {
    uint64_t name_index, inode_index, key_index, marks, names, files, text, blocks, size;
};

static uint64_t place(uint64_t *end, uint64_t bytes)
{
    uint64_t start = (*end + PAGE - 1) / PAGE * PAGE;
    *end = start + bytes;
    return start;
}

/* A small job touches a page of each index for each file, so they stay small. */
static uint32_t buckets_for(uint64_t capacity)
{
    return (uint32_t)min_u64(capacity, MOST_BUCKETS);
}

static struct layout layout_for(uint64_t capacity)
{
    struct layout at = {.size = sizeof(struct board)};
    at.name_index = place(&at.size, buckets_for(capacity) * sizeof(uint32_t));
    at.inode_index = place(&at.size, buckets_for(capacity) * sizeof(uint32_t));
    at.key_index = place(&at.size, buckets_for(capacity) * sizeof(uint32_t));
    at.marks = place(&at.size, (uint64_t)buckets_for(capacity) * MARK_BYTES_PER_FILE);
    at.names = place(&at.size, capacity * sizeof(struct name));
    at.files = place(&at.size, capacity * sizeof(struct file));
    at.text = place(&at.size, capacity * TEXT_PER_FILE);
    at.blocks = place(&at.size, capacity * BLOCKS_PER_FILE);
    return at;
}

uint64_t board_size(uint32_t capacity)
{
    return layout_for(capacity).size;
}

/* The boot clock goes on through a suspend, as changes on the server do. */
static uint64_t boot_time(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec / 1000;
}

static void region_init(struct region *region, uint64_t offset, uint64_t capacity)
{
    region->offset = offset;
    region->capacity = capacity;
    region->used = 1;
}

int board_create(uint32_t capacity, uint64_t token, struct board **out)
{
    struct layout at = layout_for(capacity);
    void *memory = NULL;
    int segment = segment_create(at.size, &memory);
    if (segment < 0)
        return segment;

    struct board *board = memory;
    board->token = token;
    board->size = at.size;
    board->born = boot_time() - SECOND; /* so that no time is 0 */
    board->buckets = buckets_for(capacity);
    board->name_index = at.name_index;
    board->inode_index = at.inode_index;
    board->key_index = at.key_index;
    board->marks = at.marks;
    region_init(&board->names, at.names, capacity);
    region_init(&board->files, at.files, capacity);
    region_init(&board->text, at.text, (uint64_t)capacity * TEXT_PER_FILE);
    region_init(&board->blocks, at.blocks, (uint64_t)capacity * BLOCKS_PER_FILE);
    board->magic = BOARD_MAGIC;
    *out = board;
    return segment;
}

struct board *board_attach(int segment, uint64_t token, uint64_t max_size)
{
    return segment_attach(segment, BOARD_MAGIC, token, max_size);
}

void board_detach(struct board *board)
{
    segment_detach(board);
}

uint64_t board_now(const struct board *board)
{
    return boot_time() - board->born;
}

void atomic_raise(_Atomic uint64_t *word, uint64_t value)
{
    uint64_t old = *word;
    while (old < value && !atomic_compare_exchange_weak(word, &old, value))
        continue;
}

uint64_t board_begin_check(struct board *board)
{
    uint64_t now = board_now(board);
    atomic_raise(&board->last_check, now);
    return now;
}

void board_move_epoch(struct board *board)
{
    atomic_raise(&board->epoch, board_now(board));
}

uint64_t region_take(struct region *region, uint64_t count)
{
    uint64_t first = region->used;
    do {
        if (count > region->capacity - first)
            return 0;
    } while (!atomic_compare_exchange_weak(&region->used, &first, first + count));
    return first;
}

uint32_t board_add_text(struct board *board, const char *text, size_t length)
{
    uint64_t id = region_take(&board->text, length + 1);
    if (id)
        memcpy(board_part(board, board->text.offset + id), text, length);
    return (uint32_t)id;
}

const char *board_text(struct board *board, uint32_t id)
{
    return board_part(board, board->text.offset + id);
}

bool futex_wait(_Atomic uint32_t *word, uint32_t value, uint64_t timeout)
{
    struct timespec wait = {(time_t)(timeout / SECOND), (long)(timeout % SECOND) * 1000};
    return SYS(SYS_futex, word, FUTEX_WAIT, value, &wait) != -EINTR;
}

void futex_wake(_Atomic uint32_t *word)
{
    (void)SYS(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

uint32_t bell_count(struct board *board, uint32_t topic)
{
    return board->bells[topic % BOARD_BELLS];
}

bool bell_wait(struct board *board, uint32_t topic, uint32_t count, uint64_t timeout)
{
    return futex_wait(&board->bells[topic % BOARD_BELLS], count, timeout);
}

void bell_ring(struct board *board, uint32_t topic)
{
    board->bells[topic % BOARD_BELLS]++;
    futex_wake(&board->bells[topic % BOARD_BELLS]);
}

uint64_t hash_mix(uint64_t seed, uint64_t value)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15); /* the golden ratio */
    uint64_t mixed = (seed + odd) ^ value;
    for (int round = 0; round < 2; round++)
        mixed = (mixed ^ mixed >> 32) * odd;
    return mixed ^ mixed >> 29;
}

uint64_t hash_text(const char *text, size_t length)
{
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, text + at, min_u64(sizeof word, length - at));
        hash = hash_mix(hash, word);
    }
    return hash;
}
