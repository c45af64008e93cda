#include "fetch/parents.h"

#include "shm/saved_listing.h"
#include "sys/check.h"
#include "sys/numbers.h"
#include "sys/path.h"
#include "sys/raw.h"
#include "util/array.h"
#include "util/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    CELLS = 256,
    FIRST_LOOKUPS = 2,
    BYTES_PER_REQUEST = 4 * KIB, /* of a directory's size, that one request lists */
    BATCH = 32 * KIB,
    /* NFS goes on asking for attributes only while it sees over eight of them used in each batch.
     */
    LOOKS_PER_BATCH = 10,
};

/* By the hash of a directory. */
static struct cell {
    pthread_mutex_t lock;
    uint64_t hash;
    int64_t lookups; /* that have needed a request */
} cells[CELLS] = {[0 ... CELLS - 1] = {.lock = PTHREAD_MUTEX_INITIALIZER}};

static struct cell *cell_of(const char *dir, size_t length)
{
    return &cells[hash_text(dir, length) % CELLS];
}

/* Whether it would take a request to enter the directory that the first `length` bytes name. They
 * end with a slash. `dir` is set to a path that does so. */
static bool needs_request(const char *path, size_t length, char dir[static SHORT_PATH_MAX + 1])
{
    memcpy(dir, path, length);
    memcpy(dir + length, ".", sizeof ".");
    return follow_cached(AT_FDCWD, dir) == -EAGAIN;
}

void parents_look_up(const char *path)
{
    char dir[SHORT_PATH_MAX + 1];
    const char *last = strrchr(path, '/');
    if (!needs_request(path, (size_t)(last + 1 - path), dir))
        return;
    for (const char *slash = path; slash != last;) {
        slash = strchr(slash + 1, '/');
        size_t length = (size_t)(slash + 1 - path);
        if (!needs_request(path, length, dir))
            continue;
        LOCK_SCOPE(&cell_of(path, length - 1)->lock);
        if (attrs_of_client(AT_FDCWD, dir, 0, &(struct attrs){0}) < 0 ||
            needs_request(path, length, dir))
            return; /* it has failed, or this client keeps nothing */
    }
}

/* Returns how many entries there are. */
static int64_t look_at_some(int fd, char *batch, size_t size)
{
    int64_t count = 0;
    for (size_t at = 0, looks = 0; at < size; count++) {
        const struct dirent64 *entry = entry_at(batch, at);
        at += entry->d_reclen;
        if (entry->d_type == DT_REG && looks++ < LOOKS_PER_BATCH)
            (void)attrs_get(fd, entry->d_name, STATX_CACHED, &(struct attrs){0});
    }
    return count;
}

/* It is called with the cell's lock. A client that keeps nothing of a listing must earn the next
 * with a lookup for each entry. */
static struct draft *list(struct cell *cell, const char *dir, size_t *size)
{
    AUTO_CLOSE int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *bytes = NULL;
    struct draft head = {0};
    size_t capacity = 0;
    cell->hash = hash_text(dir, strlen(dir));
    cell->lookups = fd < 0 ? INT32_MIN : 0;
    long got = attrs_of_fd(fd, &head.attrs) < 0 ? -1 : 1;
    for (*size = sizeof head; got > 0 && *size <= DRAFT_MAX; *size += (size_t)got) {
        if (!ARRAY_RESERVE(bytes, capacity, *size + BATCH) ||
            (got = SYS(SYS_getdents64, fd, bytes + *size, BATCH)) < 0)
            return NULL;
        cell->lookups -= look_at_some(fd, bytes + *size, (size_t)got);
    }
    return got ? NULL : memcpy(TAKE(bytes), &head, sizeof head);
}

struct draft *parent_list(const char *dir, size_t *size)
{
    struct cell *cell = cell_of(dir, strlen(dir));
    LOCK_SCOPE(&cell->lock);
    return list(cell, dir, size);
}

void parent_list_if_due(const char *path)
{
    char dir[SHORT_PATH_MAX];
    struct attrs attrs;
    size_t length = (size_t)(strrchr(path, '/') - path);
    if (!length || follow_cached(AT_FDCWD, path) != -EAGAIN)
        return;
    snprintf(dir, sizeof dir, "%.*s", (int)length, path);
    uint64_t hash = hash_text(dir, length);
    struct cell *cell = cell_of(dir, length);
    LOCK_SCOPE(&cell->lock);
    cell->lookups = cell->hash == hash ? cell->lookups + 1 : 1;
    cell->hash = hash;
    if (cell->lookups > FIRST_LOOKUPS && attrs_get(AT_FDCWD, dir, STATX_CACHED, &attrs) == 0 &&
        (uint64_t)cell->lookups > attrs.size / BYTES_PER_REQUEST)
        free(list(cell, dir, &(size_t){0}));
}
