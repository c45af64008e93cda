#include "node/load.h"

#include "node/cpu.h"
#include "node/kernel.h"
#include "sys/numbers.h"
#include "util/array.h"
#include "util/cleanup.h"
#include "util/text.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <unistd.h>

enum { WATCH_TIME = 200 * MILLISECOND, MOST_ANCESTORS = 256 };

struct process {
    pid_t pid;
    struct task_stat stat;
    bool is_supervisor;
    /* For a supervisor: what it has reserved, and what all of its job uses. */
    struct reservation reserved;
    uint64_t memory;
    double cpus;
};

struct processes {
    struct process *items; /* by pid */
    size_t count, capacity;
};

struct reservation_title reservation_title(struct reservation reservation)
{
    struct reservation_title title;
    snprintf(title.text, sizeof title.text,
             RESERVATION_NAME " cpus=%" PRIu64 " mem=%" PRIu64 " gpus=%#" PRIx64, reservation.cpus,
             reservation.memory, reservation.gpus);
    return title;
}

static bool take_number(const char **text, const char *before, uint64_t *out)
{
    char *end = NULL;
    if (!starts_with(*text, before))
        return false;
    *out = strtoull(*text + strlen(before), &end, 0);
    *text = end;
    return true;
}

/* Any process can give itself such a title, so the figures are bounded before they are added up. */
bool reservation_parse(const char *title, struct reservation *out)
{
    return take_number(&title, RESERVATION_NAME " cpus=", &out->cpus) &&
           take_number(&title, " mem=", &out->memory) &&
           take_number(&title, " gpus=", &out->gpus) && out->cpus <= INT32_MAX &&
           out->memory < UINT64_C(1) << 50;
}

static void processes_free(struct processes *all)
{
    free(all->items);
}

static int by_pid(const void *a, const void *b)
{
    return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

static struct process *find(const struct processes *all, pid_t pid)
{
    const struct process key = {.pid = pid};
    return all->count ? bsearch(&key, all->items, all->count, sizeof key, by_pid) : NULL;
}

static int scan(struct processes *out)
{
    AUTO_CLOSEDIR DIR *dir = opendir("/proc");
    if (!dir)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        struct process process = {.pid = (pid_t)strtol(entry->d_name, NULL, 10)};
        struct reservation_title title;
        if (process.pid <= 0 || kernel_task_stat(process.pid, 0, &process.stat) < 0)
            continue;
        process.is_supervisor =
            starts_with(process.stat.name, RESERVATION_NAME) &&
            kernel_read(title.text, sizeof title.text, "/proc/%d/cmdline", process.pid) > 0 &&
            reservation_parse(title.text, &process.reserved);
        if (!ARRAY_RESERVE(out->items, out->capacity, out->count + 1))
            return -ENOMEM;
        out->items[out->count++] = process;
    }
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, by_pid);
    return 0;
}

/* The supervisor of a process's job, or NULL. It is the topmost, because a supervisor's child has
 * the same title between its fork and its exec. */
static struct process *supervisor_of(const struct processes *all, struct process *process)
{
    struct process *found = NULL;
    for (int steps = 0; steps < MOST_ANCESTORS; steps++) {
        found = process->is_supervisor ? process : found;
        if (!(process = find(all, process->stat.parent)))
            break;
    }
    return found;
}

static usec_t age_of(const struct process *process)
{
    double born = (double)process->stat.birth / (double)sysconf(_SC_CLK_TCK);
    return usec_from_seconds(usec_to_seconds(clock_read(CLOCK_BOOTTIME)) - born);
}

/* Pages of files are left out, since the kernel counts those as available. */
static uint64_t anonymous_memory(pid_t pid)
{
    char text[128], *rest;
    (void)kernel_read(text, sizeof text, "/proc/%d/statm", pid);
    (void)strtoull(text, &rest, 10);
    uint64_t resident = strtoull(rest, &rest, 10);
    uint64_t shared = strtoull(rest, NULL, 10);
    return (resident - min_u64(resident, shared)) * (uint64_t)sysconf(_SC_PAGESIZE);
}

int load_read(struct load *out)
{
    AUTO(processes_free) struct processes all = {0};
    int code = scan(&all);
    *out = (struct load){0};
    for (size_t i = 0; i < all.count; i++) {
        struct process *supervisor = supervisor_of(&all, &all.items[i]);
        if (supervisor && supervisor->reserved.memory)
            supervisor->memory += anonymous_memory(all.items[i].pid);
    }
    for (size_t i = 0; i < all.count; i++) {
        struct process *job = &all.items[i];
        out->watchers += strcmp(job->stat.name, WATCHER_NAME) == 0;
        if (!job->is_supervisor || supervisor_of(&all, job) != job)
            continue;
        if (out->job_count < LOAD_MOST_JOBS)
            out->jobs[out->job_count++] = job->pid;
        out->reserved.cpus += job->reserved.cpus;
        out->reserved.memory += job->reserved.memory;
        out->reserved.gpus |= job->reserved.gpus;
        out->untouched += job->reserved.memory - min_u64(job->reserved.memory, job->memory);
        usec_t age = max_u64(1, age_of(job));
        out->youngest = out->youngest ? min_u64(out->youngest, age) : age;
    }
    return code;
}

bool load_has_lost_job(const struct load *load)
{
    for (size_t i = 0; i < load->job_count; i++)
        if (kill(load->jobs[i], 0) < 0 && errno == ESRCH)
            return true;
    return false;
}

/* A burst of submissions starts many logins and agents, which must not be taken for work. */
static bool is_passing(const struct process *process)
{
    return age_of(process) < SECOND || strcmp(process->stat.name, "hither") == 0 ||
           strcmp(process->stat.name, WATCHER_NAME) == 0 || starts_with(process->stat.name, "sshd");
}

/* In a container, /proc/stat also counts what runs outside it, so it is only an upper bound. Where
 * /proc hides other users' processes, it is all there is. */
double load_unreserved_cpus(void)
{
    AUTO(processes_free) struct processes before = {0};
    AUTO(processes_free) struct processes after = {0};
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) < 0 || scan(&before) < 0)
        return 0;
    usec_t began = time_now();
    struct cpu_times first = cpu_times(&cpus);
    usleep(WATCH_TIME);
    struct cpu_times last = cpu_times(&cpus);
    (void)scan(&after);
    double seconds = seconds_since(began), others = 0, within_reservations = 0;
    for (size_t i = 0; i < after.count; i++) {
        struct process *now = &after.items[i];
        const struct process *then = find(&before, now->pid);
        if (!then || then->stat.birth != now->stat.birth)
            continue;
        double used = now->stat.user + now->stat.system - then->stat.user - then->stat.system;
        struct process *supervisor = supervisor_of(&after, now);
        if (supervisor)
            supervisor->cpus += used / seconds;
        else if (!is_passing(now))
            others += used / seconds;
    }
    for (size_t i = 0; i < after.count; i++) {
        double within = fmin(after.items[i].cpus, (double)after.items[i].reserved.cpus);
        within_reservations += within;
        others += after.items[i].cpus - within;
    }
    bool sees_all = find(&after, 1);
    double busy = last.all > first.all ? (last.busy - first.busy) / (last.all - first.all) : 0;
    double most = fmax(0, busy * CPU_COUNT(&cpus) - within_reservations);
    return sees_all ? fmin(others, most) : most;
}
