#include "why/sample_threads.h"

#include "node/kernel.h"
#include "shm/scouts.h"
#include "util/array.h"
#include "util/cleanup.h"
#include "util/text.h"
#include "why/sample_profile.h"
#include "why/sample_syscalls.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_PROBES = 128, KTHREADD = 2 /* the parent of all kernel threads */ };

/* The index at which `tid` is, or would be inserted. */
static size_t position(const struct thread_set *set, pid_t tid)
{
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (set->threads[middle]->tid < tid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct thread *threads_find(const struct thread_set *set, pid_t tid)
{
    size_t at = position(set, tid);
    return at < set->count && set->threads[at]->tid == tid ? set->threads[at] : NULL;
}

static void add(struct thread_set *set, pid_t pid, pid_t tid)
{
    if (threads_find(set, tid) || !ARRAY_RESERVE(set->threads, set->capacity, set->count + 1))
        return;
    struct thread *thread = calloc(1, sizeof *thread);
    if (!thread)
        return;
    *thread =
        (struct thread){.pid = pid, .tid = tid, .found_at = time_now(), .activity = ACT_COMPUTE};
    size_t at = position(set, tid);
    for (size_t i = set->count++; i > at; i--)
        set->threads[i] = set->threads[i - 1];
    set->threads[at] = thread;
    set->processes += pid == tid;
}

/* The helper of `hither run` is not part of the job: it waits for the storage so that the job need
 * not. */
static bool is_excluded(const struct thread_set *set, pid_t pid, const char *name)
{
    for (size_t i = 0; i < MAX_EXCLUDED; i++)
        if (set->excluded[i] == pid)
            return true;
    return pid == getpid() || starts_with(name, "hither-helper") || starts_with(name, SCOUT_NAME);
}

/* In a job that hither has started, each rank has a record of its own. */
static bool is_parent_of_rank(const struct thread_set *set, pid_t pid)
{
    char name[sizeof RANK_PARENT_NAME + 1];
    return set->reaper && kernel_read(name, sizeof name, "/proc/%d/comm", pid) > 0 &&
           strcmp(name, RANK_PARENT_NAME) == 0;
}

static bool is_parent(const struct thread_set *set, pid_t parent)
{
    return parent && (parent == set->reaper ||
                      (threads_find(set, parent) && !is_parent_of_rank(set, parent)));
}

static void add_if_in_job(struct thread_set *set, pid_t id)
{
    char text[512];
    if (kernel_read(text, sizeof text, "/proc/%d/status", id) < 0)
        return;
    const char *name = kernel_value(text, "Name");
    pid_t pid = (pid_t)kernel_number(text, "Tgid");
    if (pid != id ? threads_find(set, pid) != NULL
                  : is_parent(set, (pid_t)kernel_number(text, "PPid")) &&
                        !is_excluded(set, pid, name ? name : ""))
        add(set, pid, id);
}

/* The kernel hands out ids in order, and the newest is the last field of /proc/loadavg. */
void threads_add_new(struct thread_set *set)
{
    char text[128];
    (void)kernel_read(text, sizeof text, "/proc/loadavg");
    const char *last = strrchr(text, ' ');
    pid_t newest = last ? (pid_t)strtol(last, NULL, 10) : 0;
    if (!set->processes) {
        add(set, set->root, set->root);
        set->probed = set->root;
    }
    if (newest < set->probed || newest - set->probed > MAX_PROBES)
        set->probed = newest > MAX_PROBES ? newest - MAX_PROBES : 0;
    /* The newest may not have been in /proc yet, so it is tried again. */
    for (pid_t id = set->probed; id <= newest; id++)
        if (!threads_find(set, id))
            add_if_in_job(set, id);
    set->probed = newest;
}

/* The next numeric name in a directory of /proc, or 0 at its end. */
static pid_t next_id(DIR *dir)
{
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            return id;
    }
    return 0;
}

static void add_threads(struct thread_set *set, pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    AUTO_CLOSEDIR DIR *dir = opendir(path);
    for (pid_t tid; (tid = next_id(dir));)
        add(set, pid, tid);
}

static bool waits_for_server(pid_t pid, const struct task_stat *stat)
{
    if (stat->parent == KTHREADD || (stat->state != 'S' && stat->state != 'D'))
        return false;
    enum wchan wchan = wchan_of(pid, pid);
    return wchan == WCHAN_SERVER || wchan == WCHAN_PAGE ||
           (wchan == WCHAN_UNKNOWN && stat->state == 'D');
}

unsigned threads_scan_node(struct thread_set *set, bool count_waiters)
{
    unsigned waiters = 0;
    AUTO_CLOSEDIR DIR *dir = opendir("/proc");
    for (pid_t pid; (pid = next_id(dir));) {
        struct task_stat stat;
        if (!threads_find(set, pid)) {
            if (kernel_task_stat(pid, pid, &stat) < 0 || is_excluded(set, pid, stat.name))
                continue;
            if (!is_parent(set, stat.parent)) {
                waiters += count_waiters && waits_for_server(pid, &stat);
                continue;
            }
        }
        add_threads(set, pid);
    }
    return waiters;
}

static void forget(struct thread *thread)
{
    profile_stop(thread);
    free(thread->mapping.path);
    free(thread);
}

void threads_prune(struct thread_set *set)
{
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (set->threads[i]->is_gone)
            forget(set->threads[i]);
        else
            set->threads[kept++] = set->threads[i];
    }
    set->count = kept;
}

void threads_reap(const struct thread_set *set, const struct thread *thread)
{
    if (set->reaper && thread->tid == thread->pid && thread->pid != set->root)
        (void)waitpid(thread->pid, NULL, WNOHANG);
}

void threads_free(struct thread_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        forget(set->threads[i]);
    free((void *)set->threads);
}

void thread_add_cpus(const struct thread *thread, cpu_set_t *cpus)
{
    cpu_set_t own;
    if (sched_getaffinity(thread->tid, sizeof own, &own) == 0)
        CPU_OR(cpus, cpus, &own);
}

/* A first thread that has ended stays a zombie while other threads run. The task directory has two
 * links, and one more for each thread. */
pid_t process_of(uint64_t id)
{
    char status[512];
    char threads[64];
    struct stat st;
    (void)kernel_read(status, sizeof status, "/proc/%" PRIu64 "/status", id);
    snprintf(threads, sizeof threads, "/proc/%" PRIu64 "/task", id);
    const char *state = kernel_value(status, "State");
    bool has_ended = !state || (*state == 'Z' && stat(threads, &st) == 0 && st.st_nlink <= 3);
    pid_t pid = (pid_t)kernel_number(status, "Tgid");
    return has_ended || !pid ? -ESRCH : pid;
}

void process_command_line(pid_t pid, struct command_line *out)
{
    *out = (struct command_line){.words = {out->text}};
    ssize_t length = kernel_read(out->text, sizeof out->text, "/proc/%d/cmdline", pid);
    if (length <= 0)
        (void)kernel_read(out->text, sizeof out->text, "/proc/%d/comm", pid);
    for (ssize_t at = 0, count = 0; at < length; at += (ssize_t)strlen(out->text + at) + 1)
        out->words[count++] = out->text + at;
}
