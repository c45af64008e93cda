/* Applies the rules on one run in their order, and makes one command of their advice. */
#include "why/time_pool.h"

#include "sys/path.h"
#include "util/quote.h"
#include "util/units.h"

#include <string.h>

void rules_of_pool(const struct record *record, struct report *report)
{
    /* Causes that slow all calls take their seconds first, then the job's patterns, and last come
     * those that concern one kind of call. */
    static void (*const rules[])(struct time_pool *) = {
        rule_retransmissions, rule_no_answer,     rule_memory_thrash,  rule_client_queue,
        rule_overload,        rule_bandwidth,     rule_library_search, rule_repeated_listing,
        rule_repeated_reads,  rule_syncs,         rule_small_writes,   rule_slow_opens,
        rule_random_reads,    rule_single_stream, rule_page_faults,    rule_lock_wait,
        rule_slow_numerics,
    };
    struct time_pool pool = {.record = record, .estimate = estimate_run(record), .report = report};
    memcpy(pool.left, record->seconds, sizeof pool.left);
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        rules[i](&pool);
}

/* The deepest directory above the location that was there before the job. */
static struct location before_the_job(const struct record *record, struct location location)
{
    for (const struct dir *at = record->dirs; at < record->dirs + record->dir_count; at++) {
        struct location old = at->location;
        for (uint64_t made = at->made_parts; made && location_go_up(&old);)
            made--;
        if (path_below(at->location.path, location.path) && path_below(location.path, old.path))
            location = old;
    }
    return location;
}

/* Under `hither run`, what is left of opens and lookups is mostly checks. */
static bool checks_cost(const struct record *record, const struct finding *finding)
{
    if (record->outlook.has_frozen || !finding->location.remote ||
        finding->remedy == REMEDY_WRITE_BACK)
        return false;
    if (record->sped_up)
        return strcmp(finding->cause, "slow-opens") == 0 &&
               record->seconds[ACT_LOOKUP] > finding->seconds / 2;
    struct estimate estimate = estimate_run(record);
    return finding->remedy == REMEDY_RUN && estimate.checks > estimate.least / 4 &&
           estimate.checks > record->elapsed / 20;
}

/* All findings that hither can cure get the same command, which cures them all. */
static void advise_command(const struct record *record, struct report *report)
{
    char prefix[REPORT_TEXT] = "hither run";
    struct finding *end = report->findings + report->finding_count;
    bool has_frozen = false;
    for (struct finding *at = report->findings; at < end; at++) {
        char option[REPORT_TEXT] = "";
        if (at->remedy == REMEDY_WRITE_BACK) {
            append(option, " --write-back %s",
                   show_word(before_the_job(record, at->location).path).text);
        } else if (!has_frozen && (has_frozen = checks_cost(record, at))) {
            append(option, " --frozen %s", show_word(at->location.path).text);
            append(at->advice, " hither checks this job's opens with the storage. --frozen spares "
                               "that, but give it only if nobody else changes that folder.");
            at->remedy = REMEDY_RUN;
        }
        if (!strstr(prefix, option))
            append(prefix, "%s", option);
    }
    append(prefix, " --");
    for (struct finding *at = report->findings; at < end; at++)
        if (at->remedy != REMEDY_NONE)
            finding_rerun(at, prefix, record->command);
}

void rules_conclude(const struct record *record, struct report *report)
{
    double overlapped = storage_seconds(record->overlapped);
    advise_command(record, report);
    cite_nfs(record, report);
    if (overlapped > record->elapsed / 10)
        append(report_note(report),
               "Another %s of waiting for storage is not counted, since the job went on meanwhile.",
               format_seconds(overlapped).text);
    note_unseen_numerics(record, report);
}
