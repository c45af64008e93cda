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

bool cpu_has_avx2(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    return false;
#endif
}

/* These are base speeds, which a CPU keeps up with all cores busy. A virtual machine has no
 * cpufreq, and there "cpu MHz" is the base speed too. Elsewhere it is the speed of the moment. */
double cpu_rated_ghz(void)
{
    static const struct {
        const char *file;
        double per_ghz;
    } sources[] = {{"cpufreq/base_frequency", 1e6}, {"acpi_cppc/nominal_freq", 1e3}};
    char text[4096];
    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++)
        if (kernel_read(text, sizeof text, "/sys/devices/system/cpu/cpu0/%s", sources[i].file) >
                0 &&
            strtod(text, NULL) > 0)
            return strtod(text, NULL) / sources[i].per_ghz;
    (void)kernel_read(text, sizeof text, "/proc/cpuinfo");
    const char *named = strstr(text, " @ ");
    const char *megahertz = strstr(text, " hypervisor") ? kernel_value(text, "cpu MHz") : NULL;
    double ghz = named ? strtod(named + 3, NULL) : megahertz ? strtod(megahertz, NULL) / 1e3 : 0;
    return ghz > 0 ? ghz : (double)NAN;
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
