#include "probe/node_probe.h"

#include "node/cgroup.h"
#include "node/cpu.h"
#include "node/kernel.h"
#include "node/memory.h"
#include "probe/matrix.h"
#include "sys/numbers.h"
#include "util/cleanup.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { LEAST_BUFFERS = 64 * MIB, MOST_BUFFERS = 1024 * MIB };

/* How long each measurement takes. It spans two periods of a CPU quota, so that a burst cannot hide
 * the quota. */
static const usec_t phase = SECOND / 5;

/* A thread that is pinned to one CPU. It writes only its results, which are read after the join. */
struct worker {
    pthread_t thread;
    size_t cpu;
    pthread_rwlock_t *gate; /* write-locked by the main thread until all workers are ready */
    _Atomic unsigned *ready;
    const usec_t *began; /* written before the gate opens */
    size_t bytes;        /* to copy; 0 to multiply */
    double rate, hertz;
};

/* What the workers on all CPUs did per second. The sums are NAN if one could not start. */
struct totals {
    double rate, least_rate, hertz, least_hertz;
    size_t slowest_cpu;
};

static double copy_until(char *buffer, size_t bytes, usec_t deadline)
{
    double moved = 0;
    do {
        memcpy(buffer, buffer + bytes / 2, bytes / 2);
        __asm__ volatile("" : : "r"(buffer) : "memory");
        moved += (double)bytes;
    } while (time_now() < deadline);
    return moved;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(worker->cpu, &one);
    (void)sched_setaffinity(0, sizeof one, &one);
    /* Allocated and touched here, so that it lies on this CPU's NUMA node. */
    AUTO_FREE char *buffer = worker->bytes ? malloc(worker->bytes) : NULL;
    if (buffer)
        memset(buffer, 1, worker->bytes);
    ++*worker->ready;
    pthread_rwlock_rdlock(worker->gate);
    pthread_rwlock_unlock(worker->gate);
    usec_t deadline = *worker->began + phase;
    struct matrix_work done = {NAN, NAN};
    if (buffer)
        done.operations = copy_until(buffer, worker->bytes, deadline);
    else if (!worker->bytes)
        done = matrix_work(deadline);
    double took = seconds_since(*worker->began);
    worker->rate = done.operations / took;
    worker->hertz = done.cycles / took;
    return NULL;
}

/* Runs one worker on each CPU. */
static struct totals run_workers(const cpu_set_t *cpus, size_t bytes)
{
    AUTO_FREE struct worker *workers = calloc((size_t)CPU_COUNT(cpus), sizeof *workers);
    pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
    _Atomic unsigned ready = 0;
    unsigned count = 0;
    usec_t began = 0;
    pthread_rwlock_wrlock(&gate);
    for (size_t cpu = 0; workers && cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        workers[count] = (struct worker){
            .cpu = cpu, .gate = &gate, .ready = &ready, .began = &began, .bytes = bytes};
        count += pthread_create(&workers[count].thread, NULL, work, &workers[count]) == 0;
    }
    while (ready < count)
        usleep(1000);
    began = time_now();
    pthread_rwlock_unlock(&gate);
    double none = count == (unsigned)CPU_COUNT(cpus) ? 0 : (double)NAN;
    struct totals all = {none, NAN, none, NAN, 0};
    for (unsigned i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        all.rate += workers[i].rate;
        all.hertz += workers[i].hertz;
        all.least_hertz = fmin(all.least_hertz, workers[i].hertz);
        if (!(workers[i].rate >= all.least_rate)) {
            all.least_rate = workers[i].rate;
            all.slowest_cpu = workers[i].cpu;
        }
    }
    return all;
}

/* The size of each worker's buffer. Together they are well over what the CPU's caches hold, but a
 * small part of the job's memory. */
static size_t bytes_to_copy(const double *figures)
{
    double cache = (double)sysconf(_SC_LEVEL3_CACHE_SIZE);
    double all = fmax(fmax(LEAST_BUFFERS, 4 * cache), figures[FIG_CPUS] * 16 * MIB);
    return (size_t)(fmin(fmin(all, MOST_BUFFERS), figures[FIG_MEMORY] / 4) / figures[FIG_CPUS]);
}

static double thermal_events(const cpu_set_t *cpus)
{
    double events = NAN;
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        char text[32];
        if (CPU_ISSET(cpu, cpus) &&
            kernel_read(text, sizeof text,
                        "/sys/devices/system/cpu/cpu%zu/thermal_throttle/core_throttle_count",
                        cpu) > 0)
            events = fmax(events, 0) + strtod(text, NULL);
    }
    return events;
}

static double share_of(double part, double all)
{
    return all > 0 ? fmax(0, fmin(1, part / all)) : (double)NAN;
}

static void measure(const cpu_set_t *cpus, const struct cgroup_limit *quota, double *figures)
{
    struct cpu_times start = cpu_times(cpus);
    usleep((useconds_t)phase);
    struct cpu_times rested = cpu_times(cpus);
    figures[FIG_OTHER_LOAD] = share_of(rested.busy - start.busy, rested.all - start.all);

    double events = thermal_events(cpus);
    usec_t began = time_now();
    figures[FIG_ONE_CORE] = matrix_work(began + phase).operations / seconds_since(began) / 1e9;

    double throttled = cgroup_throttled_seconds(quota);
    began = time_now();
    struct totals all = run_workers(cpus, 0);
    figures[FIG_ALL_CORES] = all.rate / 1e9;
    figures[FIG_SLOWEST_CORE] = all.least_rate / 1e9;
    figures[FIG_SLOWEST_CPU] = (double)all.slowest_cpu;
    figures[FIG_CLOCK] = all.hertz / figures[FIG_CPUS] / 1e9;
    figures[FIG_SLOWEST_CLOCK] = all.least_hertz / 1e9;
    figures[FIG_THROTTLED] = share_of(cgroup_throttled_seconds(quota) - throttled,
                                      seconds_since(began) * figures[FIG_CPUS]);
    figures[FIG_MEMORY_RATE] = run_workers(cpus, bytes_to_copy(figures)).rate;

    struct cpu_times end = cpu_times(cpus);
    double stolen = end.stolen - rested.stolen;
    figures[FIG_STEAL] = share_of(stolen, stolen + end.busy - rested.busy);
    figures[FIG_THERMAL_EVENTS] = thermal_events(cpus) - events;
}

void probe_node(struct node_result *out)
{
    struct utsname names = {0};
    struct cgroup_limit quota = {0};
    struct mounts *mounts;
    cpu_set_t cpus;
    (void)uname(&names);
    snprintf(out->host, sizeof out->host, "%s", names.nodename);
    snprintf(out->kernel, sizeof out->kernel, "%s", names.release);
    cpu_model(out->model, sizeof out->model);
    if (mounts_read(NULL, &mounts) == 0) {
        quota = cgroup_cpu_limit(mounts, "/proc/self/cgroup");
        mounts_free(mounts);
    }
    figures_clear(out->figures);
    out->figures[FIG_CPUS_PRESENT] = (double)sysconf(_SC_NPROCESSORS_ONLN);
    out->figures[FIG_CPU_QUOTA] = quota.value > 0 ? quota.value : (double)NAN;
    out->figures[FIG_RATED_CLOCK] = cpu_rated_ghz();
    out->figures[FIG_MEMORY] = (double)memory_limit();
    if (sched_getaffinity(0, sizeof cpus, &cpus) < 0)
        return;
    out->figures[FIG_CPUS] = CPU_COUNT(&cpus);
    measure(&cpus, &quota, out->figures);
}
