#include "meter/files.h"

#include "meter/timing.h"
#include "sys/numbers.h"

/* The last part of the table is kept for files that are opened often, so that one is found even
 * after the job has gone through many others. */
enum { KEPT_FOR_BUSY = METER_FILES / 8 };

enum { SLOTS = 2 * METER_FILES, NAME_CHOICES = 4 };

static struct meter_file *file_at(uint32_t file)
{
    return &meter->files.each[(file - 1) % METER_FILES];
}

static uint64_t key_of(struct inode_id id)
{
    return hash_mix(id.dev, id.ino);
}

/* The slot that has the key's number, or else the empty one where it belongs. At most half of the
 * slots are ever used. */
static _Atomic uint32_t *slot_of(uint64_t key)
{
    for (uint64_t at = key;; at++) {
        _Atomic uint32_t *slot = &meter->files.numbers[at % SLOTS];
        uint32_t file = *slot;
        if (!file || GET(file_at(file)->key) == key)
            return slot;
    }
}

uint32_t file_find(struct inode_id id)
{
    uint32_t file = *slot_of(key_of(id));
    return file && GET(file_at(file)->key) == key_of(id) ? file : 0;
}

/* Of two threads that add one file at once, the slower leaves an entry that nothing leads to. */
static uint32_t insert(const struct attrs *attrs, bool is_busy)
{
    if (GET(meter->files.count) >= METER_FILES - (is_busy ? 0 : KEPT_FOR_BUSY))
        return 0;
    uint32_t file = ADD(meter->files.count, 1) + 1;
    if (file > METER_FILES)
        return 0;
    uint64_t key = key_of(attrs->id);
    PUT(file_at(file)->key, key);
    PUT(file_at(file)->device, attrs->id.dev);
    PUT(file_at(file)->flags, S_ISDIR(attrs->mode) ? FILE_IS_DIR : 0U);
    for (uint32_t found = 0;; found = 0) {
        if (atomic_compare_exchange_strong(slot_of(key), &found, file))
            return file;
        if (GET(file_at(found)->key) == key)
            return found;
    }
}

static uint64_t opens_of(uint32_t file)
{
    return file ? GET(file_at(file)->opens) : 0;
}

/* Takes the place of a name whose file was opened less often, if need be. */
static void note_name(uint32_t file, int fd)
{
    struct meter_name *least = NULL;
    for (uint32_t choice = 0; choice < NAME_CHOICES; choice++) {
        struct meter_name *name = &meter->files.names[(file * NAME_CHOICES + choice) % METER_NAMES];
        if (GET(name->file) == file)
            return;
        if (!least || opens_of(GET(name->file)) < opens_of(GET(least->file)))
            least = name;
    }
    if (opens_of(GET(least->file)) >= opens_of(file) || atomic_exchange(&least->is_busy, true))
        return;
    long length = SYS(SYS_readlinkat, AT_FDCWD, fd_link(fd).text, least->path, METER_PATH);
    bool fits = length > 0 && length < METER_PATH;
    least->path[fits ? length : 0] = '\0';
    PUT(least->file, fits ? file : 0);
    least->is_busy = false;
}

static uint32_t count_open(uint32_t file, int fd)
{
    if (!file) {
        ADD(meter->files.unlisted_opens, 1);
        return 0;
    }
    uint64_t opens = ADD(file_at(file)->opens, 1) + 1;
    if (opens >= MANY_OPENS && !(opens & (opens - 1)))
        note_name(file, fd);
    return file;
}

static uint32_t add(int fd, const struct attrs *attrs, bool is_busy)
{
    if (!S_ISREG(attrs->mode) && !S_ISDIR(attrs->mode))
        return 0;
    uint32_t file = file_find(attrs->id);
    if (!file)
        file = insert(attrs, is_busy);
    if (file)
        PUT(file_at(file)->size, attrs->size);
    return count_open(file, fd);
}

uint32_t file_add(int fd, const struct attrs *attrs)
{
    return add(fd, attrs, false);
}

uint32_t file_opened(int fd, const char *path, bool was_slow)
{
    uint64_t hash = path ? hash_text(path, strlen(path)) : 0;
    struct meter_recent *recent = &meter->files.recent[hash % METER_RECENT];
    if (GET(recent->hash) != hash) {
        PUT(recent->file, 0);
        PUT(recent->opens, 0);
        PUT(recent->hash, hash);
    }
    uint32_t earlier = ADD(recent->opens, 1);
    if (!was_slow && !earlier)
        return 0;
    /* A relative path may lead elsewhere each time, so it is checked until it has proved steady. */
    bool is_steady =
        path && (*path == '/' || (GET(recent->streak) >= MANY_OPENS && earlier % MANY_OPENS));
    uint32_t known = GET(recent->file);
    if (known && is_steady && !was_slow)
        return count_open(known, fd);
    struct attrs attrs;
    uint32_t file =
        attrs_of_fd(fd, &attrs) == 0 ? add(fd, &attrs, path && earlier >= MANY_OPENS) : 0;
    PUT(recent->streak, file == known ? GET(recent->streak) + 1 : 0);
    PUT(recent->file, file);
    return file;
}

void file_set_flags(uint32_t file, unsigned flags)
{
    if (file && ~GET(file_at(file)->flags) & flags)
        atomic_fetch_or_explicit(&file_at(file)->flags, flags, memory_order_relaxed);
}

void file_add_read(uint32_t file, uint64_t bytes)
{
    if (file && bytes)
        ADD(file_at(file)->read_bytes, bytes);
}

void file_add_wait(uint32_t file, enum activity kind, usec_t time)
{
    if (!file || !time)
        return;
    if (kind >= ACT_READ_SMALL && kind <= ACT_READ_STREAM)
        ADD(file_at(file)->reading, time);
    else if (kind <= ACT_CLOSE || kind == ACT_LOCK)
        ADD(file_at(file)->opening, time);
}

bool file_is_read_again(uint32_t file)
{
    if (opens_of(file) < 2)
        return false;
    const struct meter_file *entry = file_at(file);
    return GET(entry->flags) & FILE_IS_DIR || GET(entry->read_bytes) >= GET(entry->size);
}

uint32_t file_hold(uint32_t file)
{
    int tid = (int)SYS(SYS_gettid);
    struct meter_holding *holding = &meter->files.holdings[tid % METER_HOLDINGS];
    if (file || GET(holding->tid) == tid) {
        PUT(holding->tid, tid);
        PUT(holding->file, file);
    }
    return (uint32_t)(tid % METER_HOLDINGS) + 1;
}

void file_release(uint32_t holding, uint32_t file)
{
    if (holding && GET(meter->files.holdings[holding - 1].file) == file)
        PUT(meter->files.holdings[holding - 1].file, 0);
}

void file_note_made_dir(const char *path)
{
    if (GET(meter->files.made_count) >= METER_MADE_DIRS)
        return;
    size_t end = strlen(path);
    while (end && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start && path[start - 1] != '/')
        start--;
    uint32_t at = ADD(meter->files.made_count, 1);
    if (at < METER_MADE_DIRS)
        PUT(meter->files.made[at], hash_text(path + start, end - start));
}
