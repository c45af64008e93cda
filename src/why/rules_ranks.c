/* The rules on a job with ranks: how its verdict names the slowest, and that it has none if a part
 * of it was out of sight. rank_set.c finds the slowest. */
#include "why/rules.h"

#include "shm/launchers.h"
#include "util/text.h"
#include "util/units.h"

#include <inttypes.h>

/* A sample can catch a launcher before it has been handed over. */
static const char *unfollowed_launcher(const struct record *record)
{
    const struct launcher *launcher = launcher_at(record->work.launcher);
    return launcher && !(launcher->starts && record->ranks.attendance.launches) ? launcher->name
                                                                                : NULL;
}

bool waits_for_unfollowed(const struct record *record)
{
    return unfollowed_launcher(record) &&
           record->work.launcher_wait >= record->elapsed * ELSEWHERE_SHARE;
}

void name_subject(const struct record *record, char text[static REPORT_TEXT])
{
    const struct record_ranks *ranks = &record->ranks;
    if (!ranks->is_of_slowest || !ranks->slowest_count) {
        append(text, "This job");
        return;
    }
    append(text, "Rank %" PRIu64 " on %s", ranks->slowest->rank, show(ranks->slowest->host).text);
    if (ranks->attendance.heard > 1)
        append(text, ", the slowest of %s on %s node%s,",
               format_count(ranks->attendance.heard).text,
               format_count(ranks->attendance.nodes).text, ranks->attendance.nodes == 1 ? "" : "s");
}

static void report_lag(const struct record *record, struct report *report)
{
    const struct record_ranks *ranks = &record->ranks;
    if (!report->finding_count) {
        *report->verdict = '\0';
        name_subject(record, report->verdict);
        append(report->verdict,
               " took %s, where half of the ranks took %s or less. Neither storage nor CPUs held "
               "it up.",
               format_seconds(record->elapsed).text, format_seconds(ranks->median_elapsed).text);
    }
    if (*ranks->difference)
        append(report_note(report), "Against the median rank: %s", show(ranks->difference).text);
}

static void withhold_verdict(const struct record *record, struct report *report)
{
    const struct attendance *attendance = &record->ranks.attendance;
    const char *launcher = unfollowed_launcher(record);
    if (attendance->incomplete) {
        *report->verdict = '\0';
        append(report->verdict, "No verdict: hither heard nothing from %s.",
               show(attendance->missing).text);
        append(report_note(report), "%s", UNHEARD_CAUSES);
    } else if (waits_for_unfollowed(record)) {
        *report->verdict = '\0';
        append(report->verdict,
               "No verdict: this job spent %d%% of %s waiting for %s, which hither did not follow.",
               percent(record->work.launcher_wait, record->elapsed),
               format_seconds(record->elapsed).text, launcher);
    }
    if (launcher)
        append(report_note(report),
               "What %s starts on other nodes is out of sight. Run 'hither why' there.", launcher);
}

/* The verdict's shares are of one rank's time, which need not be the job's. */
static void weigh_against_job(const struct record_ranks *ranks, struct report *report)
{
    if (report->finding_count && ranks->attendance.launches > 1)
        append(report->verdict,
               " In all launches together, the slowest ranks lost %d%% of the job's %s.",
               percent(ranks->delay, ranks->job_elapsed), format_seconds(ranks->job_elapsed).text);
    if (ranks->busy < ranks->job_elapsed / 2 && ranks->job_elapsed - ranks->busy > 1)
        append(report_note(report),
               "Ranks ran for only %s of the job's %s. The rest went to its script, or to waiting "
               "for them to start.",
               format_seconds(ranks->busy).text, format_seconds(ranks->job_elapsed).text);
}

void rules_of_ranks(const struct record *record, struct report *report)
{
    const struct record_ranks *ranks = &record->ranks;
    if (ranks->attendance.launches)
        report->predicted = 0; /* one rank's estimate is not the job's */
    if (ranks->is_of_slowest && ranks->slowest->lags)
        report_lag(record, report);
    if (ranks->is_of_slowest)
        weigh_against_job(ranks, report);
    if (*ranks->first_failure)
        append(report_note(report), "%s", show(ranks->first_failure).text);
    if (ranks->attendance.heard && !ranks->is_of_slowest)
        append(report_note(report),
               "The bar and the findings are of what the job did outside its ranks.");
    withhold_verdict(record, report);
}
