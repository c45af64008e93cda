#include "why/time_pool.h"

#include "util/units.h"

#include <ctype.h>
#include <string.h>

struct finding *pool_take(struct time_pool *pool, const char *cause, const char *summary,
                          shares taken)
{
    double seconds[ACT_COUNT];
    double weights[ACT_COUNT];
    double sum = 0;
    for (enum activity activity = 0; activity < ACT_COUNT; activity++) {
        seconds[activity] = pool->left[activity] * taken[activity];
        sum += seconds[activity];
        pool->left[activity] -= seconds[activity];
        /* Every wait has a small weight, since the meter may have moved seconds to a kind that no
         * sample found in any directory. */
        weights[activity] = taken[activity] + (activity <= ACT_FAULT ? 0.01 : 0);
    }
    struct finding *finding = finding_add(pool->report, cause, sum, summary);
    for (enum part part = 0; part < PART_COUNT; part++)
        finding->parts[part] += part_seconds(seconds, part);
    (void)dirs_blame(pool->record, weights, &finding->location);
    return finding;
}

void cite_calls(struct finding *finding, const struct record *record, enum activity kind,
                const char *name)
{
    const struct calls *calls = &record->calls[kind];
    if (calls->slow_count < 2 || record->seconds[kind] < finding->seconds / 25)
        return;
    size_t length = strlen(finding->evidence);
    if (length)
        finding->evidence[length - 1] = ';';
    append(finding->evidence, "%s%s %s", length ? " " : "", format_count(calls->slow_count).text,
           name);
    if (calls->slow_bytes)
        append(finding->evidence, " of %s",
               format_size(calls->slow_bytes / calls->slow_count).text);
    /* A stall has a finding of its own, and would distort the mean. */
    double each = record->stalls[kind] > 0 ? calls_quantile(calls, 0.5)
                                           : calls->slow_seconds / (double)calls->slow_count;
    append(finding->evidence, " waited %s each.", format_latency(each).text);
}

void cite_samples(struct finding *finding, const struct record *record, const char *doing)
{
    if (!*finding->evidence)
        append(finding->evidence, "It was found %s in %d%% of the looks at it.", doing,
               percent(finding->seconds, record->elapsed));
}

void advise_cache(const struct time_pool *pool, struct finding *finding, const char *cached,
                  const char *otherwise)
{
    if (cached && finding->location.remote && pool->estimate.gains) {
        append(finding->advice, "Let hither %s. Or %s.", cached, otherwise);
        finding->remedy = REMEDY_RUN;
        return;
    }
    append(finding->advice, "%c%s.", toupper((unsigned char)*otherwise), otherwise + 1);
    if (cached && pool->record->sped_up)
        append(finding->advice, " A second run on this node finds the cache filled.");
    finding_suggest_probe(finding);
}
