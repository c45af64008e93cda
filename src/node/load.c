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

struct reservation_title reservation_title(struct reservation reservation)
{
    struct reservation_title title;
    snprintf(title.text, sizeof title.text,
             RESERVATION_NAME " cpus=%" PRIu64 " mem=%" PRIu64 " gpus=%d gpu-mask=%#" PRIx64,
             reservation.cpus, reservation.memory, __builtin_popcountll(reservation.gpus),
             reservation.gpus);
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
    uint64_t gpu_count;
    return take_number(&title, RESERVATION_NAME " cpus=", &out->cpus) &&
           take_number(&title, " mem=", &out->memory) &&
           take_number(&title, " gpus=", &gpu_count) &&
           take_number(&title, " gpu-mask=", &out->gpus) && out->cpus <= INT32_MAX &&
           out->memory < UINT64_C(1) << 50;
}

static void scan_free(struct process_scan *all)
{
    free(all->items);
}

static int by_pid(const void *a, const void *b)
{
    return ((const struct scanned *)a)->pid - ((const struct scanned *)b)->pid;
}

static struct scanned *find(const struct process_scan *all, pid_t pid)
{
    const struct scanned key = {.pid = pid};
    return all->count ? bsearch(&key, all->items, all->count, sizeof key, by_pid) : NULL;
}

static usec_t age_of(const struct scanned *process)
{
    double born = (double)process->stat.birth / (double)sysconf(_SC_CLK_TCK);
    return usec_from_seconds(usec_to_seconds(clock_read(CLOCK_BOOTTIME)) - born);
}

static int scan(struct process_scan *out)
{
    AUTO_CLOSEDIR DIR *dir = opendir("/proc");
    if (!dir)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        struct scanned process = {.pid = (pid_t)strtol(entry->d_name, NULL, 10)};
        struct reservation_title title;
        if (process.pid <= 0 || kernel_task_stat(process.pid, 0, &process.stat) < 0)
            continue;
        process.age = age_of(&process);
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
static struct scanned *supervisor_of(const struct process_scan *all, struct scanned *process)
{
    struct scanned *found = NULL;
    for (int steps = 0; steps < MOST_ANCESTORS; steps++) {
        found = process->is_supervisor ? process : found;
        if (!(process = find(all, process->stat.parent)))
            break;
    }
    return found;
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
    AUTO(scan_free) struct process_scan all = {0};
    int code = scan(&all);
    *out = (struct load){0};
    for (size_t i = 0; i < all.count; i++) {
        struct scanned *supervisor = supervisor_of(&all, &all.items[i]);
        if (supervisor && supervisor->reserved.memory)
            supervisor->memory += anonymous_memory(all.items[i].pid);
    }
    for (size_t i = 0; i < all.count; i++) {
        struct scanned *job = &all.items[i];
        out->watchers += strcmp(job->stat.name, WATCHER_NAME) == 0;
        if (!job->is_supervisor || supervisor_of(&all, job) != job)
            continue;
        if (out->job_count < LOAD_MOST_JOBS)
            out->jobs[out->job_count++] = job->pid;
        out->reserved.cpus += job->reserved.cpus;
        out->reserved.memory += job->reserved.memory;
        out->reserved.gpus |= job->reserved.gpus;
        out->untouched += job->reserved.memory - min_u64(job->reserved.memory, job->memory);
        usec_t age = max_u64(1, job->age);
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

/* A burst of submissions starts many logins and agents, which must not be taken for work. A process
 * that has just started is judged by those that started it. */
static bool is_passing(const struct process_scan *all, const struct scanned *process)
{
    for (int steps = 0; process && process->pid != 1 && steps < MOST_ANCESTORS; steps++) {
        const char *name = process->stat.name;
        if (strcmp(name, "hither") == 0 || strcmp(name, WATCHER_NAME) == 0 ||
            starts_with(name, "sshd"))
            return true;
        if (process->age >= SECOND)
            return false;
        process = find(all, process->stat.parent);
    }
    return true;
}

static struct scanned *find_same(const struct process_scan *all, const struct scanned *process)
{
    struct scanned *found = find(all, process->pid);
    return found && found->stat.birth == process->stat.birth ? found : NULL;
}

/* A process that is reaped gives its parent the time of its whole life, so what it had used before
 * is taken off the nearest ancestor that is left. */
static void discount_ended(const struct process_scan *before, const struct process_scan *after)
{
    for (size_t i = 0; i < before->count; i++) {
        const struct scanned *ended = &before->items[i], *ancestor = ended;
        for (int steps = 0; ancestor && !find_same(after, ancestor); steps++)
            ancestor = steps < MOST_ANCESTORS ? find(before, ancestor->stat.parent) : NULL;
        struct scanned *heir = ancestor && ancestor != ended ? find_same(after, ancestor) : NULL;
        if (heir)
            heir->stat.reaped -= ended->stat.user + ended->stat.system + ended->stat.reaped;
    }
}

struct cpu_use load_between(const struct process_scan *before, struct process_scan *after,
                            double seconds)
{
    struct cpu_use use = {0};
    discount_ended(before, after);
    for (size_t i = 0; i < after->count; i++) {
        struct scanned *now = &after->items[i];
        const struct scanned *same = find_same(before, now);
        const struct task_stat then = same ? same->stat : (struct task_stat){.user = 0};
        double used = now->stat.user + now->stat.system - then.user - then.system +
                      fmax(0, now->stat.reaped - then.reaped);
        struct scanned *supervisor = supervisor_of(after, now);
        if (supervisor)
            supervisor->cpus += used / seconds;
        else if (!is_passing(after, now))
            use.unreserved += used / seconds;
    }
    for (size_t i = 0; i < after->count; i++) {
        double within = fmin(after->items[i].cpus, (double)after->items[i].reserved.cpus);
        use.reserved += within;
        use.unreserved += after->items[i].cpus - within;
    }
    return use;
}

/* In a container, /proc/stat also counts what runs outside it, so it is only an upper bound. Where
 * /proc hides other users' processes, it is all there is. */
double load_unreserved_cpus(void)
{
    AUTO(scan_free) struct process_scan before = {0};
    AUTO(scan_free) struct process_scan after = {0};
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) < 0 || scan(&before) < 0)
        return 0;
    usec_t began = time_now();
    struct cpu_times first = cpu_times(&cpus);
    usleep(WATCH_TIME);
    struct cpu_times last = cpu_times(&cpus);
    (void)scan(&after);
    const struct cpu_use use = load_between(&before, &after, seconds_since(began));
    bool sees_all = find(&after, 1);
    double busy = last.all > first.all ? (last.busy - first.busy) / (last.all - first.all) : 0;
    double most = fmax(0, busy * CPU_COUNT(&cpus) - use.reserved);
    return sees_all ? fmin(use.unreserved, most) : most;
}
