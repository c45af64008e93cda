/* Finds the rank that holds a job up. The ranks of an MPI job end together, and those that wait for
 * others seem to compute. So the slowest is the one that lost the most time, or that ran for that
 * much longer than most ranks of its launch. */
#include "why/rules.h"

#include "sys/numbers.h"
#include "util/array.h"
#include "util/units.h"
#include "why/record_file.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Ranks that delay the job by less than this share of its time do not hold it up. */
static const double least_share = 0.1;

/* A draft of a record may be this many seconds old, and this share of the run. */
static const double draft_age = 2, draft_share = 0.2;

struct kept_rank {
    struct rank_figures figures;
    uint64_t launch; /* a hash of its name */
    int exit_status; /* -1 if its record breaks off */
    char *file;
    const char *median_file; /* that of the median rank of its launch */
    double median_elapsed;
    double delay; /* the seconds by which it may have held the job up */
};

struct rank_set {
    struct kept_rank *ranks;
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
bool rank_set_add(struct rank_set *set, const struct rank_origin *origin, const char *text,
                  size_t size)
{
    const struct record *record = &set->record;
    if (record_parse(text, size, &set->record) < 0 || record->elapsed <= 0 ||
        !ARRAY_RESERVE(set->ranks, set->capacity, set->count + 1) ||
        !(set->ranks[set->count].file = strdup(origin->file)))
        return false;
    struct kept_rank *kept = &set->ranks[set->count++];
    struct rank_figures *figures = &kept->figures;
    report_on_run(record, &set->report);
    kept->launch = hash_text(origin->launch, strlen(origin->launch));
    kept->exit_status = record->finished ? record->exit_status : -1;
    figures->rank = origin->rank;
    figures->elapsed = record->elapsed;
    figures->lost = lost_in(&set->report);
    snprintf(figures->host, sizeof figures->host, "%s", origin->node);
    snprintf(figures->command, sizeof figures->command, "%.*s", RECORD_NAME - 1, record->command);
    snprintf(figures->cause, sizeof figures->cause, "%s",
             set->report.finding_count ? set->report.findings->cause : "");
    memcpy(figures->seconds, record->seconds, sizeof figures->seconds);
    return true;
}

static int descending(double a, double b)
{
    return (a < b) - (a > b);
}

static int by_launch(const void *left, const void *right)
{
    const struct kept_rank *a = left;
    const struct kept_rank *b = right;
    if (a->launch != b->launch)
        return a->launch < b->launch ? -1 : 1;
    return descending(a->figures.elapsed, b->figures.elapsed);
}

static int by_delay(const void *left, const void *right)
{
    const struct kept_rank *a = left;
    const struct kept_rank *b = right;
    int order = descending(a->delay, b->delay);
    if (!order)
        order = descending(a->figures.elapsed, b->figures.elapsed);
    return order ? order : descending((double)b->figures.rank, (double)a->figures.rank);
}

/* A record that breaks off long before the others end is that of a node which was lost. */
static void note_failure(const struct kept_rank *rank, double longest, struct record_ranks *out)
{
    const struct rank_figures *figures = &rank->figures;
    struct attendance *attendance = &out->attendance;
    struct quantity elapsed = format_seconds(figures->elapsed);
    if (rank->exit_status < 0 && longest - figures->elapsed > draft_age + longest * draft_share &&
        !attendance->incomplete++)
        snprintf(attendance->missing, sizeof attendance->missing, "rank %" PRIu64 " on %s after %s",
                 figures->rank, figures->host, elapsed.text);
    if (*out->first_failure)
        return;
    char how[64] = "was last heard from";
    if (rank->exit_status > 0)
        snprintf(how, sizeof how, "ended with status %d", rank->exit_status);
    snprintf(out->first_failure, sizeof out->first_failure, "Rank %" PRIu64 " on %s %s after %s.",
             figures->rank, figures->host, how, elapsed.text);
}

/* Sets the delays of one launch's ranks, which are sorted with the longest first. If some failed,
 * the times say nothing about how long the work takes. */
static void weigh_launch(struct kept_rank *ranks, size_t count, struct record_ranks *out)
{
    const struct kept_rank *median = &ranks[count / 2];
    bool has_failed = false;
    double most = 0;
    for (size_t i = count; !has_failed && i-- > 0;)
        if ((has_failed = ranks[i].exit_status != 0))
            note_failure(&ranks[i], ranks->figures.elapsed, out);
    for (struct kept_rank *at = ranks; at < ranks + count; at++) {
        struct rank_figures *figures = &at->figures;
        at->median_file = median->file;
        at->median_elapsed = median->figures.elapsed;
        figures->lags = !has_failed && run_lags(figures->elapsed, at->median_elapsed);
        at->delay = fmax(figures->lost, figures->lags ? figures->elapsed - at->median_elapsed : 0);
        most = fmax(most, at->delay);
    }
    out->busy += ranks->figures.elapsed;
    out->delay += most;
}

static bool hold_job_up(const struct record_ranks *ranks)
{
    return ranks->delay >= ranks->job_elapsed * least_share;
}

/* Sorts the ranks, with the slowest first. If none holds the job up, that is the longest. */
static void sort_ranks(struct rank_set *set, struct record_ranks *out)
{
    qsort(set->ranks, set->count, sizeof *set->ranks, by_launch);
    for (size_t first = 0, end = 0; first < set->count; first = end) {
        while (end < set->count && set->ranks[end].launch == set->ranks[first].launch)
            end++;
        weigh_launch(set->ranks + first, end - first, out);
    }
    for (size_t i = 0; !hold_job_up(out) && i < set->count; i++)
        set->ranks[i].delay = 0;
    qsort(set->ranks, set->count, sizeof *set->ranks, by_delay);
    const char *cause = set->ranks->figures.cause;
    for (const struct kept_rank *at = set->ranks; at < set->ranks + set->count; at++) {
        out->alike += *cause && strcmp(at->figures.cause, cause) == 0;
        if (out->slowest_count < RECORD_RANKS)
            out->slowest[out->slowest_count++] = at->figures;
    }
    out->median_elapsed = set->ranks->median_elapsed;
}

/* Whether the report is better made on the slowest rank than on the script that started it. */
static bool ranks_matter_most(struct rank_set *set, const struct record *job)
{
    const struct record_ranks *ranks = &job->ranks;
    const struct rank_figures *slowest = ranks->slowest;
    if (waits_for_unfollowed(job))
        return false;
    report_on_run(job, &set->report);
    if (hold_job_up(ranks))
        return ranks->delay >= lost_in(&set->report);
    return !*slowest->cause && !slowest->lags && ranks->busy >= job->elapsed * ELSEWHERE_SHARE &&
           lost_in(&set->report) < ranks->busy * ELSEWHERE_SHARE;
}

/* Says what sets a rank that lags apart from the median one. `set->record` is the first's. */
static void compare_with_median(struct rank_set *set, struct record_ranks *out)
{
    if (record_load(set->ranks->median_file, &set->median) < 0)
        return;
    report_on_pair(&set->median, &set->record, &set->report);
    if (set->report.finding_count)
        snprintf(out->difference, sizeof out->difference, "%.*s", RECORD_PATH - 1,
                 set->report.findings->evidence);
}

void rank_set_conclude(struct rank_set *set, const struct attendance *attendance,
                       struct record *job)
{
    struct record *rank = &set->record;
    job->ranks = (struct record_ranks){*attendance, .job_elapsed = job->elapsed};
    if (set->count)
        sort_ranks(set, &job->ranks);
    if (!set->count || !ranks_matter_most(set, job) || record_load(set->ranks->file, rank) < 0)
        return;
    if (set->ranks->figures.lags)
        compare_with_median(set, &job->ranks);
    memcpy(rank->command, job->command, sizeof rank->command);
    rank->mode = job->mode;
    rank->exit_status = job->exit_status;
    rank->outlook = job->outlook;
    rank->outlook.storage = (struct bandwidth){0};
    rank->ranks = job->ranks;
    rank->ranks.is_of_slowest = true;
    record_copy(job, rank);
}
