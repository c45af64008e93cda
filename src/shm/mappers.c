#include "shm/mappers.h"

#include "sys/cleanup.h"
#include "sys/dir.h"
#include "sys/proc.h"

#include <errno.h>
#include <string.h>
#include <time.h>

enum {
    REMAP_TIMEOUT = 5 * SECOND, /* for all mappers together */
    FIELDS_TO_BLOCKED = 29,     /* in /proc/PID/stat, from the state to the blocked signals */
};

/* Takes a free entry, or with `reclaims` that of a process that has ended. */
static struct mapper *take(struct run *run, pid_t pid, bool reclaims)
{
    for (struct mapper *entry = run->mappers; entry < run->mappers + RUN_MAPPERS; entry++) {
        pid_t found = entry->pid;
        bool is_free = reclaims ? SYS(SYS_kill, found, 0) == -ESRCH : !found;
        if (is_free && atomic_compare_exchange_strong(&entry->pid, &found, pid))
            return entry;
    }
    return NULL;
}

struct mapper *mapper_add(struct run *run, pid_t pid, uint64_t files, uint32_t writes_seen)
{
    struct mapper *entry = take(run, pid, false);
    if (!entry)
        entry = take(run, pid, true);
    if (entry) {
        entry->writes_seen = writes_seen;
        entry->files = files;
        entry->missed_files = 0;
        run->has_mappers = true;
    }
    return entry;
}

void mapper_remove(struct run *run, pid_t pid)
{
    for (size_t i = 0; run->has_mappers && i < RUN_MAPPERS; i++) {
        pid_t found = pid;
        if (run->mappers[i].pid == pid)
            (void)atomic_compare_exchange_strong(&run->mappers[i].pid, &found, 0);
    }
}

/* Reads the start of the file `name` in a thread's directory, as text. Returns false if the thread
 * is gone. */
static bool read_thread_file(int thread, const char *name, char *text, size_t size)
{
    AUTO_CLOSE int fd = (int)SYS(SYS_openat, thread, name, O_RDONLY | O_CLOEXEC);
    memset(text, 0, size);
    long status = fd < 0 ? fd : SYS(SYS_read, fd, text, size - 1);
    return status != -ENOENT && status != -ESRCH;
}

enum thread_state {
    TAKES_SIGNAL, /* it would handle the signal without harm */
    SLEEPS,       /* for a time or for a descriptor, and the signal would make that fail */
    OUT_OF_REACH,
    HAS_ENDED,
};

/* A wait for a futex, a child, a pipe or a disk goes on after a signal, but most other waits would
 * fail with EINTR. */
static enum thread_state state_of(int thread)
{
    char text[512], wait[64] = "";
    if (!read_thread_file(thread, "stat", text, sizeof text) || strstr(text, ") Z "))
        return HAS_ENDED;
    const char *at = strrchr(text, ')');
    if (!at || !at[1])
        return OUT_OF_REACH;
    at += 2;
    char state = *at;
    if (state == 'S')
        (void)read_thread_file(thread, "wchan", wait, sizeof wait);
    bool goes_on = state == 'R' || state == 'D' || strstr(wait, "futex") ||
                   strstr(wait, "do_wait") || strstr(wait, "pipe_");
    if (!goes_on) /* the kernel writes 0 where it does not name the wait */
        return wait[0] && wait[0] != '0' ? SLEEPS : OUT_OF_REACH;
    for (int field = 0; at && field < FIELDS_TO_BLOCKED; field++)
        if ((at = strchr(at, ' ')))
            at++;
    if (!at)
        return OUT_OF_REACH;
    uint64_t bit = UINT64_C(1) << (MAPPERS_SIGNAL - 1);
    uint64_t blocked = take_decimal(&at);
    (void)take_decimal(&at); /* the ignored ones */
    return !(blocked & bit) && take_decimal(&at) & bit ? TAKES_SIGNAL : OUT_OF_REACH;
}

bool mappers_signal_other_threads(void)
{
    AUTO_CLOSE int threads = proc_open(0, "task");
    struct dir_reader dir = {.fd = threads};
    bool all_sleep = threads >= 0;
    for (const char *name; (name = dir_reader_next(&dir));) {
        AUTO_CLOSE int thread = (int)SYS(SYS_openat, threads, name, O_PATH | O_CLOEXEC);
        long id = (long)take_decimal(&name);
        if (!id || id == SYS(SYS_gettid) || thread == -ENOENT)
            continue;
        enum thread_state state = thread < 0 ? OUT_OF_REACH : state_of(thread);
        if (state == TAKES_SIGNAL)
            (void)SYS(SYS_tgkill, SYS(SYS_getpid), id, MAPPERS_SIGNAL);
        all_sleep &= state == SLEEPS || state == HAS_ENDED;
    }
    return all_sleep;
}

/* Returns whether some thread has been signalled. */
static bool signal_process(pid_t pid)
{
    AUTO_CLOSE int threads = proc_open(pid, "task");
    struct dir_reader dir = {.fd = threads};
    for (const char *name; (name = dir_reader_next(&dir));) {
        AUTO_CLOSE int thread = (int)SYS(SYS_openat, threads, name, O_PATH | O_CLOEXEC);
        if (thread >= 0 && state_of(thread) == TAKES_SIGNAL &&
            SYS(SYS_tgkill, pid, take_decimal(&name), MAPPERS_SIGNAL) == 0)
            return true;
    }
    return false;
}

/* Signals a mapper that is behind the count `writes`, and waits until it has caught up. */
static bool is_behind(const struct mapper *entry, uint32_t writes)
{
    return (int32_t)(writes - entry->writes_seen) > 0;
}

static void alert(struct shm *shm, const struct mapper *entry, uint32_t writes, usec_t deadline)
{
    pid_t pid = entry->pid;
    if (!pid || pid == SYS(SYS_getpid) || !is_behind(entry, writes) || !signal_process(pid))
        return;
    while (entry->pid == pid && is_behind(entry, writes) && SYS(SYS_kill, pid, 0) == 0 &&
           shm_now(shm) < deadline)
        (void)SYS(SYS_nanosleep, &(struct timespec){.tv_nsec = 200000}, NULL);
}

/* Goes through the mappers of all runs. `*cursor` starts at 0. */
static struct mapper *next_mapper(struct shm *shm, uint32_t *cursor)
{
    for (; *cursor < shm->slots_used * RUN_MAPPERS;
         *cursor += RUN_MAPPERS - *cursor % RUN_MAPPERS) {
        struct run *run = &shm->runs[*cursor / RUN_MAPPERS];
        if (run->id && run->has_mappers)
            return &run->mappers[(*cursor)++ % RUN_MAPPERS];
    }
    return NULL;
}

/* The next writer may find no record, so a process that was not reached keeps a note for it. */
static void alert_all(struct shm *shm, uint64_t files, usec_t timeout)
{
    uint32_t writes = ++shm->writes;
    usec_t deadline = shm_now(shm) + timeout;
    struct mapper *entry;
    for (uint32_t cursor = 0; (entry = next_mapper(shm, &cursor));) {
        if (!(entry->files & files))
            continue;
        alert(shm, entry, writes, deadline);
        if (entry->pid && is_behind(entry, writes)) {
            entry->missed_writes = writes;
            entry->missed_files |= files;
            shm->has_missed_mappers = true;
        }
    }
}

void mappers_evict(struct shm *shm, struct key key, bool waits)
{
    uint64_t files = 0;
    struct file file;
    for (uint32_t cursor = 0; file_next_of_key(shm, key, &cursor, &file);)
        if (file_set_flags(&file, FILE_DEAD | FILE_EVICTED) & FILE_MAPPED)
            files |= mapper_bit(&file);
    if (files)
        alert_all(shm, files, waits ? REMAP_TIMEOUT : 0);
}

void mappers_alert_file(const struct file *file)
{
    if (!(file_flags(file) & FILE_MAPPED))
        return;
    alert_all(file->shm, mapper_bit(file), REMAP_TIMEOUT);
    (void)file_clear_flags(file, FILE_MAPPED);
}

void mappers_alert(struct shm *shm, struct inode_id id)
{
    struct file file;
    for (uint32_t cursor = 0; file_next_of_inode(shm, id, &cursor, &file);)
        if (file_is_dead(&file))
            mappers_alert_file(&file);
    file.attrs.id = id;
    const struct mapper *entry;
    for (uint32_t cursor = 0; shm->has_missed_mappers && files_are_forgotten(shm) &&
                              (entry = next_mapper(shm, &cursor));)
        if (entry->missed_files & mapper_bit(&file))
            alert(shm, entry, entry->missed_writes, shm_now(shm) + REMAP_TIMEOUT);
}
