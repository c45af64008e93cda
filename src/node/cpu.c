#include "node/cpu.h"

#include "node/kernel.h"
#include "util/cleanup.h"

#include <ctype.h>
#include <math.h>
#include <time.h>
#include <unistd.h>

void cpu_model(char *out, size_t size)
{
    char text[1024];
    (void)kernel_read(text, sizeof text, "/proc/cpuinfo");
    const char *name = kernel_value(text, "model name");
    const char *part = kernel_value(text, "CPU part"); /* all that Arm says */
    const char *found = name ? name : part ? part : "";
    snprintf(out, size, "%s%.*s", !name && part ? "Arm " : "", (int)strcspn(found, "\n"), found);
}

struct cpu_times cpu_times(const cpu_set_t *cpus)
{
    enum { IDLE = 3, IOWAIT = 4, STEAL = 7, COLUMNS = 8 };
    struct cpu_times times = {0};
    char line[512];
    AUTO_FCLOSE FILE *file = fopen("/proc/stat", "re");
    while (file && fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0) {
        char *at = line + 3;
        if (!isdigit((unsigned char)*at))
            continue;
        size_t cpu = strtoul(at, &at, 10);
        for (int column = 0; column < COLUMNS && CPU_ISSET(cpu, cpus); column++) {
            double seconds = (double)strtoull(at, &at, 10) / (double)sysconf(_SC_CLK_TCK);
            times.all += seconds;
            times.stolen += column == STEAL ? seconds : 0;
            times.busy += column == IDLE || column == IOWAIT || column == STEAL ? 0 : seconds;
        }
    }
    return times;
}

/* A try takes some 20 microseconds, which a usec_t is too coarse to measure. */
static int64_t nanoseconds_now(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

double cpu_speed(void)
{
    enum { STEPS = 20000, TRIES = 3 };
    double least = HUGE_VAL;
    for (int try = 0; try < TRIES; try++) {
        uint64_t value = 1;
        int64_t began = nanoseconds_now();
        for (int step = 0; step < STEPS; step++) {
            value = value * 0x9e3779b97f4a7c15 + 1;
            __asm__ volatile("" : "+r"(value)); /* one step at a time, whatever the compiler */
        }
        least = fmin(least, (double)(nanoseconds_now() - began));
    }
    return least > 0 ? STEPS / least * 1e3 : 0;
}
