#include "shm/shm.h"

#include "shm/files.h"
#include "shm/marks.h"
#include "shm/names.h"
#include "sys/raw.h"
#include "sys/segment.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <time.h>

enum { TEXT_PER_FILE = 128, BLOCKS_PER_FILE = 64, PAGE = 4096, MOST_BUCKETS = 1 << 19 };

/* Where each part lies, from the start of the shared index. */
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
    struct layout at = {.size = sizeof(struct shm)};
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

uint64_t shm_size(uint32_t capacity)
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

int shm_create(uint32_t capacity, uint64_t token, struct shm **out)
{
    struct layout at = layout_for(capacity);
    void *memory = NULL;
    int segment = segment_create(at.size, &memory);
    if (segment < 0)
        return segment;

    struct shm *shm = memory;
    shm->token = token;
    shm->size = at.size;
    shm->born = boot_time() - SECOND; /* so that no time is 0 */
    shm->buckets = buckets_for(capacity);
    shm->name_index = at.name_index;
    shm->inode_index = at.inode_index;
    shm->key_index = at.key_index;
    shm->marks = at.marks;
    region_init(&shm->names, at.names, capacity);
    region_init(&shm->files, at.files, capacity);
    region_init(&shm->text, at.text, (uint64_t)capacity * TEXT_PER_FILE);
    region_init(&shm->blocks, at.blocks, (uint64_t)capacity * BLOCKS_PER_FILE);
    shm->magic = SHM_MAGIC;
    *out = shm;
    return segment;
}

struct shm *shm_attach(int segment, uint64_t token, uint64_t max_size)
{
    return segment_attach(segment, SHM_MAGIC, token, max_size);
}

void shm_detach(struct shm *shm)
{
    segment_detach(shm);
}

uint64_t shm_now(const struct shm *shm)
{
    return boot_time() - shm->born;
}

uint64_t shm_begin_check(struct shm *shm)
{
    uint64_t now = shm_now(shm);
    atomic_raise(&shm->last_check, now);
    return now;
}

void shm_move_epoch(struct shm *shm)
{
    atomic_raise(&shm->epoch, shm_now(shm));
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

uint32_t shm_add_text(struct shm *shm, const char *text, size_t length)
{
    uint64_t id = region_take(&shm->text, length + 1);
    if (id)
        memcpy(shm_part(shm, shm->text.offset + id), text, length);
    return (uint32_t)id;
}

const char *shm_text(struct shm *shm, uint32_t id)
{
    return shm_part(shm, shm->text.offset + id);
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

uint32_t waitq_sequence(struct shm *shm, uint32_t topic)
{
    return shm->wait_queues[topic % SHM_WAIT_QUEUES];
}

bool waitq_wait(struct shm *shm, uint32_t topic, uint32_t count, uint64_t timeout)
{
    return futex_wait(&shm->wait_queues[topic % SHM_WAIT_QUEUES], count, timeout);
}

void waitq_wake(struct shm *shm, uint32_t topic)
{
    shm->wait_queues[topic % SHM_WAIT_QUEUES]++;
    futex_wake(&shm->wait_queues[topic % SHM_WAIT_QUEUES]);
}
