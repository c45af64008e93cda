#include "why/tree.h"

#include "node/kernel.h"
#include "util/array.h"
#include "util/clock.h"
#include "util/text.h"
#include "why/channels.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_PROBES = 128, KERNEL_THREADS = 2 };

static size_t position(const struct tree *tree, pid_t tid)
{
    size_t low = 0;
    for (size_t high = tree->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (tree->threads[middle]->tid < tid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct thread *tree_find(const struct tree *tree, pid_t tid)
{
    size_t at = position(tree, tid);
    return at < tree->count && tree->threads[at]->tid == tid ? tree->threads[at] : NULL;
}

static void add(struct tree *tree, pid_t pid, pid_t tid)
{
    if (tree_find(tree, tid) || !ARRAY_RESERVE(tree->threads, tree->capacity, tree->count + 1))
        return;
    struct thread *thread = calloc(1, sizeof *thread);
    if (!thread)
        return;
    *thread = (struct thread){
        .pid = pid, .tid = tid, .is_new = true, .found_at = clock_now(), .activity = ACT_COMPUTE};
    size_t at = position(tree, tid);
    for (size_t i = tree->count++; i > at; i--)
        tree->threads[i] = tree->threads[i - 1];
    tree->threads[at] = thread;
    tree->processes += pid == tid;
}

/* A helper of `hither run` waits for the storage so that the job need not. */
static bool is_stranger(const struct tree *tree, pid_t pid, const char *name)
{
    for (size_t i = 0; i < TREE_STRANGERS; i++)
        if (tree->strangers[i] == pid)
            return true;
    return pid == getpid() || starts_with(name, "hither-helper");
}

static bool is_parent(const struct tree *tree, pid_t parent)
{
    return parent && (parent == tree->reaper || tree_find(tree, parent));
}

static void probe(struct tree *tree, pid_t id)
{
    char text[512];
    if (kernel_read(text, sizeof text, "/proc/%d/status", id) < 0)
        return;
    const char *name = kernel_value(text, "Name");
    pid_t pid = (pid_t)kernel_number(text, "Tgid");
    if (pid != id ? tree_find(tree, pid) != NULL
                  : is_parent(tree, (pid_t)kernel_number(text, "PPid")) &&
                        !is_stranger(tree, pid, name ? name : ""))
        add(tree, pid, id);
}

/* Ids are handed out in order, and the last one ends /proc/loadavg. */
void tree_catch_up(struct tree *tree)
{
    char text[128];
    (void)kernel_read(text, sizeof text, "/proc/loadavg");
    const char *last = strrchr(text, ' ');
    pid_t newest = last ? (pid_t)strtol(last, NULL, 10) : 0;
    if (!tree->processes) {
        add(tree, tree->root, tree->root);
        tree->probed = tree->root;
    }
    if (newest < tree->probed || newest - tree->probed > MAX_PROBES)
        tree->probed = newest > MAX_PROBES ? newest - MAX_PROBES : 0;
    /* The newest may not have been in /proc yet, so it is tried again. */
    for (pid_t id = tree->probed; id <= newest; id++)
        if (!tree_find(tree, id))
            probe(tree, id);
    tree->probed = newest;
}

static pid_t next_id(DIR *dir)
{
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            return id;
    }
    if (dir)
        closedir(dir);
    return 0;
}

static void add_threads(struct tree *tree, pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *dir = opendir(path);
    for (pid_t tid; (tid = next_id(dir));)
        add(tree, pid, tid);
}

static bool waits_for_server(pid_t pid, const struct task_stat *stat)
{
    if (stat->parent == KERNEL_THREADS || (stat->state != 'S' && stat->state != 'D'))
        return false;
    enum channel channel = channel_of(pid, pid);
    return channel == CHANNEL_SERVER || channel == CHANNEL_PAGE ||
           (channel == CHANNEL_UNKNOWN && stat->state == 'D');
}

unsigned tree_search(struct tree *tree, bool count_waiters)
{
    unsigned waiters = 0;
    DIR *dir = opendir("/proc");
    for (pid_t pid; (pid = next_id(dir));) {
        struct task_stat stat;
        if (!tree_find(tree, pid)) {
            if (kernel_task_stat(pid, pid, &stat) < 0 || is_stranger(tree, pid, stat.name))
                continue;
            if (!is_parent(tree, stat.parent)) {
                waiters += count_waiters && waits_for_server(pid, &stat);
                continue;
            }
        }
        add_threads(tree, pid);
    }
    return waiters;
}

static void forget(struct thread *thread)
{
    free(thread->mapping.path);
    free(thread);
}

void tree_prune(struct tree *tree)
{
    size_t kept = 0;
    for (size_t i = 0; i < tree->count; i++) {
        if (tree->threads[i]->is_gone)
            forget(tree->threads[i]);
        else
            tree->threads[kept++] = tree->threads[i];
    }
    tree->count = kept;
}

void tree_bury(const struct tree *tree, const struct thread *thread)
{
    if (tree->reaper && thread->tid == thread->pid && thread->pid != tree->root)
        (void)waitpid(thread->pid, NULL, WNOHANG);
}

void tree_clear(struct tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        forget(tree->threads[i]);
    free((void *)tree->threads);
    tree->threads = NULL;
    tree->count = tree->capacity = 0;
}
