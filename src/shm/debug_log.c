#include "shm/debug_log.h"

#include "shm/shm.h"
#include "sys/raw.h"

struct debug_log *debug_log;

void debug_log_wake_writer(struct debug_log *log)
{
    log->wakeup++;
    futex_wake(&log->wakeup);
}

/* Returns the index of a record that is now the caller's, or -1 if there is no room. */
static int claim_record(struct debug_log *log)
{
    for (usec_t deadline = 0;;) {
        uint64_t number = log->next_number++;
        int index = (int)(number % DEBUG_LOG_RECORDS);
        enum log_state state = LOG_FREE;
        if (index % (DEBUG_LOG_RECORDS / 4) == 0)
            debug_log_wake_writer(log);
        if (atomic_compare_exchange_strong(&log->states[index], &state, LOG_FILLING)) {
            log->records[index].number = number;
            return index;
        }
        deadline = deadline ? deadline : time_now() + SECOND;
        if (log->is_stalled || log->is_closing || !time_until(deadline)) {
            log->is_stalled = true;
            return -1;
        }
        struct timespec pause = usec_to_timespec(MILLISECOND);
        debug_log_wake_writer(log);
        (void)SYS(SYS_nanosleep, &pause, NULL);
    }
}

static void copy_text(char *out, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);
    memcpy(out, text, length);
    out[length] = '\0';
}

void debug_log_add(const char *call, enum action action, enum reason reason, const char *path,
                   usec_t waited)
{
    struct debug_log *log = debug_log;
    if (!log)
        return;
    int index = claim_record(log);
    if (index < 0) {
        log->lost++;
        return;
    }
    struct log_record *record = &log->records[index];
    record->time = clock_read(CLOCK_REALTIME);
    record->waited = waited;
    record->pid = (int)SYS(SYS_getpid);
    record->action = action;
    record->reason = reason;
    copy_text(record->call, sizeof record->call, call);
    copy_text(record->path, sizeof record->path, path);
    log->states[index] = LOG_READY;
}
