#include "why/crowd.h"

#include "util/array.h"
#include "util/text.h"
#include "util/units.h"
#include "why/interference.h"
#include "why/record_file.h"
#include "why/rules.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A straggler takes this many times the median, and at least this many seconds more. */
static const double lagging = 1.5, least_lag = 0.2;

enum { NAMED_FAILURES = 3 };

struct crowd {
    struct digest *runs;
    size_t count, capacity;
    size_t unfinished, passed_over;
    char first_problem[REPORT_TEXT];
    struct record median, slowest, other;
    struct report scratch;
};

struct crowd *crowd_create(void)
{
    return calloc(1, sizeof(struct crowd));
}

void crowd_free(struct crowd *crowd)
{
    for (size_t i = 0; crowd && i < crowd->count; i++)
        free(crowd->runs[i].file);
    if (crowd)
        free(crowd->runs);
    free(crowd);
}

int crowd_add(struct crowd *crowd, const char *file)
{
    int error = record_load(file, &crowd->other);
    if (error)
        return error;
    if (!ARRAY_RESERVE(crowd->runs, crowd->capacity, crowd->count + 1))
        return -ENOMEM;
    digest_record(&crowd->other, &crowd->runs[crowd->count]);
    if (!(crowd->runs[crowd->count].file = strdup(file)))
        return -ENOMEM;
    crowd->count++;
    crowd->unfinished += !crowd->other.finished;
    return 0;
}

int crowd_add_dir(struct crowd *crowd, const char *dir)
{
    DIR *entries = opendir(dir);
    if (!entries)
        return -errno;
    const char *slash = dir[strlen(dir) - 1] == '/' ? "" : "/";
    int error = 0;
    for (const struct dirent *entry; error != -ENOMEM && (entry = readdir(entries));) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s%s", dir, slash, entry->d_name);
        error = *entry->d_name == '.' ? 0 : crowd_add(crowd, path);
        /* Logs and scripts lie beside records, and are no news. */
        if (error && error != RECORD_FOREIGN && (error != RECORD_TOO_LARGE || record_is_at(path)) &&
            !crowd->passed_over++)
            tell(crowd->first_problem, "%s: %s", show(path).text, record_error_text(error));
    }
    closedir(entries);
    return error == -ENOMEM ? error : 0;
}

static int by_elapsed(const void *left, const void *right)
{
    const struct digest *a = left;
    const struct digest *b = right;
    int order = (a->elapsed > b->elapsed) - (a->elapsed < b->elapsed);
    return order ? order : strcmp(a->file, b->file);
}

static bool lags(double elapsed, double median)
{
    return elapsed > median * lagging && elapsed > median + least_lag;
}

/* Returns how many there are, of which the slowest are listed. */
static size_t find_stragglers(struct crowd *crowd, struct report *report)
{
    size_t count = 0;
    for (const struct digest *run = crowd->runs + crowd->count - 1;
         lags(run->elapsed, report->median); run--) {
        count++;
        if (report->straggler_count == REPORT_STRAGGLERS || record_load(run->file, &crowd->other))
            continue;
        struct run_name *name = &report->stragglers[report->straggler_count++];
        report_on_pair(&crowd->median, &crowd->other, &crowd->scratch);
        snprintf(name->file, sizeof name->file, "%s", run->file);
        memcpy(name->host, crowd->other.host, sizeof name->host);
        name->elapsed = run->elapsed;
        name->cause = crowd->scratch.finding_count ? crowd->scratch.findings[0].cause : NULL;
    }
    return count;
}

static void tell_verdict(size_t stragglers, bool interfering, struct report *report)
{
    const struct finding *first = report->finding_count ? report->findings : NULL;
    char *verdict = report->verdict;
    *verdict = '\0';
    tell(verdict, "Of %s runs, ", format_count(report->run_count).text);
    if (stragglers)
        tell(verdict, "%s took far longer than the median of %s", format_count(stragglers).text,
             format_seconds(report->median).text);
    else
        tell(verdict, "none lags behind the median of %s", format_seconds(report->median).text);
    if (interfering)
        tell(verdict, ", %s they slow each other down.", stragglers ? "and" : "but");
    else if (first && stragglers)
        tell(verdict, "; the slowest because %s.", first->summary);
    else if (first)
        tell(verdict, "; the slowest lost %d%% to %s.", percent(first->seconds, report->slowest),
             first->summary);
    else
        tell(verdict, stragglers ? "." : ", and the slowest is healthy.");
}

/* A run that failed says nothing about how long the work takes. */
static void drop_failed(struct crowd *crowd, char note[static REPORT_TEXT])
{
    size_t failed = 0;
    size_t kept = 0;
    for (size_t i = 0; i < crowd->count; i++)
        failed += crowd->runs[i].failed;
    if (failed == crowd->count && failed > 1)
        tell(note, "All the jobs failed.");
    if (failed == crowd->count || !failed)
        return;
    tell(note, "%s of the jobs failed, and %s left out:", format_count(failed).text,
         failed == 1 ? "is" : "are");
    for (size_t i = 0; i < crowd->count; i++) {
        struct digest run = crowd->runs[i];
        if (run.failed && i - kept < NAMED_FAILURES)
            tell(note, " %s", show(run.file).text);
        if (run.failed)
            free(run.file);
        else
            crowd->runs[kept++] = run;
    }
    tell(note, failed > NAMED_FAILURES ? " and others." : ".");
    crowd->count = kept;
}

bool crowd_report(struct crowd *crowd, struct report *out)
{
    if (!crowd->count)
        return false;
    qsort(crowd->runs, crowd->count, sizeof *crowd->runs, by_elapsed);
    char failures[REPORT_TEXT] = "";
    drop_failed(crowd, failures);
    const struct digest *median = &crowd->runs[(crowd->count - 1) / 2];
    const struct digest *slowest = &crowd->runs[crowd->count - 1];
    if (record_load(median->file, &crowd->median) || record_load(slowest->file, &crowd->slowest))
        return false;
    if (lags(slowest->elapsed, median->elapsed))
        report_on_pair(&crowd->median, &crowd->slowest, out);
    else
        report_on_run(&crowd->slowest, out);
    if (crowd->count > 1) {
        out->baseline = &crowd->median;
        out->run_count = crowd->count;
        out->fastest = crowd->runs[0].elapsed;
        out->median = median->elapsed;
        out->slowest = slowest->elapsed;
        size_t stragglers = find_stragglers(crowd, out);
        bool interfering = interference_report(crowd->runs, crowd->count, out);
        findings_rank(out, least_lag / 4);
        tell_verdict(stragglers, interfering, out);
    }
    if (*failures)
        tell(report_note(out), "%s", failures);
    if (crowd->unfinished && crowd->count > 1)
        tell(report_note(out), "%s of the records are of jobs that had not ended.",
             format_count(crowd->unfinished).text);
    if (crowd->passed_over)
        tell(report_note(out), "%s of the files could not be used, such as %s.",
             format_count(crowd->passed_over).text, crowd->first_problem);
    return true;
}
