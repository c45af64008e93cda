/* The rules on why threads that could run were not running. */
#include "why/rules.h"

#include "util/text.h"
#include "util/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Waits for a CPU below this share of the run are normal, as when one thread wakes another. */
static const double least_share = 0.2;

/* Other processes cannot have cost the job more than they ran. The rest of its wait is not
 * contention: a new process waits for its turn even on an idle node. */
double contention_seconds(const struct record *record)
{
    const struct record_cpu *cpu = &record->cpu;
    double left = record->seconds[ACT_CPU_WAIT] - cpu->throttled - cpu->crowded;
    double others = fmax(0, cpu->used - cpu->user - cpu->system) + cpu->stolen;
    return fmax(0, cpu->used > 0 ? fmin(left, others) : left);
}

/* Suggests OMP_NUM_THREADS if the job has threads and a library that heeds it. */
static void rerun_with_threads(struct finding *finding, const struct record *record, double threads)
{
    char prefix[64];
    snprintf(prefix, sizeof prefix, "OMP_NUM_THREADS=%" PRIu64, as_count(fmax(1, floor(threads))));
    append(finding->command, "hither probe");
    if (record->work.threads > record->work.processes &&
        (has_library_family(record, "OpenMP") || has_library_family(record, "BLAS")))
        finding_rerun_with(finding, prefix, record);
}

static struct finding *add_cpu_wait(struct report *report, const char *cause, double seconds,
                                    const char *summary)
{
    struct finding *finding = finding_add(report, cause, seconds, summary);
    finding->parts[PART_CPU_WAIT] = seconds;
    return finding;
}

static void cpu_quota(const struct record *record, struct report *report)
{
    const struct record_cpu *cpu = &record->cpu;
    struct finding *finding =
        add_cpu_wait(report, "cpu-quota", cpu->throttled, "being held back by its CPU quota");
    append(finding->evidence,
           "Its cgroup may use %.3g CPUs, though the node shows %" PRIu64
           ", and %.1f threads wanted one.",
           cpu->quota, cpu->present, cpu->runnable);
    append(finding->advice,
           "Raise the limit (Slurm's --cpus-per-task, Docker's --cpus, a pod's CPU "
           "limit), or start no more threads than it allows.");
    if (cpu->runnable > fmax(1, cpu->quota) + 0.5)
        rerun_with_threads(finding, record, cpu->quota);
    else
        append(finding->command, "hither probe");
}

static void oversubscribed(const struct record *record, struct report *report)
{
    const struct record_cpu *cpu = &record->cpu;
    struct finding *finding = add_cpu_wait(report, "oversubscribed", cpu->crowded,
                                           "its own threads queueing for too few CPUs");
    append(finding->evidence,
           "%.1f threads wanted to run, on %" PRIu64 " of the node's %" PRIu64 " CPUs.",
           cpu->runnable, cpu->allowed, cpu->present);
    if (cpu->allowed < cpu->present)
        append(finding->advice, "Ask for more CPUs, check the pinning (taskset, --cpu-bind, "
                                "OMP_PLACES), or start fewer threads or workers.");
    else
        append(finding->advice,
               "More CPUs would make it faster. Fewer threads help only if they "
               "spin or share locks, as when each worker starts one for every CPU.");
    rerun_with_threads(finding, record,
                       ratio((double)cpu->allowed, fmax(1, (double)record->work.processes - 1)));
}

static void cpu_contention(const struct record *record, struct report *report)
{
    double seconds = contention_seconds(record);
    bool stolen = record->cpu.stolen > seconds / 2;
    struct finding *finding =
        add_cpu_wait(report, "cpu-contention", seconds, "waiting for CPUs that others were using");
    append(finding->evidence, "Its threads had a CPU for %d%% of the time that they wanted one. ",
           percent(record->seconds[ACT_COMPUTE],
                   record->seconds[ACT_COMPUTE] + record->seconds[ACT_CPU_WAIT]));
    if (stolen) {
        append(finding->evidence, "The host of this virtual machine took %s.",
               format_seconds(record->cpu.stolen).text);
        append(finding->advice, "Move to a machine with dedicated CPUs.");
        append(finding->command, "vmstat 1 5");
        return;
    }
    append(finding->evidence, "Other processes on %s had the same CPUs.", show(record->host).text);
    append(finding->advice, "See what else runs there. Ask for CPUs of its own, or another node.");
    append(finding->command, "ps -eo pcpu,psr,user,comm --sort=-pcpu | head");
}

void rules_of_cpu(const struct record *record, struct report *report)
{
    double waited = record->seconds[ACT_CPU_WAIT];
    if (waited < record->elapsed * least_share)
        return;
    if (record->cpu.throttled > waited / 5)
        cpu_quota(record, report);
    if (record->cpu.crowded > waited / 5)
        oversubscribed(record, report);
    if (contention_seconds(record) > fmax(waited / 5, record->elapsed * least_share))
        cpu_contention(record, report);
}
