#include "shm/mappers.h"

#include "sys/cleanup.h"
#include "sys/dir.h"
#include "sys/proc.h"

#include <errno.h>
#include <string.h>
#include <time.h>

enum {
    PATIENCE = 5 * SECOND,
    FIELDS_TO_BLOCKED = 29, /* in /proc/PID/stat, from the state to the blocked signals */
};

static struct mapper *take(struct run *run, pid_t pid, bool from_the_dead)
{
    for (struct mapper *entry = run->mappers; entry < run->mappers + RUN_MAPPERS; entry++) {
        pid_t found = entry->pid;
        bool is_free = from_the_dead ? SYS(SYS_kill, found, 0) == -ESRCH : !found;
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

/* Reads the start of the file `name` in a thread's directory, as text. */
static void read_about(int thread, const char *name, char *text, size_t size)
{
    int fd = (int)SYS(SYS_openat, thread, name, O_RDONLY | O_CLOEXEC);
    memset(text, 0, size);
    if (fd >= 0) {
        (void)SYS(SYS_read, fd, text, size - 1);
        sys_close(fd);
    }
}

/* A signal would make most other waits fail with EINTR. A wait for a lock, a child, a pipe or a
 * disk goes on after it. */
static bool can_take_signal(int thread)
{
    char text[512];
    read_about(thread, "stat", text, sizeof text);
    const char *at = strrchr(text, ')');
    if (!at || !at[1])
        return false;
    at += 2;
    char state = *at;
    for (int field = 0; at && field < FIELDS_TO_BLOCKED; field++)
        if ((at = strchr(at, ' ')))
            at++;
    if (!at)
        return false;
    uint64_t bit = UINT64_C(1) << (MAPPERS_SIGNAL - 1);
    uint64_t blocked = take_decimal(&at);
    (void)take_decimal(&at); /* the ignored ones */
    if (blocked & bit || !(take_decimal(&at) & bit))
        return false;
    if (state != 'S')
        return state == 'R' || state == 'D';
    read_about(thread, "wchan", text, sizeof text);
    return strstr(text, "futex") || strstr(text, "do_wait") || strstr(text, "pipe_");
}

static bool signal_thread(pid_t pid, int threads, const char *name)
{
    int thread = (int)SYS(SYS_openat, threads, name, O_PATH | O_CLOEXEC);
    if (thread < 0)
        return false;
    bool can = can_take_signal(thread);
    sys_close(thread);
    return can && SYS(SYS_tgkill, pid, take_decimal(&name), MAPPERS_SIGNAL) == 0;
}

/* Returns whether some thread has been signalled. */
static bool signal_process(pid_t pid)
{
    AUTO_CLOSE int threads = proc_open(pid, "task");
    struct dir_reader dir = {.fd = threads};
    for (const char *name; (name = dir_reader_next(&dir));)
        if (signal_thread(pid, threads, name))
            return true;
    return false;
}

static void alert(struct shm *shm, const struct mapper *entry, uint32_t writes, uint64_t deadline)
{
    pid_t pid = entry->pid;
    if (!pid || pid == SYS(SYS_getpid) || (int32_t)(writes - entry->writes_seen) <= 0 ||
        !signal_process(pid))
        return;
    while (entry->pid == pid && (int32_t)(writes - entry->writes_seen) > 0 &&
           SYS(SYS_kill, pid, 0) == 0 && shm_now(shm) < deadline)
        (void)SYS(SYS_nanosleep, &(struct timespec){.tv_nsec = 200000}, NULL);
}

static void alert_all(struct shm *shm, uint64_t files, uint64_t patience)
{
    uint32_t writes = ++shm->writes;
    uint64_t deadline = shm_now(shm) + patience;
    for (const struct run *run = shm->runs; run < shm->runs + shm->slots_used; run++)
        for (size_t i = 0; run->run_id && run->has_mappers && i < RUN_MAPPERS; i++)
            if (run->mappers[i].files & files)
                alert(shm, &run->mappers[i], writes, deadline);
}

void mappers_evict(struct shm *shm, struct key key, bool waits)
{
    uint64_t files = 0;
    for (struct file *file = NULL; (file = file_next_of_key(shm, key, file));) {
        if (atomic_fetch_or(&file->flags, FILE_EVICTED) & FILE_MAPPED)
            files |= UINT64_C(1) << file_id(shm, file) % 64;
        file_kill(shm, file);
    }
    if (files)
        alert_all(shm, files, waits ? PATIENCE : 0);
}

void mappers_alert(struct shm *shm, struct inode_id id)
{
    uint64_t files = 0;
    for (const struct file *file = NULL; (file = file_next_of_inode(shm, id, file));)
        if (file->flags & FILE_MAPPED)
            files |= UINT64_C(1) << file_id(shm, file) % 64;
    if (!files)
        return;
    alert_all(shm, files, PATIENCE);
    for (struct file *file = NULL; (file = file_next_of_inode(shm, id, file));)
        file->flags &= ~(uint32_t)FILE_MAPPED;
}
