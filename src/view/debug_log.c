#include "view/debug_log.h"

#include "shm/shm.h"
#include "util/text.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PAUSE = 50 * MILLISECOND,
    LONGEST_LINE = 128 + 4 * SHORT_PATH_MAX, /* an escape takes four bytes */
};

/* Lines that wait to be written together. */
struct batch {
    int fd, status;
    size_t used;
    char text[PIPE_BUF + LONGEST_LINE];
};

static void flush(struct batch *batch)
{
    for (size_t done = 0; done < batch->used && batch->status == 0;) {
        ssize_t wrote = write(batch->fd, batch->text + done, batch->used - done);
        if (wrote < 0)
            batch->status = -errno;
        else
            done += (size_t)wrote;
    }
    batch->used = 0;
}

/* Returns the line's length. The job can write to the record, so nothing in it is relied on. */
static size_t format_line(struct log_record *record, char line[static LONGEST_LINE])
{
    static const char *const actions[ACTION_COUNT] = {
        [ACTION_CACHE] = "cache", [ACTION_ORIGIN] = "storage", [ACTION_WAIT] = "wait",
        [ACTION_REUSE] = "reuse", [ACTION_START] = "start",    [ACTION_REVERT] = "revert",
        [ACTION_FETCH] = "fetch", [ACTION_REFUSE] = "refuse",  [ACTION_EVICT] = "evict",
    };
    struct tm date = {0};
    (void)gmtime_r(&(time_t){(time_t)(record->time / SECOND)}, &date);
    size_t length = strftime(line, 32, "%Y-%m-%dT%H:%M:%S", &date);
    length += (size_t)snprintf(line + length, LONGEST_LINE - length, ".%06uZ %d %.*s %s %s %.6f ",
                               (unsigned)(record->time % SECOND), record->pid, DEBUG_LOG_CALL,
                               record->call, actions[(unsigned)record->action % ACTION_COUNT],
                               reason_text(record->reason)->name, usec_to_seconds(record->waited));
    record->path[SHORT_PATH_MAX - 1] = '\0';
    for (const char *at = record->path; *at;) {
        struct glyph glyph = *at == '\\' ? (struct glyph){"\\\\", 2, 1} : glyph_at(at);
        memcpy(line + length, glyph.text, glyph.length);
        length += glyph.length;
        at += glyph.taken;
    }
    line[length] = '\n';
    return length + 1;
}

static int compare_numbers(const void *a, const void *b)
{
    uint64_t first = (*(struct log_record *const *)a)->number;
    uint64_t second = (*(struct log_record *const *)b)->number;
    return (first > second) - (first < second);
}

/* Writes out the ready records, and returns their count. Those that were begun after the search
 * are left for the next, since an earlier one of the same thread may have been passed over. */
static size_t drain(struct debug_log *log, struct batch *batch)
{
    static struct log_record *ready[DEBUG_LOG_RECORDS];
    size_t count = 0;
    uint64_t end = log->next_number;
    for (size_t i = 0; i < DEBUG_LOG_RECORDS; i++)
        if (log->states[i] == LOG_READY && log->records[i].number < end)
            ready[count++] = &log->records[i];
    qsort((void *)ready, count, sizeof(struct log_record *), compare_numbers);
    for (size_t i = 0; i < count; i++) {
        char line[LONGEST_LINE];
        size_t length = format_line(ready[i], line);
        log->states[ready[i] - log->records] = LOG_FREE;
        if (batch->used + length > PIPE_BUF) /* the most that a pipe keeps together */
            flush(batch);
        memcpy(batch->text + batch->used, line, length);
        batch->used += length;
    }
    flush(batch);
    return count;
}

int debug_log_write_out(struct debug_log *log, int fd)
{
    struct batch batch = {.fd = fd};
    for (bool is_last = false; !is_last;) {
        uint32_t wakeup = log->wakeup;
        is_last = log->is_closing;
        if (drain(log, &batch))
            log->is_stalled = false;
        if (!is_last)
            (void)futex_wait(&log->wakeup, wakeup, PAUSE);
    }
    return close(fd) < 0 && batch.status == 0 ? -errno : batch.status;
}
