#include "shm/shm.h"

#include "shm/blocks.h"
#include "shm/names.h"
#include "sys/proc.h"
#include "sys/raw.h"
#include "sys/segment.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <time.h>

uint64_t shm_place(uint64_t *end, uint64_t bytes)
{
    uint64_t start = (*end + SHM_PAGE - 1) / SHM_PAGE * SHM_PAGE;
    *end = start + bytes;
    return start;
}

/* A file takes 128 bytes, and its name 56 for each 27 bytes of its last part. The names have room
 * to spare for directories. With the indexes, a million files with short names take 208 MB. */
static uint64_t lay_out(uint32_t capacity, struct table tables[static TABLE_COUNT], uint64_t *marks)
{
    uint64_t end = sizeof(struct shm);
    *marks = marks_place(capacity, &end);
    table_place(&tables[TABLE_NAMES], &names_table, capacity + capacity / 4, &end);
    table_place(&tables[TABLE_FILES], &files_table, capacity, &end);
    table_place(&tables[TABLE_BLOCKS], &blocks_table, capacity / 8, &end);
    return end;
}

uint64_t shm_size(uint32_t capacity)
{
    struct table tables[TABLE_COUNT];
    return lay_out(capacity, tables, &(uint64_t){0});
}

/* The boot clock goes on through a suspend, as changes on the server do. */
static usec_t boot_time(void)
{
    return clock_read(CLOCK_BOOTTIME);
}

int shm_create(uint32_t capacity, uint64_t token, struct shm **out)
{
    void *memory = NULL;
    int segment = segment_create(shm_size(capacity), &memory);
    if (segment < 0)
        return segment;

    struct shm *shm = memory;
    shm->token = token;
    shm->born = boot_time() - SECOND; /* so that no time is 0 */
    shm->capacity = capacity;
    shm->pid_namespace = own_pid_namespace();
    shm->size = lay_out(capacity, shm->tables, &shm->marks);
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

uint32_t shm_own_pid(const struct shm *shm)
{
    static _Atomic int known; /* the id that was last found to be good, or its negative if bad */
    int pid = (int)SYS(SYS_getpid);
    if (known != pid && known != -pid)
        known = own_pid_namespace() == shm->pid_namespace ? pid : -pid;
    return known == pid ? (uint32_t)pid : 0;
}

usec_t shm_now(const struct shm *shm)
{
    return boot_time() - shm->born;
}

usec_t shm_begin_check(struct shm *shm)
{
    usec_t now = shm_now(shm);
    atomic_raise(&shm->last_check, now);
    return now;
}

void shm_move_epoch(struct shm *shm)
{
    atomic_raise(&shm->epoch, shm_now(shm));
}

bool futex_wait(_Atomic uint32_t *word, uint32_t value, usec_t timeout)
{
    struct timespec wait = usec_to_timespec(timeout);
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

bool waitq_wait(struct shm *shm, uint32_t topic, uint32_t count, usec_t timeout)
{
    return futex_wait(&shm->wait_queues[topic % SHM_WAIT_QUEUES], count, timeout);
}

void waitq_wake(struct shm *shm, uint32_t topic)
{
    shm->wait_queues[topic % SHM_WAIT_QUEUES]++;
    futex_wake(&shm->wait_queues[topic % SHM_WAIT_QUEUES]);
}
