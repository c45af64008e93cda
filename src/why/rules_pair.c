/* The rules on two runs: each part of the time that grew is put down to something that differs. */
#include "why/rules.h"

#include "util/quote.h"
#include "util/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_NAMED = 3 };

struct pair {
    const struct record *good, *bad;
};

/* A job that ends in fewer seconds than this may have had libraries that no sample found. */
static const double long_enough = 1;

static const char *name_of(const struct library *library)
{
    return library_name(library->path);
}

/* Whether two libraries have the same family, or else the same name up to the version. */
static bool are_alike(const struct library *a, const struct library *b)
{
    const char *family = library_family(a->path);
    size_t length = strcspn(name_of(a), ".-");
    if (family)
        return family == library_family(b->path);
    return length == strcspn(name_of(b), ".-") && strncmp(name_of(a), name_of(b), length) == 0;
}

/* A copy in another directory is the same library. */
static bool has_library(const struct record *record, const struct library *library)
{
    for (size_t i = 0; i < record->library_count; i++)
        if (record->libraries[i].size == library->size &&
            strcmp(name_of(&record->libraries[i]), name_of(library)) == 0)
            return true;
    return false;
}

/* The largest library like `like` that `record` has, and that `other` lacks unless that is NULL. */
static const struct library *largest(const struct record *record, const struct library *like,
                                     const struct record *other)
{
    const struct library *found = NULL;
    for (const struct library *at = record->libraries;
         at < record->libraries + record->library_count; at++)
        if (are_alike(at, like) && !(other && has_library(other, at)) &&
            (!found || at->size > found->size))
            found = at;
    return found;
}

/* Returns `text`, ready for another sentence to be appended. */
static char *next_sentence(char text[static REPORT_TEXT])
{
    if (*text && text[strlen(text) - 1] != ' ')
        append(text, " ");
    return text;
}

/* Describes the change among the libraries like `library`, if there is one and `library` is the one
 * that stands for them all. Says whether it did. */
static bool describe_change(struct pair pair, const struct library *library,
                            char text[static REPORT_TEXT], const struct library **was)
{
    const char *family = library_family(library->path);
    const struct library *removed = largest(pair.good, library, pair.bad);
    const struct library *added = largest(pair.bad, library, pair.good);
    const struct library *before = removed ? removed : largest(pair.good, library, NULL);
    const struct library *after = added ? added : largest(pair.bad, library, NULL);
    bool is_certain =
        (before && after) || (family && fmin(pair.good->elapsed, pair.bad->elapsed) >= long_enough);
    if (library != (added ? added : removed) || !is_certain)
        return false;
    append(next_sentence(text), "%s was %s, and is now %s.", family ? family : "A library",
           before ? show(before->path).text : "not loaded",
           !after                                             ? "not loaded"
           : before && strcmp(before->path, after->path) == 0 ? "another build there"
                                                              : show(after->path).text);
    *was = *was ? *was : removed;
    return true;
}

/* This and the next three functions append sentences to `text`, and say whether they found a
 * difference.
 *
 * It compares the libraries of known families, or else the others that both runs have by name.
 * `*was` becomes one that only the good run had, or NULL. */
static bool libraries_differ(struct pair pair, bool known_families, char text[static REPORT_TEXT],
                             const struct library **was)
{
    const struct record *records[] = {pair.bad, pair.good};
    unsigned named = 0;
    *was = NULL;
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < records[side]->library_count && named < MOST_NAMED; i++) {
            const struct library *library = &records[side]->libraries[i];
            if ((library_family(library->path) != NULL) == known_families)
                named += describe_change(pair, library, text, was);
        }
    }
    return named;
}

/* `undo` gets the arguments with which `env` brings the good values back. It wants the variables to
 * remove before those to set. */
static bool settings_differ(struct pair pair, char text[static REPORT_TEXT],
                            char undo[static REPORT_TEXT])
{
    bool found = false;
    for (size_t i = 0; i < pair.bad->setting_count; i++) {
        const struct named_value *now = &pair.bad->settings[i];
        if (!setting_tunes(now->name) || setting_value(pair.good, now->name))
            continue;
        append(next_sentence(text), "%s was not set, and is now %s.", now->name,
               show_word(now->value).text);
        append(undo, " -u %s", now->name);
        found = true;
    }
    for (size_t i = 0; i < pair.good->setting_count; i++) {
        const struct named_value *was = &pair.good->settings[i];
        const char *now = setting_value(pair.bad, was->name);
        if (!setting_tunes(was->name) || (now && strcmp(now, was->value) == 0))
            continue;
        append(next_sentence(text), "%s was %s, and is now %s.", was->name,
               show_word(was->value).text, now ? show_word(now).text : "not set");
        append(undo, " %s=%s", was->name, show_word(was->value).text);
        found = true;
    }
    return found;
}

/* Compares the CPUs, the quota and the memory. */
static bool limits_differ(struct pair pair, char text[static REPORT_TEXT])
{
    const struct record_cpu *was = &pair.good->cpu;
    const struct record_cpu *now = &pair.bad->cpu;
    size_t length = strlen(text);
    if (now->allowed < was->allowed)
        append(next_sentence(text), "It could use %" PRIu64 " CPUs, and now %" PRIu64 ".",
               was->allowed, now->allowed);
    if (now->quota > 0 && (was->quota <= 0 || now->quota < was->quota)) {
        append(next_sentence(text), "Its quota is now %.3g CPUs, and was ", now->quota);
        append(text, was->quota > 0 ? "%.3g." : "not set.", was->quota);
    }
    if ((double)pair.bad->memory.limit < (double)pair.good->memory.limit * 0.9)
        append(next_sentence(text), "It had %s of memory, and now %s.",
               format_size(pair.good->memory.limit).text, format_size(pair.bad->memory.limit).text);
    return strlen(text) > length;
}

static bool nodes_differ(struct pair pair, char text[static REPORT_TEXT])
{
    const struct {
        const char *what, *was, *now;
    } facts[] = {
        {"The node", pair.good->host, pair.bad->host},
        {"The CPU", pair.good->cpu.model, pair.bad->cpu.model},
        {"The kernel", pair.good->kernel, pair.bad->kernel},
    };
    size_t length = strlen(text);
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++)
        if (strcmp(facts[i].was, facts[i].now) != 0)
            append(next_sentence(text), "%s was %s, and is now %s.", facts[i].what,
                   show(facts[i].was).text, show(facts[i].now).text);
    return strlen(text) > length;
}

/* Runs differ by the factor `noise` for no reason, in time, in work and in the speed of a CPU. */
static const double noise = 1.15, least_seconds = 0.1, listed_share = 0.1;

enum cause { LIBRARY, SETTING, NODE, STORAGE, WORK, CAUSES };

struct comparison {
    struct pair pair;
    double seconds[CAUSES];
    double slower_cpu, contention; /* of seconds[NODE] */

    bool known_libraries, other_libraries, settings, limits, nodes, commands;
    char evidence[CAUSES][REPORT_TEXT], undo[REPORT_TEXT];
    const struct library *old_library;
};

static double cpu_seconds(const struct record *record)
{
    return record->cpu.user + record->cpu.system;
}

/* How many times as much the bad run did, or 1 if that is about the same or too little to tell. */
static double growth(double good, double bad, double least)
{
    return bad > least && bad > good * noise ? bad / fmax(good, least / 2) : 1;
}

static double bytes_growth(struct pair pair)
{
    const struct record_work *good = &pair.good->work;
    const struct record_work *bad = &pair.bad->work;
    return growth((double)good->read_bytes + (double)good->written_bytes,
                  (double)bad->read_bytes + (double)bad->written_bytes, 20e6);
}

/* The likeliest reason for more CPU time on the same data. */
static enum cause cause_of_effort(const struct comparison *found)
{
    if (found->known_libraries)
        return LIBRARY;
    if (found->commands)
        return WORK;
    if (found->settings)
        return SETTING;
    /* The tasks of a job array have one command, on inputs that differ. */
    double was = (double)found->pair.good->work.read_bytes;
    bool same_input = fabs((double)found->pair.bad->work.read_bytes - was) <= was / 1000;
    return found->other_libraries ? LIBRARY : found->nodes && same_input ? NODE : WORK;
}

/* The likeliest reason for the same CPU time being spread over fewer threads. */
static enum cause cause_of_narrowing(const struct comparison *found)
{
    return found->settings || found->limits ? SETTING : cause_of_effort(found);
}

/* A job that waits for a CPU waits longer when it computes longer. Only the excess over that is put
 * down to the wait's own cause. Returns their sum. */
static double blame_cpu_waits(struct comparison *found)
{
    const struct record *good = found->pair.good;
    const struct record *bad = found->pair.bad;
    double scale = fmax(1, ratio(cpu_seconds(bad), cpu_seconds(good)));
    double own =
        bad->cpu.throttled + bad->cpu.crowded - (good->cpu.throttled + good->cpu.crowded) * scale;
    found->contention = fmax(0, contention_seconds(bad) - contention_seconds(good) * scale);
    found->seconds[cause_of_narrowing(found)] += fmax(0, own);
    found->seconds[NODE] += found->contention;
    return fmax(0, own) + found->contention;
}

static void blame_cpu(struct comparison *found)
{
    const struct record *good = found->pair.good;
    const struct record *bad = found->pair.bad;
    double was = good->seconds[ACT_COMPUTE] + good->seconds[ACT_CPU_WAIT];
    double now = bad->seconds[ACT_COMPUTE] + bad->seconds[ACT_CPU_WAIT] - blame_cpu_waits(found);
    double slowdown = bad->cpu.speed > 0 ? growth(bad->cpu.speed, good->cpu.speed, 0) : 1;
    if (now <= was)
        return;
    found->slower_cpu = fmin(now - was, now * (1 - 1 / slowdown));
    found->seconds[NODE] += found->slower_cpu;
    now -= found->slower_cpu;

    double effort = fmax(1, ratio(cpu_seconds(bad) / slowdown, cpu_seconds(good)));
    double at_same_width = cpu_seconds(good) > 0 ? fmin(now, was * effort) : now;
    double for_more_data = fmin(at_same_width, was * bytes_growth(found->pair));
    found->seconds[WORK] += for_more_data - was;
    found->seconds[cause_of_effort(found)] += at_same_width - for_more_data;
    found->seconds[cause_of_narrowing(found)] += now - at_same_width;
}

struct part_totals {
    double calls, slow_calls, seconds;
};

static struct part_totals totals_of(const struct record *record, enum part part)
{
    struct part_totals sum = {.seconds = part_seconds(record->seconds, part)};
    for (enum activity kind = 0; kind < ACT_CALLS; kind++) {
        if (record->metered && part_of(kind) == part) {
            sum.calls += (double)record->calls[kind].count;
            sum.slow_calls += (double)record->calls[kind].slow_count;
        }
    }
    return sum;
}

/* What the bad run's extra calls would have cost the good one. Most calls of both are fast ones,
 * so only as many count as there were more slow ones too. */
static double cost_of_more_calls(struct part_totals was, struct part_totals now)
{
    double extra = fmin(now.calls - was.calls, now.slow_calls - was.slow_calls);
    double each =
        was.slow_calls >= 10 ? was.seconds / was.slow_calls : ratio(now.seconds, now.slow_calls);
    return was.calls > 0 ? fmax(0, extra) * each : 0;
}

static void blame_storage(struct comparison *found)
{
    const struct record *good = found->pair.good;
    const struct record *bad = found->pair.bad;
    bool thrashes = found->limits && thrashing_share(bad) > thrashing_share(good);
    for (enum part part = PART_OPENS; part <= PART_FAULTS; part++) {
        struct part_totals was = totals_of(good, part);
        struct part_totals now = totals_of(bad, part);
        double lost = fmax(0, now.seconds - was.seconds);
        double for_more = fmin(lost, fmax(was.seconds * (bytes_growth(found->pair) - 1),
                                          cost_of_more_calls(was, now)));
        bool for_memory = thrashes && (part == PART_READS || part == PART_FAULTS);
        found->seconds[WORK] += for_more;
        found->seconds[for_memory ? SETTING : STORAGE] += lost - for_more;
    }
}

static void library_changed(const struct comparison *found, struct finding *finding)
{
    append(finding->advice, "Bring the old library back, through its module or environment.");
    if (!found->old_library)
        return;
    char dir[RECORD_PATH];
    char prefix[REPORT_TEXT] = "";
    const char *path = found->old_library->path;
    const char *slash = strrchr(path, '/');
    snprintf(dir, sizeof dir, "%.*s", slash ? (int)(slash - path) : 0, path);
    append(prefix, "LD_LIBRARY_PATH=%s", show_word(dir).text);
    finding_rerun(finding, prefix, command_without_env(found->pair.bad));
}

static void setting_changed(const struct comparison *found, struct finding *finding)
{
    char prefix[REPORT_TEXT] = "env";
    append(finding->advice, "Give it the good run's %s.", found->settings ? "settings" : "limits");
    append(prefix, "%s", found->undo);
    if (found->settings)
        finding_rerun(finding, prefix, command_without_env(found->pair.bad));
}

static void slow_node(const struct comparison *found, struct finding *finding)
{
    const struct record *good = found->pair.good;
    const struct record *bad = found->pair.bad;
    char *evidence = next_sentence(finding->evidence);
    if (found->contention > finding->seconds / 2)
        append(evidence, "It waited %s for CPUs that others were using, against %s.",
               format_seconds(contention_seconds(bad)).text,
               format_seconds(contention_seconds(good)).text);
    else if (found->slower_cpu > finding->seconds / 2)
        append(evidence, "A fixed loop ran at %d%% of its speed in the good run.",
               percent(bad->cpu.speed, good->cpu.speed));
    else
        append(evidence,
               "The same command read as much, but took %s of CPU time, not %s. Unless its input "
               "was harder, the node is at fault.",
               format_seconds(cpu_seconds(bad)).text, format_seconds(cpu_seconds(good)).text);
    append(finding->advice,
           "Run it on another node, as with Slurm's --exclude=%s, and tell the administrator of "
           "this one.",
           show_word(bad->host).text);
}

static void slow_storage(const struct comparison *found, struct finding *finding)
{
    const struct record *good = found->pair.good;
    const struct record *bad = found->pair.bad;
    enum activity worst = 0;
    for (enum activity kind = 0; kind <= ACT_FAULT; kind++)
        if (bad->seconds[kind] - good->seconds[kind] > bad->seconds[worst] - good->seconds[worst])
            worst = kind;
    const struct calls *was = &good->calls[worst % ACT_CALLS];
    const struct calls *now = &bad->calls[worst % ACT_CALLS];
    append(finding->evidence, "Its %s took %s, not %s", activity_label(worst),
           format_seconds(bad->seconds[worst]).text, format_seconds(good->seconds[worst]).text);
    if (worst < ACT_CALLS && now->slow_count && was->slow_count > now->slow_count / 2)
        append(finding->evidence, ": %s each, against %s",
               format_latency(now->slow_seconds / (double)now->slow_count).text,
               format_latency(was->slow_seconds / (double)was->slow_count).text);
    else if (worst < ACT_CALLS && now->slow_count && good->metered)
        append(finding->evidence,
               ": %s had to wait, against %s, as when data is not cached or local",
               format_count(now->slow_count).text, format_count(was->slow_count).text);
    append(finding->evidence, ".");
    finding_locate_storage(finding, bad);
    if (good->sped_up && !bad->sped_up) {
        finding->summary = "it ran without hither run";
        append(finding->advice, "Keep running it under hither.");
        finding_rerun(finding, "hither run --", bad->command);
        return;
    }
    append(finding->advice, "Send both records to the storage's administrator.");
    if (estimate_run(bad).gains) {
        append(finding->advice, " Meanwhile, let hither keep the data on the node.");
        finding_rerun(finding, "hither run --", bad->command);
    }
    finding_suggest_probe(finding);
}

static void more_work(const struct comparison *found, struct finding *finding)
{
    const struct record *good = found->pair.good;
    const struct record *bad = found->pair.bad;
    append(finding->evidence, "It used %s of CPU time, not %s",
           format_seconds(cpu_seconds(bad)).text, format_seconds(cpu_seconds(good)).text);
    if (bytes_growth(found->pair) > 1)
        append(finding->evidence, ", and moved %.1f times the bytes", bytes_growth(found->pair));
    for (enum part part = PART_OPENS; part <= PART_LOCKS && good->metered; part++) {
        struct part_totals was = totals_of(good, part);
        struct part_totals now = totals_of(bad, part);
        if (cost_of_more_calls(was, now) > finding->seconds / 4)
            append(finding->evidence, ", with %s more %s",
                   format_count(as_count(now.calls - was.calls)).text, part_label(part));
    }
    append(finding->evidence, ".%s", found->commands ? " The commands differ." : "");
    append(finding->advice, "Compare the inputs, the arguments and the program's own version.");
}

static const struct {
    const char *name, *summary;
    void (*explain)(const struct comparison *, struct finding *);
} causes[CAUSES] = {
    [LIBRARY] = {"library-changed", "a library changed", library_changed},
    [SETTING] = {"setting-changed", "a setting or a limit changed", setting_changed},
    [NODE] = {"slow-node", "the node was slower", slow_node},
    [STORAGE] = {"slow-storage", "the storage was slower", slow_storage},
    [WORK] = {"more-work", "it did more work", more_work},
};

static void add_findings(const struct comparison *found, struct report *report)
{
    for (enum cause cause = 0; cause < CAUSES; cause++) {
        struct finding *finding =
            finding_add(report, causes[cause].name, found->seconds[cause], causes[cause].summary);
        append(finding->evidence, "%s", found->evidence[cause]);
        causes[cause].explain(found, finding);
    }
}

static void find_differences(struct comparison *found)
{
    struct pair pair = found->pair;
    char *libraries = found->evidence[LIBRARY];
    found->known_libraries = libraries_differ(pair, true, libraries, &found->old_library);
    found->other_libraries =
        !found->known_libraries && libraries_differ(pair, false, libraries, &found->old_library);
    found->settings = settings_differ(pair, found->evidence[SETTING], found->undo);
    found->limits = limits_differ(pair, found->evidence[SETTING]);
    found->nodes = nodes_differ(pair, found->evidence[NODE]);
    found->commands = strcmp(command_without_env(pair.good), command_without_env(pair.bad)) != 0;
}

/* Notes the differences that cost nothing, which are still worth knowing. */
static void note_the_rest(const struct comparison *found, struct report *report)
{
    char text[REPORT_TEXT] = "";
    for (enum cause cause = LIBRARY; cause <= NODE; cause++)
        if (*found->evidence[cause] && !finding_named(report, causes[cause].name))
            append(text, " %s", found->evidence[cause]);
    if (found->commands && !finding_named(report, causes[WORK].name))
        append(report_note(report), "The commands differ too, so they may not be the same work.");
    if (*text)
        append(report_note(report), "Also different, at no cost that was seen:%s", text);
}

static void write_verdict(struct pair pair, bool swapped, struct report *report)
{
    struct quantity was = format_seconds(pair.good->elapsed);
    struct quantity now = format_seconds(pair.bad->elapsed);
    double lost = pair.bad->elapsed - pair.good->elapsed;
    double idle =
        part_seconds(pair.bad->seconds, PART_OTHER) - part_seconds(pair.good->seconds, PART_OTHER);
    if (lost < least_seconds || pair.bad->elapsed < pair.good->elapsed * noise) {
        report->finding_count = 0;
        append(report->verdict, "The runs took about as long: %s and %s.",
               (swapped ? now : was).text, (swapped ? was : now).text);
        return;
    }
    append(report->verdict, "The %s run took %s, against %s", swapped ? "first" : "second",
           now.text, was.text);
    if (report->finding_count && report->findings[0].seconds >= idle)
        append(report->verdict, ", mostly because %s.", report->findings[0].summary);
    else if (idle > lost / 2)
        append(report->verdict, ", mostly in waits of its own (sleep, pipes, the network, a GPU).");
    else
        append(report->verdict, ", for no one reason.");
}

/* The record of a running job is as long as it was asked to be, which says nothing about it. */
static bool are_whole_runs(struct pair pair)
{
    return pair.good->mode != MODE_ATTACHED && pair.bad->mode != MODE_ATTACHED &&
           pair.good->finished && pair.bad->finished;
}

void report_on_pair(const struct record *good, const struct record *bad, struct report *out)
{
    bool swapped = bad->elapsed < good->elapsed;
    struct comparison found = {.pair = {swapped ? bad : good, swapped ? good : bad}};
    memset(out, 0, sizeof *out);
    out->baseline = good;
    out->record = bad;
    find_differences(&found);
    blame_cpu(&found);
    blame_storage(&found);
    add_findings(&found, out);
    double lost = found.pair.bad->elapsed - found.pair.good->elapsed;
    findings_rank(out, fmax(least_seconds / 2, lost * listed_share));
    write_verdict(found.pair, swapped, out);
    if (finding_named(out, causes[STORAGE].name) && !found.pair.good->sped_up)
        out->predicted = estimate_run(found.pair.bad).seconds;
    if (swapped && out->finding_count)
        append(report_note(out), "The first run is the slower, so \"now\" means the first.");
    if (!are_whole_runs(found.pair))
        append(report_note(out), "A record covers only a part of its job, so their lengths may say "
                                 "nothing. Compare the bars.");
    note_the_rest(&found, out);
    if (good->exit_status != bad->exit_status && good->exit_status >= 0 && bad->exit_status >= 0)
        append(report_note(out), "The jobs ended differently, with status %d and %d.",
               good->exit_status, bad->exit_status);
}
