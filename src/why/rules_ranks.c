/* The rules on a job with ranks: which of them holds it up, and what can be said if some are out of
 * sight. The ranks of an MPI job end together, and those that wait for others seem to compute. So
 * the slowest is the one that lost the most time, or that ran for that much longer than most. */
#include "why/rules.h"

#include "shm/launchers.h"
#include "util/array.h"
#include "util/text.h"
#include "util/units.h"
#include "why/record_file.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A job that spends this share of its time waiting for a launcher has its work done elsewhere. */
static const double idle_share = 0.2;

struct rank_set {
    struct kept_rank {
        struct rank_figures figures;
        double delay; /* the seconds by which it may have held the job up */
        char *file;
    } * ranks;
    size_t count, capacity;
    struct record record, median;
    struct report report;
};

struct rank_set *rank_set_create(void)
{
    return calloc(1, sizeof(struct rank_set));
}

void rank_set_free(struct rank_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(set->ranks[i].file);
    free(set->ranks);
    free(set);
}

static double lost_in(const struct report *report)
{
    double lost = 0;
    for (size_t i = 0; i < report->finding_count; i++)
        lost += report->findings[i].seconds;
    return lost;
}

/* A rank that is killed early leaves a record of no time, which says nothing. */
bool rank_set_add(struct rank_set *set, uint64_t rank, const char *node, const char *file,
                  const char *text, size_t size)
{
    if (record_parse(text, size, &set->record) < 0 || set->record.elapsed <= 0 ||
        !ARRAY_RESERVE(set->ranks, set->capacity, set->count + 1) ||
        !(set->ranks[set->count].file = strdup(file)))
        return false;
    report_on_run(&set->record, &set->report);
    struct rank_figures *figures = &set->ranks[set->count++].figures;
    figures->rank = rank;
    figures->elapsed = set->record.elapsed;
    figures->lost = lost_in(&set->report);
    snprintf(figures->host, sizeof figures->host, "%s", node);
    snprintf(figures->cause, sizeof figures->cause, "%s",
             set->report.finding_count ? set->report.findings->cause : "");
    memcpy(figures->seconds, set->record.seconds, sizeof figures->seconds);
    return true;
}

static int by_delay(const void *left, const void *right)
{
    const struct kept_rank *a = left;
    const struct kept_rank *b = right;
    const double keys[][2] = {{a->delay, b->delay},
                              {a->figures.elapsed, b->figures.elapsed},
                              {(double)b->figures.rank, (double)a->figures.rank}};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        if (keys[i][0] < keys[i][1] || keys[i][0] > keys[i][1])
            return keys[i][0] < keys[i][1] ? 1 : -1;
    return 0;
}

/* Says what sets a rank that lags apart from the median one. `set->record` is the first's. */
static void compare_with_median(struct rank_set *set, const char *file, struct record_ranks *out)
{
    if (record_load(file, &set->median) < 0)
        return;
    report_on_pair(&set->median, &set->record, &set->report);
    if (set->report.finding_count)
        snprintf(out->difference, sizeof out->difference, "%.*s", RECORD_PATH - 1,
                 set->report.findings->evidence);
}

/* Sorts the ranks, slowest first, and loads that one's record. Ranks of different launches do
 * different work, so their times are not compared. */
static bool find_slowest(struct rank_set *set, struct record_ranks *out)
{
    qsort(set->ranks, set->count, sizeof *set->ranks, by_delay);
    const struct kept_rank median = set->ranks[set->count / 2];
    out->median_elapsed = median.figures.elapsed;
    for (struct kept_rank *at = set->ranks; at < set->ranks + set->count; at++) {
        at->figures.lags =
            out->attendance.launches == 1 && run_lags(at->figures.elapsed, out->median_elapsed);
        at->delay = fmax(at->figures.lost,
                         at->figures.lags ? at->figures.elapsed - out->median_elapsed : 0);
    }
    qsort(set->ranks, set->count, sizeof *set->ranks, by_delay);
    for (const struct kept_rank *at = set->ranks; at < set->ranks + set->count; at++) {
        out->alike +=
            *at->figures.cause && strcmp(at->figures.cause, set->ranks->figures.cause) == 0;
        if (out->slowest_count < RECORD_RANKS)
            out->slowest[out->slowest_count++] = at->figures;
    }
    if (record_load(set->ranks->file, &set->record) < 0)
        return false;
    if (set->ranks->figures.lags)
        compare_with_median(set, median.file, out);
    return true;
}

/* A sample can catch a launcher before it has been handed over. */
static const char *unfollowed_launcher(const struct record *record)
{
    const struct launcher *launcher = launcher_at(record->work.launcher);
    return launcher && !(launcher->starts && record->ranks.attendance.launches) ? launcher->name
                                                                                : NULL;
}

static bool waits_for_unfollowed(const struct record *record)
{
    return unfollowed_launcher(record) &&
           record->work.launcher_wait >= record->elapsed * idle_share;
}

/* Whether the job's time went to its ranks, rather than to the script that started them. */
static bool ranks_matter_most(struct rank_set *set, const struct record *job)
{
    const struct rank_figures *slowest = &set->ranks->figures;
    report_on_run(job, &set->report);
    return !waits_for_unfollowed(job) &&
           lost_in(&set->report) <= set->ranks->delay + slowest->elapsed * idle_share &&
           (job->seconds[ACT_OTHER] >= job->elapsed * idle_share ||
            slowest->elapsed >= job->elapsed / 2);
}

void rank_set_conclude(struct rank_set *set, const struct attendance *attendance,
                       struct record *job)
{
    job->ranks = (struct record_ranks){*attendance, .job_elapsed = job->elapsed};
    if (!set->count || !find_slowest(set, &job->ranks) || !ranks_matter_most(set, job))
        return;
    struct record *rank = &set->record;
    memcpy(rank->command, job->command, sizeof rank->command);
    rank->mode = job->mode;
    rank->exit_status = job->exit_status;
    rank->outlook = job->outlook;
    rank->outlook.storage = (struct bandwidth){0};
    rank->ranks = job->ranks;
    rank->ranks.is_of_slowest = true;
    record_copy(job, rank);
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
        append(report->verdict, " took %s against a median of %s, and lost none of it to waits.",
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

void rules_of_ranks(const struct record *record, struct report *report)
{
    const struct record_ranks *ranks = &record->ranks;
    if (ranks->attendance.launches)
        report->predicted = 0; /* one rank's estimate is not the job's */
    if (ranks->is_of_slowest && ranks->slowest->lags)
        report_lag(record, report);
    if (ranks->attendance.heard && !ranks->is_of_slowest)
        append(report_note(report),
               "The bar and the findings are of what the job did outside its ranks.");
    withhold_verdict(record, report);
}
