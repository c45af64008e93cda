/* hither why: watches a job, or reads records, and reports where the time went. */
#include "why/why.h"
#include "cache/place.h"
#include "cli/commands.h"
#include "cli/following.h"
#include "cli/launch.h"
#include "cli/page.h"
#include "job/job.h"
#include "node/memory.h"
#include "settings/settings.h"
#include "util/cleanup.h"
#include "util/quote.h"
#include "util/units.h"
#include "view/message.h"
#include "view/report.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

struct flags {
    bool json;
    char *html;
    uint64_t pid;
    usec_t duration;
};

static const usec_t default_duration = 10 * SECOND;

DEFINE_CLEANUP(cleanup_run_set, struct run_set *, run_set_free)

static struct report report; /* too large for a small stack */

static void print_page(const void *subject, FILE *out)
{
    report_print_html(subject, out);
}

/* Prints the report, and saves the page if one is wanted. Returns the exit code. */
static int present(const struct flags *flags, FILE *out)
{
    (flags->json ? report_print_json : report_print)(&report, out);
    return flags->html && page_save(flags->html, print_page, &report) < 0 ? EXIT_FAILURE
                                                                          : EXIT_SUCCESS;
}

static void add_outlook(const struct settings *settings, struct recording *recording)
{
    recorder_add_outlook(recording->recorder,
                         place_expected_room(settings->cache, settings->cache_size,
                                             settings->cache_reserve, memory_limit()));
}

/* The job keeps stdout to itself. The report comes first, since the record's storage may hang. */
static int watch_command(const struct settings *settings, const struct flags *flags)
{
    AUTO(recording_end) struct recording recording = {0};
    if (recording_begin(MODE_WATCHED, settings->command, settings->record, &recording) < 0)
        return EXIT_HITHER_FAILED;
    recording_add_meter(&recording);
    recording_add_settings(&recording, settings);
    struct following following = {0};
    following_record(&following, settings, true);
    struct ending ending = launch_and_wait(settings->command, &(struct job_hooks){0}, &recording);
    if (!ending.error) {
        add_outlook(settings, &recording);
        following_read_records(&following, *settings->command, recording.record);
        report_on_run(recording.record, &report);
        (void)present(flags, stderr);
        following_end(&following);
    }
    return launch_finish(&ending, settings->command, &recording);
}

static int watch_process(const struct settings *settings, const struct flags *flags)
{
    AUTO(recording_end) struct recording recording = {0};
    pid_t pid = process_of(flags->pid);
    if (pid < 0) {
        say("no process %" PRIu64 " is running on this node; log in to the node of the job.",
            flags->pid);
        return EXIT_FAILURE;
    }
    struct command_line command;
    process_command_line(pid, &command);
    if (recording_begin(MODE_ATTACHED, command.words, settings->record, &recording) < 0)
        return EXIT_FAILURE;
    usec_t duration = flags->duration == SETTING_UNSET ? default_duration : flags->duration;
    if (isatty(STDERR_FILENO) && !settings->quiet)
        say("watching process %d for %s; Ctrl-C reports at once.", pid,
            format_duration(duration).text);
    recording_add_settings(&recording, settings);
    recording.record = recorder_attach(recording.recorder, pid, duration);
    add_outlook(settings, &recording);
    report_on_run(recording.record, &report);
    int error = recording_save(&recording);
    int code = present(flags, stdout);
    return error ? EXIT_FAILURE : code;
}

/* Says why, and returns the exit code. */
static int cannot_read(const char *path, int error)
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
    return EXIT_FAILURE;
}

static bool is_dir(const char *path)
{
    struct stat st;
    return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

static int show_many(const struct string_list *paths, const struct flags *flags)
{
    AUTO(cleanup_run_set) struct run_set *runs = run_set_create();
    for (size_t i = 0; i < paths->count; i++) {
        int error = runs ? run_set_add(runs, paths->items[i]) : -ENOMEM;
        if (error)
            return cannot_read(paths->items[i], error);
    }
    if (report_on_many(runs, &report) < 0) {
        say("%s holds no records; make them with 'hither why --record %s -- COMMAND'.",
            show(paths->items[0]).text, show_word(paths->items[0]).text);
        return EXIT_FAILURE;
    }
    return present(flags, stdout);
}

static int show_records(const struct string_list *paths, const struct flags *flags)
{
    static struct record records[2];
    if (paths->count > 2 || is_dir(paths->items[0]) || is_dir(paths->items[paths->count - 1]))
        return show_many(paths, flags);
    for (size_t i = 0; i < paths->count; i++) {
        int error = record_load(paths->items[i], &records[i]);
        if (error)
            return cannot_read(paths->items[i], error);
    }
    if (paths->count == 1)
        report_on_run(&records[0], &report);
    else
        report_on_pair(&records[0], &records[1], &report);
    return present(flags, stdout);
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

/* The exit code for a wrong command line. With a command, the small codes are the job's. */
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
    if (flags->html && page_check(flags->html) < 0)
        return settings->command ? EXIT_HITHER_FAILED : EXIT_FAILURE;
    if (settings->command)
        return watch_command(settings, flags);
    return flags->pid ? watch_process(settings, flags) : show_records(&settings->operands, flags);
}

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
    .consulted = WITH(CACHE) | WITH(CACHE_SIZE) | WITH(CACHE_RESERVE) | WITH(RECHECK) |
                 WITH(LOOKAHEAD) | WITH(SKIP) | WITH(WRITE_BACK) | WITH(STATE),
    .flags =
        (const struct setting[]){
            {"pid", 'p', VALUE_COUNT, "PID", FLAG(pid), "watch a job that is already running"},
            {"for", 0, VALUE_TIME, "TIME", FLAG(duration), "for this long (default: 10s)"},
            {JSON_OPTION},
            {"html", 0, VALUE_TARGET, "FILE", FLAG(html), "also write it as one page, with charts"},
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
