#include "why/findings.h"

#include "util/quote.h"
#include "why/dirs.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void tell(char text[static REPORT_TEXT], const char *format, ...)
{
    size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    int more = vsnprintf(text + length, REPORT_TEXT - length, format, arguments);
    va_end(arguments);
    if (length + (size_t)more >= REPORT_TEXT) { /* no half of a character may stay */
        for (length = REPORT_TEXT - sizeof "..."; (text[length] & 0xc0) == 0x80;)
            length--;
        memcpy(text + length, "...", sizeof "...");
    }
}

const struct finding *finding_named(const struct report *report, const char *cause)
{
    for (size_t i = 0; i < report->finding_count; i++)
        if (strcmp(report->findings[i].cause, cause) == 0)
            return &report->findings[i];
    return NULL;
}

struct finding *finding_add(struct report *report, const char *cause, double seconds,
                            const char *summary)
{
    const struct finding *known = finding_named(report, cause);
    /* There are fewer causes than places. */
    size_t at = known ? (size_t)(known - report->findings) : report->finding_count++;
    struct finding *finding = &report->findings[at];
    if (!known)
        *finding = (struct finding){.cause = cause};
    else if (*finding->evidence)
        tell(finding->evidence, " ");
    if (seconds >= finding->seconds)
        finding->summary = summary;
    finding->seconds += seconds;
    return finding;
}

bool finding_place(struct finding *finding, const struct record *record,
                   const double weights[static ACT_COUNT])
{
    struct place place;
    if (!dirs_blame(record, weights, &place))
        return false;
    memcpy(finding->dir, place.path, sizeof finding->dir);
    memcpy(finding->mount, place.mount, sizeof finding->mount);
    memcpy(finding->type, place.type, sizeof finding->type);
    return place.remote;
}

void finding_place_storage(struct finding *finding, const struct record *record)
{
    double weights[ACT_COUNT] = {0};
    for (enum activity kind = 0; kind <= ACT_FAULT; kind++)
        weights[kind] = 1;
    (void)finding_place(finding, record, weights);
}

/* Each NAME=VALUE is in quotes, as quote_word leaves it. */
const char *command_proper(const struct record *record)
{
    const char *rest = record->command;
    if (!starts_with(rest, "env "))
        return rest;
    for (const char *end;; rest = end + 1) {
        rest += rest == record->command ? 4 : 0;
        end = *rest == '\'' ? strstr(rest, "' ") : NULL;
        if (!end++ || !memchr(rest, '=', (size_t)(end - rest)))
            return *rest == '-' ? record->command : rest;
    }
}

static void rerun(struct finding *finding, const char *command, const char *prefix)
{
    enum { LONGEST = 300 };
    /* What has been cut, or escaped to be shown, would not run as it did. */
    struct shown shown = show(command);
    bool is_whole = strlen(command) <= LONGEST && strcmp(shown.text, command) == 0;
    *finding->command = '\0';
    tell(finding->command, "%s %s", prefix, is_whole && *shown.text ? shown.text : "COMMAND");
}

void finding_rerun(struct finding *finding, const struct record *record, const char *prefix)
{
    rerun(finding, record->command, prefix);
}

void finding_rerun_proper(struct finding *finding, const struct record *record, const char *prefix)
{
    rerun(finding, command_proper(record), prefix);
}

void finding_show_mount(struct finding *finding)
{
    if (*finding->dir && !*finding->command)
        tell(finding->command, "hither probe %s", show_word(finding->dir).text);
}

static int by_seconds(const void *left, const void *right)
{
    const struct finding *a = left;
    const struct finding *b = right;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

void findings_rank(struct report *report, double least)
{
    qsort(report->findings, report->finding_count, sizeof *report->findings, by_seconds);
    while (report->finding_count && report->findings[report->finding_count - 1].seconds < least)
        report->finding_count--;
}

char *report_note(struct report *report)
{
    report->note_count += report->note_count < REPORT_NOTES;
    *report->notes[report->note_count - 1] = '\0';
    return report->notes[report->note_count - 1];
}

double ratio(double part, double all)
{
    return all > 1e-12 ? part / all : 0;
}

int percent(double part, double all)
{
    return (int)lround(100 * fmax(0, fmin(1, ratio(part, all))));
}

uint64_t whole(double number)
{
    return (uint64_t)(fmax(0, fmin(1e18, number)) + 0.5);
}
