/* An entry is "KEY SIZE MTIME NANOSECONDS CTIME NANOSECONDS PATH" between two NULs, so that one
 * that is cut off cannot spoil the next. Writers append under a shared flock. Whoever takes the
 * file past a power of two compacts it under an exclusive one, which bounds its size. */
#include "cache/catalog.h"

#include "util/array.h"
#include "util/cleanup.h"
#include "util/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#define DRAFT "catalog.new"

enum {
    BATCH = 64 * KIB,
    ENTRY = SHORT_PATH_MAX + 160,
    SHORT_ENTRY = 64,
    WORTH_COMPACTING = DISK_BLOCK,
    MOST_CELLS = 1 << 19, /* of the set that finds repeats, which then takes 4 MiB */
    LOCK_TRIES = 200,
};

struct batch {
    int fd;
    uint64_t before; /* the length of the file when it was opened */
    size_t length;
    bool failed;
    char text[BATCH + ENTRY];
};

static void flush(struct batch *batch)
{
    if (batch->length && write(batch->fd, batch->text, batch->length) != (ssize_t)batch->length)
        batch->failed = true;
    batch->length = 0;
}

static void add(struct batch *batch, const struct catalog_entry *item)
{
    int length = snprintf(batch->text + batch->length, ENTRY,
                          "%c%s %" PRIu64 " %" PRId64 " %" PRIu32 " %" PRId64 " %" PRIu32 " %s", 0,
                          copy_name(item->key).text, item->size, item->mtime.sec, item->mtime.nsec,
                          item->ctime.sec, item->ctime.nsec, item->path);
    batch->length += length < ENTRY ? (size_t)length + 1 : 0;
    if (batch->length >= BATCH)
        flush(batch);
}

/* Compacting replaces the file, so the lock must be on one that still has its name. The wait is
 * bounded, since the holder may be stopped. Returns the descriptor or a negative errno. */
static int open_locked(const struct cache *cache, int lock)
{
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        struct stat st;
        AUTO_CLOSE int fd = openat(cache->copies, CATALOG,
                                   O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (fd < 0)
            return -errno;
        if (flock(fd, lock | LOCK_NB) == 0 && fstat(fd, &st) == 0 && st.st_nlink)
            return take_fd(&fd);
        usleep(MILLISECOND);
    }
    return -EBUSY;
}

static bool parse(char *text, struct catalog_entry *out)
{
    *out = (struct catalog_entry){0};
    if (strlen(text) <= KEY_TEXT || !key_parse(text, &out->key))
        return false;
    char *at = text + KEY_TEXT;
    out->size = strtoull(at, &at, 10);
    struct file_time *stamps[] = {&out->mtime, &out->ctime};
    for (size_t i = 0; i < 2; i++) {
        stamps[i]->sec = strtoll(at, &at, 10);
        stamps[i]->nsec = (uint32_t)strtoul(at, &at, 10);
    }
    out->path = at + 1;
    return at[0] == ' ' && at[1] == '/';
}

/* Says whether the copy exists, and fills in its state. */
static bool look_at_copy(const struct cache *cache, struct catalog_entry *item)
{
    struct stat st;
    if (copy_stat(cache, item->key, &st) < 0)
        return false;
    item->is_whole = (st.st_mode & 0777) == COPY_MODE_WHOLE;
    item->held = item->is_whole ? item->size : min_u64(item->size, (uint64_t)st.st_blocks * 512);
    item->used = st.st_atim.tv_sec;
    return true;
}

/* Of the versions of one file, the newest comes first. */
static int by_path(const void *left, const void *right)
{
    const struct catalog_entry *a = left;
    const struct catalog_entry *b = right;
    int order = strcmp(a->path, b->path);
    if (!order)
        order = (a->ctime.sec < b->ctime.sec) - (a->ctime.sec > b->ctime.sec);
    return order ? order : memcmp(&a->key, &b->key, sizeof a->key);
}

int catalog_read(struct cache *cache, uint64_t most, struct catalog *out)
{
    struct stat st;
    *out = (struct catalog){0};
    AUTO_CLOSE int fd = openat(cache->copies, CATALOG, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return errno == ENOENT ? 0 : -errno;
    if ((uint64_t)st.st_size > most)
        return -EFBIG;
    AUTO_FREE char *text = malloc((size_t)st.st_size + 1);
    ssize_t length = text ? pread(fd, text, (size_t)st.st_size, 0) : -1;
    if (length < 0)
        return -errno;

    AUTO_FREE struct catalog_entry *items = NULL;
    size_t count = 0, capacity = 0, kept = 0;
    for (char *at = text, *end; (end = memchr(at, '\0', (size_t)(text + length - at)));
         at = end + 1) {
        if (!ARRAY_RESERVE(items, capacity, count + 1))
            return -ENOMEM;
        count += parse(at, &items[count]);
    }
    if (count)
        qsort(items, count, sizeof *items, by_path);
    for (size_t i = 0; i < count; i++)
        if ((i + 1 == count || by_path(&items[i], &items[i + 1]) != 0) &&
            look_at_copy(cache, &items[i]))
            items[kept++] = items[i];
    out->items = TAKE(items);
    out->count = kept;
    out->text = TAKE(text);
    return 0;
}

void catalog_free(struct catalog *catalog)
{
    free(catalog->items);
    free(catalog->text);
    *catalog = (struct catalog){0};
}

/* A hash set of keys. A free cell is 0. */
struct key_set {
    uint64_t *cells;
    size_t size, count;
};

/* Adds `key`, and says whether it was new. A set that is nearly full takes any other key for new,
 * which only leaves a repeat in the catalog. */
static bool is_new_key(struct key_set *set, struct key key)
{
    size_t cell = hash_mix(key.high, key.low) % set->size;
    while (set->cells[cell] && set->cells[cell] != (key.low | 1))
        cell = (cell + 1) % set->size;
    if (set->cells[cell])
        return false;
    if (set->count < set->size / 8 * 7) {
        set->cells[cell] = key.low | 1;
        set->count++;
    }
    return true;
}

/* The helper must stay small however many copies there are. So this reads an entry at a time, and
 * takes several passes over a long catalog, each for its own share of the keys. */
static void copy_live_entries(const struct cache *cache, FILE *catalog, struct batch *batch)
{
    struct stat st = {0};
    batch->failed |= fstat(fileno(catalog), &st) < 0;
    size_t most_entries = (size_t)st.st_size / SHORT_ENTRY + 1;
    size_t passes = most_entries / MOST_CELLS + 1;
    size_t size = most_entries / passes + 1;
    AUTO_FREE char *text = NULL;
    size_t capacity = 0;
    for (size_t pass = 0; pass < passes && !batch->failed; pass++) {
        AUTO_FREE uint64_t *cells = calloc(size, sizeof *cells);
        struct key_set seen = {cells, size, 0};
        struct catalog_entry item;
        batch->failed |= !cells || fseek(catalog, 0, SEEK_SET) < 0;
        for (ssize_t length; cells && (length = getdelim(&text, &capacity, '\0', catalog)) > 0;)
            if (!text[length - 1] && parse(text, &item) && item.key.low % passes == pass &&
                is_new_key(&seen, item.key) && look_at_copy(cache, &item))
                add(batch, &item);
        batch->failed |= !feof(catalog);
    }
    flush(batch);
}

/* Drops the repeats, and the entries of copies that are gone. */
static void compact(struct cache *cache, struct batch *batch)
{
    int fd = open_locked(cache, LOCK_EX);
    AUTO_FCLOSE FILE *catalog = fd < 0 ? NULL : fdopen(fd, "r");
    if (!catalog) {
        close_open(&fd);
        return;
    }
    batch->fd =
        openat(cache->copies, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (batch->fd < 0)
        return;
    copy_live_entries(cache, catalog, batch);
    if (close(batch->fd) < 0 || batch->failed ||
        renameat(cache->copies, DRAFT, cache->copies, CATALOG) < 0)
        (void)unlinkat(cache->copies, DRAFT, 0);
}

static struct batch *begin_adding(const struct cache *cache)
{
    struct batch *batch = calloc(1, sizeof *batch);
    if (!batch || (batch->fd = open_locked(cache, LOCK_SH)) < 0) {
        free(batch);
        return NULL;
    }
    batch->before = (uint64_t)lseek(batch->fd, 0, SEEK_END);
    return batch;
}

static void end_adding(struct cache *cache, struct batch *batch)
{
    flush(batch);
    uint64_t after = (uint64_t)lseek(batch->fd, 0, SEEK_END);
    close(batch->fd);
    bool passed_power_of_two = (batch->before ^ after) > batch->before;
    if (after > WORTH_COMPACTING && passed_power_of_two)
        compact(cache, batch);
    free(batch);
}

void catalog_update(struct cache *cache, bool all)
{
    struct batch *batch = NULL;
    struct file file;
    char path[SHORT_PATH_MAX];
    uint32_t with = all ? 0 : FILE_MADE_HERE;
    for (uint32_t cursor = 0; file_next(cache->shm, with, FILE_LISTED, &cursor, &file);) {
        enum copy_state state = file_state(&file);
        if ((state != COPY_PARTIAL && state != COPY_WHOLE) || !S_ISREG(file.attrs.mode))
            continue;
        if (!batch && !(batch = begin_adding(cache)))
            return;
        if (!(file_set_flags(&file, FILE_LISTED) & FILE_LISTED) && file_path(&file, path))
            add(batch, &(struct catalog_entry){file.key, file.attrs.size, file.attrs.mtime,
                                               file.attrs.ctime, .path = path});
    }
    if (batch)
        end_adding(cache, batch);
}

size_t catalog_add(struct cache *cache, const struct catalog_entry *items, size_t count)
{
    struct batch *batch = NULL;
    size_t added = 0;
    for (const struct catalog_entry *item = items; item < items + count; item++) {
        if (!item->path)
            continue;
        if (!batch && !(batch = begin_adding(cache)))
            return 0;
        add(batch, item);
        added++;
    }
    if (batch)
        end_adding(cache, batch);
    return added;
}
