#include "writeback/changes.h"

#include "sys/numbers.h"
#include "util/array.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "writeback/entries.h"

#include <inttypes.h>
#include <unistd.h>

#define JOURNAL "changes"
#define NEW_JOURNAL "changes.new"

enum { ENDED = 'e', NUMBERS = 11, RECORD_MAX = SHORT_PATH_MAX + 256 };
enum { JOURNAL_FLAGS = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC };

int changes_open(struct backlog *backlog)
{
    backlog->journal = openat(backlog->spool->fd, JOURNAL, JOURNAL_FLAGS, 0600);
    return backlog->journal < 0 ? -errno : 0;
}

static bool append(int journal, const struct pending *pending, int kind)
{
    char text[RECORD_MAX] = "";
    const uint64_t numbers[NUMBERS] = {pending->id,
                                       pending->order,
                                       pending->flags,
                                       pending->mode,
                                       pending->asked_mode,
                                       pending->uid,
                                       pending->gid,
                                       pending->replaced.size,
                                       (uint64_t)nanoseconds_of(pending->replaced.mtime),
                                       (uint64_t)nanoseconds_of(file_time_of(pending->times[0])),
                                       (uint64_t)nanoseconds_of(file_time_of(pending->times[1]))};
    char *end = text + 1;
    *end++ = (char)kind;
    for (size_t i = 0; i < NUMBERS; i++)
        end += sprintf(end, " %" PRIx64, numbers[i]);
    end += sprintf(end, " %s", pending->path->text) + 1;
    return write(journal, text, (size_t)(end - text)) == end - text;
}

void changes_record(struct backlog *backlog, const struct pending *pending)
{
    if (backlog->journal >= 0 && !append(backlog->journal, pending, (int)pending->kind))
        backlog->lacks_record = true;
}

void changes_record_end(struct backlog *backlog, const struct pending *pending)
{
    if (backlog->journal >= 0 && !append(backlog->journal, pending, ENDED))
        backlog->lacks_record = true;
}

void changes_compact(struct backlog *backlog)
{
    const int spool = backlog->spool->fd;
    uint64_t needed = (uint64_t)backlog->shared->pending * RECORD_MAX;
    if (!needed && ftruncate(backlog->journal, 0) == 0)
        backlog->lacks_record = false;
    if (!backlog->lacks_record && lseek(backlog->journal, 0, SEEK_END) < (off_t)(needed + MIB))
        return;
    AUTO_CLOSE int journal = openat(spool, NEW_JOURNAL, JOURNAL_FLAGS | O_TRUNC, 0600);
    bool is_whole = journal >= 0;
    for (const struct pending *at = backlog->first; is_whole && at; at = at->next)
        is_whole = append(journal, at, (int)at->kind);
    for (uint32_t i = 0; is_whole && i < backlog->open_end; i++)
        if (backlog->open[i] && backlog->open[i]->state == STATE_UNQUEUED)
            is_whole = append(journal, backlog->open[i], PENDING_FILE);
    if (is_whole && renameat(spool, NEW_JOURNAL, spool, JOURNAL) == 0) {
        close(backlog->journal);
        backlog->journal = take_fd(&journal);
        backlog->lacks_record = false;
    }
}

struct record {
    struct pending change;
    char *path;
    size_t position; /* in the journal */
    bool has_ended;
};

struct records {
    struct record *items;
    size_t count, capacity;
};

static void free_records(struct records *records)
{
    for (size_t i = 0; i < records->count; i++)
        free(records->items[i].path);
    free(records->items);
}

static struct timespec timespec_of(uint64_t nanoseconds)
{
    struct file_time time = file_time_at((int64_t)nanoseconds);
    return (struct timespec){time.sec, time.nsec};
}

/* Returns where the path starts, or NULL if this is no record. */
static const char *parse(const char *text, struct pending *out)
{
    uint64_t n[NUMBERS];
    char *at = (char *)text + 1;
    for (size_t i = 0; i < NUMBERS; i++) {
        if (*at != ' ')
            return NULL;
        n[i] = strtoull(at + 1, &at, 16);
    }
    *out = (struct pending){n[0],
                            n[1],
                            (enum pending_kind) * text,
                            STATE_UNQUEUED,
                            (unsigned)n[2],
                            (uint32_t)n[3],
                            (uint32_t)n[4],
                            (uint32_t)n[5],
                            (uint32_t)n[6],
                            .times = {timespec_of(n[9]), timespec_of(n[10])},
                            .replaced = {n[7], file_time_at((int64_t)n[8])}};
    return n[0] && strchr("fdre", *text) && strncmp(at, " /", 2) == 0 &&
                   strlen(at) <= SHORT_PATH_MAX
               ? at + 1
               : NULL;
}

/* A record that a full disk or a kill has cut short lacks a NUL of its own at its end. */
static int read_records(FILE *file, struct records *records)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    for (ssize_t length; (length = getdelim(&text, &size, '\0', file)) > 0;) {
        struct record record = {.position = records->count, .has_ended = *text == ENDED};
        int next = length > 1 && !text[length - 1] ? getc(file) : 1;
        const char *path = !next || next == EOF ? parse(text, &record.change) : NULL;
        if (next != EOF && length > 1)
            (void)ungetc(next, file);
        if (!path)
            continue;
        if (!ARRAY_RESERVE(records->items, records->capacity, records->count + 1) ||
            !(record.path = strdup(path)))
            return -ENOMEM;
        records->items[records->count++] = record;
    }
    return ferror(file) ? -EIO : 0;
}

static int by_id(const void *left, const void *right)
{
    const struct record *a = left, *b = right;
    return a->change.id != b->change.id ? (a->change.id > b->change.id ? 1 : -1)
                                        : (a->position > b->position) - (a->position < b->position);
}

static int by_order(const void *left, const void *right)
{
    uint64_t a = ((const struct record *)left)->change.order;
    uint64_t b = ((const struct record *)right)->change.order;
    return (a > b) - (a < b);
}

/* Another user's text must not decide where we write, and neither must a damaged record. */
static bool is_in_dirs(const struct spool *spool, const char *path)
{
    for (size_t i = 0; i < spool->config.write_back.count; i++)
        if (path_below(path, strchr(spool->config.write_back.items[i], ' ') + 1))
            return !strstr(path, "/../");
    return false;
}

int changes_load(struct backlog *backlog)
{
    AUTO(free_records) struct records records = {0};
    int fd = file_open(backlog->spool->fd, JOURNAL);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    AUTO_FCLOSE FILE *file = stream_of(fd, "r");
    int error = file ? read_records(file, &records) : -ENOMEM;
    if (error || !records.count)
        return error;
    qsort(records.items, records.count, sizeof *records.items, by_id);
    for (size_t i = 0; i + 1 < records.count; i++)
        records.items[i].has_ended |= records.items[i].change.id == records.items[i + 1].change.id;
    backlog->last_id = records.items[records.count - 1].change.id;
    qsort(records.items, records.count, sizeof *records.items, by_order);
    for (const struct record *at = records.items; at < records.items + records.count; at++) {
        if (at->has_ended)
            continue;
        if (!is_in_dirs(backlog->spool, at->path))
            return SPOOL_DAMAGED;
        struct pending *pending = backlog_add(backlog, at->path, &at->change);
        if (!pending)
            return -ENOMEM;
        backlog_enqueue(backlog, pending);
    }
    return 0;
}
