/* The rule on computing that goes to a slow BLAS. */
#include "why/time_pool.h"

#include "sys/numbers.h"
#include "util/text.h"
#include "util/units.h"

#include <math.h>

/* Fewer samples than this say nothing about a library. A tuned BLAS has far more code than that. */
enum { LEAST_SAMPLES = 20, SMALL_BLAS = 2 * MIB };

/* A tuned kernel is at wide instructions in most samples. Arithmetic must have the second share, or
 * the time may be that of threads that spin. */
static const double few_wide = 0.02, least_arithmetic = 0.15;

static bool is_tuned_blas(const struct library *library)
{
    const char *family = library_family(library->path);
    return family && strcmp(family, "BLAS") == 0 && library->size >= SMALL_BLAS &&
           !starts_with(library_name(library->path), "liblapack");
}

/* Tuned libraries are installed under the first of these names too, or as a thin layer with that
 * name beside the library itself. */
static bool is_reference(const struct record *record, const struct library *library)
{
    const char *name = library_name(library->path);
    for (const struct library *at = record->libraries;
         at < record->libraries + record->library_count; at++)
        if (is_tuned_blas(at) && library_name(at->path) - at->path == name - library->path &&
            strncmp(at->path, library->path, (size_t)(name - library->path)) == 0)
            return false;
    return library->size < SMALL_BLAS &&
           (starts_with(name, "libblas.") || starts_with(name, "libRblas.") ||
            starts_with(name, "libflexiblas_netlib."));
}

static double share_at(const struct library *library, enum instruction kind)
{
    double all = 0;
    for (enum instruction each = 0; each < INSTRUCTION_COUNT; each++)
        all += (double)library->instructions[each];
    return all < LEAST_SAMPLES ? 0 : (double)library->instructions[kind] / all;
}

/* Much of LAPACK works on single numbers in any build, so only narrow vectors are a sign. */
static bool is_generic(const struct record *record, const struct library *library)
{
    double narrow = share_at(library, INSTRUCTION_NARROW);
    return record->cpu.has_avx2 && share_at(library, INSTRUCTION_WIDE) < few_wide &&
           narrow >= least_arithmetic && narrow > 2 * share_at(library, INSTRUCTION_SCALAR);
}

static void advise_on_kernel(const struct record *record, const struct library *library,
                             struct finding *finding)
{
    static const char *const variables[] = {"OPENBLAS_CORETYPE", "MKL_ENABLE_INSTRUCTIONS",
                                            "MKL_CBWR", "MKL_DEBUG_CPU_TYPE"};
    bool is_openblas = strstr(library_name(library->path), "openblas");
    append(finding->evidence, " It ran code for the oldest CPUs there, though this one has AVX2.");
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *value = setting_value(record, variables[i]);
        if (value && is_openblas == starts_with(variables[i], "OPENBLAS"))
            append(finding->evidence, " %s is %s.", variables[i], show(value).text);
    }
    append(finding->advice, "Update the library, since one that does not know a CPU falls back on "
                            "such code, or build it for this CPU.");
    if (!is_openblas)
        return;
    append(finding->advice,
           " An OpenBLAS that was built for many CPUs can also be told which to use.");
    finding_rerun_with(finding, "OPENBLAS_CORETYPE=Haswell", record);
}

void rule_slow_numerics(struct time_pool *pool)
{
    const struct record *record = pool->record;
    const struct library *worst = NULL;
    for (const struct library *at = record->libraries;
         at < record->libraries + record->library_count; at++)
        if ((is_reference(record, at) || is_generic(record, at)) &&
            (!worst || at->seconds > worst->seconds))
            worst = at;
    if (!worst)
        return;
    double share = fmin(1, ratio(worst->seconds, record->thread_seconds[ACT_COMPUTE]));
    struct finding *finding =
        pool_take(pool, "slow-numerics",
                  is_reference(record, worst) ? "computing in the reference BLAS"
                                              : "computing in a generic kernel of its BLAS",
                  (shares){[ACT_COMPUTE] = share});
    finding->location = (struct location){0};
    append(finding->evidence, "%d%% of its computing was in %s.", percent(share, 1),
           show(worst->path).text);
    if (!is_reference(record, worst)) {
        advise_on_kernel(record, worst, finding);
        return;
    }
    append(
        finding->advice,
        "That library is written to be read, and a tuned one is many times as fast. Load a module "
        "with OpenBLAS, BLIS or MKL, or in conda install 'libblas=*=*openblas'.");
}

void note_unseen_numerics(const struct record *record, struct report *report)
{
    const struct library *reference = NULL;
    if (!record->cpu.unprofiled || record->seconds[ACT_COMPUTE] < record->elapsed / 2)
        return;
    for (const struct library *at = record->libraries;
         at < record->libraries + record->library_count; at++) {
        if (is_tuned_blas(at))
            return;
        reference = is_reference(record, at) ? at : reference;
    }
    if (reference)
        append(report_note(report),
               "Its only BLAS is the slow reference one, %s. The kernel would not show whether the "
               "time goes there (kernel.perf_event_paranoid, or a container's rules).",
               show(reference->path).text);
}
