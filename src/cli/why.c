/* hither why: watches a job, or reads records, and reports where the time went. */
#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/page.h"
#include "job/job.h"
#include "node/kernel.h"
#include "settings/settings.h"
#include "util/clock.h"
#include "util/quote.h"
#include "util/units.h"
#include "view/message.h"
#include "view/report.h"
#include "why/crowd.h"
#include "why/record_file.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct flags {
    bool json;
    char *html;
    uint64_t pid, duration;
};

static const double default_duration = 10;

static struct report report; /* too large for a small stack */

static void print_page(const void *subject, FILE *out)
{
    report_print_html(subject, out);
}

static bool present(const struct flags *flags, FILE *out)
{
    if (flags->json)
        report_print_json(&report, out);
    else
        report_print(&report, out);
    return !flags->html || page_save(flags->html, print_page, &report);
}

/* The job keeps stdout to itself. The report comes first, since the record's storage may hang. */
static int watch_command(const struct settings *settings, const struct flags *flags)
{
    struct recording recording;
    if (!recording_begin(MODE_WATCHED, settings->command, settings->record, &recording))
        return EXIT_HITHER_FAILED;
    recording_add_meter(&recording);
    struct ending ending = launch_and_wait(settings->command, &(struct escort){0}, &recording);
    if (!ending.error) {
        report_on_run(recording.record, &report);
        (void)present(flags, stderr);
        (void)recording_save(&recording);
    }
    recording_end(&recording);
    return ending.error ? cannot_start(settings->command[0], ending.error)
                        : job_exit_code(ending.status);
}

static void wait_for(double seconds, const struct recorder *recorder, const sigset_t *signals)
{
    struct timespec slice = clock_timespec(0.02);
    for (double end = clock_now() + seconds; clock_now() < end && recorder_has_job(recorder);)
        if (sigtimedwait(signals, NULL, &slice) > 0)
            return;
}

static bool begin_at_process(pid_t pid, const char *place, struct recording *recording)
{
    char line[RECORD_COMMAND + 1];
    char *words[RECORD_COMMAND + 1] = {line};
    ssize_t length = kernel_read(line, sizeof line, "/proc/%d/cmdline", pid);
    if (length <= 0)
        (void)kernel_read(line, sizeof line, "/proc/%d/comm", pid);
    for (ssize_t at = 0, count = 0; at < length; at += (ssize_t)strlen(line + at) + 1)
        words[count++] = line + at;
    return recording_begin(MODE_ATTACHED, words, place, recording);
}

/* The process that `id`, which may be one of its threads, belongs to; or 0. */
static pid_t find_process(uint64_t id)
{
    char status[512];
    (void)kernel_read(status, sizeof status, "/proc/%" PRIu64 "/status", id);
    const char *state = kernel_value(status, "State");
    char threads[64];
    snprintf(threads, sizeof threads, "/proc/%" PRIu64 "/task", id);
    struct stat st;
    bool has_ended = !state || (*state == 'Z' && stat(threads, &st) == 0 && st.st_nlink <= 3);
    return has_ended ? 0 : (pid_t)kernel_number(status, "Tgid");
}

static int watch_process(const struct settings *settings, const struct flags *flags)
{
    struct recording recording;
    pid_t pid = find_process(flags->pid);
    if (!pid) {
        say("no process %" PRIu64 " is running on this node; log in to the node of the job.",
            flags->pid);
        return EXIT_FAILURE;
    }
    if (!begin_at_process(pid, settings->record, &recording))
        return EXIT_FAILURE;
    double seconds =
        flags->duration == SETTING_UNSET ? default_duration : (double)flags->duration / 1e6;
    if (isatty(STDERR_FILENO) && !settings->quiet)
        say("watching process %d for %s; Ctrl-C reports at once.", pid,
            format_seconds(seconds).text);

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    recorder_start(recording.recorder, pid, NULL);
    wait_for(seconds, recording.recorder, &signals);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    recording.record = recorder_stop(recording.recorder, -1);
    bool saved = recording_save(&recording);
    report_on_run(recording.record, &report);
    bool shown = present(flags, stdout);
    recording_end(&recording);
    return saved && shown ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool cannot_read(const char *path, int error)
{
    struct stat st;
    bool is_file = stat(path, &st) == 0 && S_ISREG(st.st_mode);
    bool may_be_program =
        error == -ENOENT ? !strpbrk(path, "/.") : is_file && access(path, X_OK) == 0;
    say("cannot read %s: %s%s", show(path).text,
        error == RECORD_FOREIGN && !is_file ? "it is not a regular file" : record_error_text(error),
        may_be_program                       ? "; a command to run goes after '--'"
        : error == RECORD_FOREIGN && is_file ? "; --record makes one"
                                             : "");
    return false;
}

static bool load(const char *path, struct record *record)
{
    int error = record_load(path, record);
    return !error || cannot_read(path, error);
}

static bool is_dir(const char *path)
{
    struct stat st;
    return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

static int show_crowd(const struct string_list *paths, const struct flags *flags)
{
    struct crowd *crowd = crowd_create();
    bool fine = crowd || cannot_read(paths->items[0], -ENOMEM);
    for (size_t i = 0; fine && i < paths->count; i++) {
        const char *path = paths->items[i];
        int error = is_dir(path) ? crowd_add_dir(crowd, path) : crowd_add(crowd, path);
        fine = !error || cannot_read(path, error);
    }
    if (fine && !crowd_report(crowd, &report)) {
        say("%s holds no records; make them with 'hither why --record %s -- COMMAND'.",
            show(paths->items[0]).text, show_word(paths->items[0]).text);
        fine = false;
    }
    fine = fine && present(flags, stdout);
    crowd_free(crowd);
    return fine ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int show_records(const struct string_list *paths, const struct flags *flags)
{
    static struct record records[2];
    if (paths->count > 2 || is_dir(paths->items[0]) || is_dir(paths->items[paths->count - 1]))
        return show_crowd(paths, flags);
    for (size_t i = 0; i < paths->count; i++)
        if (!load(paths->items[i], &records[i]))
            return EXIT_FAILURE;
    if (paths->count == 1)
        report_on_run(&records[0], &report);
    else
        report_on_pair(&records[0], &records[1], &report);
    return present(flags, stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* What is wrong with the choice among the three forms, or NULL. */
static const char *misuse(const struct settings *settings)
{
    const struct flags *flags = settings->flags;
    int forms = (settings->command != NULL) + (flags->pid != 0) + (settings->operands.count > 0);
    if (forms == 0)
        return "nothing to explain; give '-- COMMAND', '--pid PID' or a record";
    if (forms > 1)
        return "give only one of '-- COMMAND', '--pid PID' and records";
    if (settings->operands.count && settings->flagged & WITH(RECORD))
        return "--record goes with a command or --pid";
    if (settings->record && flags->html && strcmp(settings->record, flags->html) == 0)
        return "--record and --html need a file each";
    if (flags->duration != SETTING_UNSET && !flags->pid)
        return "--for goes with --pid";
    return flags->duration ? NULL : "--for needs a time above 0";
}

/* With a command, the small exit codes are the job's. */
static int refusal(char *const *argv)
{
    for (; *argv; argv++)
        if (strcmp(*argv, "--") == 0 && argv[1])
            return EXIT_HITHER_FAILED;
    return EXIT_USAGE;
}

static int command_why(struct settings *settings)
{
    const struct flags *flags = settings->flags;
    if (flags->html && !page_check(flags->html))
        return settings->command ? EXIT_HITHER_FAILED : EXIT_FAILURE;
    if (settings->command)
        return watch_command(settings, flags);
    return flags->pid ? watch_process(settings, flags) : show_records(&settings->operands, flags);
}

#define FIELD(name) offsetof(struct flags, name)

const struct usage usage_why = {
    .name = "why",
    .purpose = "say where a job's time goes, and what to do about it",
    .question = "Why is this job slow?",
    .answer = "why -- COMMAND",
    .page = "why.md",
    .main = command_why,
    .misuse = misuse,
    .refusal = refusal,
    .stays_in_outer_run = true,
    DEFAULTS(struct flags, .duration = SETTING_UNSET),
    .words = TAKES_BOTH,
    .shared = WITH(RECORD) | WITH(QUIET),
    .flags =
        (const struct setting[]){
            {"pid", 'p', VALUE_COUNT, "PID", FIELD(pid), "watch a job that is already running"},
            {"for", 0, VALUE_TIME, "TIME", FIELD(duration), "for this long (default: 10s)"},
            JSON_OPTION(FIELD(json)),
            {"html", 0, VALUE_TARGET, "FILE", FIELD(html),
             "also write it as one page, with charts"},
            {0},
        },
    .examples = "hither why -- python train.py\n"
                "hither why --pid \"$(pgrep -n python)\" --for 5s\n"
                "hither why --record today.json -- python train.py\n"
                "hither why last-month.json today.json\n"
                "hither why --html report.html records/",
    .synopsis = "hither why [OPTION...] -- COMMAND [ARGUMENT...]\n"
                "hither why [OPTION...] --pid PID\n"
                "hither why [OPTION...] RECORD | GOOD BAD | FOLDER",
    .description =
        "Says where the time of a job goes, and what to do about it. Given two records,\n"
        "it says what differs; given a folder of them, which runs lag and whether they\n"
        "slow each other down.",
    .notes = "With a COMMAND the report goes to stderr, and otherwise to stdout.",
    .status = "With a COMMAND, the exit status is as for 'hither run'. Otherwise it is 0, 1 for\n"
              "a failure, or 2 for a wrong command line.",
};
