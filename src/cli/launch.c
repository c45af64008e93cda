#include "cli/launch.h"

#include "job/job.h"
#include "job/library.h"
#include "util/cleanup.h"
#include "util/quote.h"
#include "view/message.h"
#include "why/record_file.h"

#include <unistd.h>

static int cannot_save(const char *target, int error)
{
    if (error == RECORD_FOREIGN)
        say("%s is not a record, so --record will not replace it; choose another name.",
            show(target).text);
    else
        say("cannot save the record in %s: %s", show(target).text, strerror(-error));
    return error;
}

int recording_begin(enum record_mode mode, char *const *command, const char *target,
                    struct recording *out)
{
    *out = (struct recording){0};
    AUTO_FREE char *text = quote_words(command);
    int error = !text    ? -ENOMEM
                : target ? record_choose_file(target, out->file, &out->made_file)
                         : 0;
    if (!error)
        error = recorder_create(mode, text, target ? out->file : NULL, &out->recorder);
    return error ? cannot_save(target ? target : "memory", error) : 0;
}

void recording_add_settings(struct recording *recording, const struct settings *settings)
{
    if (!recording->recorder)
        return;
    recorder_set_run(
        recording->recorder,
        (struct scope_rules){.skips = settings->skips.items, .skip_count = settings->skips.count},
        (struct record_outlook){
            .looks_ahead = settings->lookahead != LOOKAHEAD_OFF,
            .writes_back = settings->write_back.count,
            .has_frozen = settings->frozen.count || settings->recheck != SETTING_UNSET,
        });
}

/* A failure is not fatal: the samples alone still give a verdict, and the report says what it
 * lacks. */
void recording_add_meter(struct recording *recording)
{
    char library[PATH_MAX];
    int error = library_find(METER_LIBRARY, library);
    if (error)
        say("calls will not be timed, as %s cannot be used: %s; keep bin/ and lib/ side by side.",
            show(library).text, strerror(-error));
    else if (recorder_add_meter(recording->recorder) == 0)
        (void)library_preload(library);
}

int recording_save(struct recording *recording)
{
    int error = recording->recorder ? recorder_save(recording->recorder) : 0;
    return error ? cannot_save(recording->file, error) : 0;
}

void recording_end(struct recording *recording)
{
    if (recording->recorder && recording->made_file && !recording->record)
        (void)unlink(recording->file); /* there was no job to record */
    recorder_free(recording->recorder);
    recording->recorder = NULL;
}

struct ending launch_and_wait(char *const *command, const struct job_hooks *hooks,
                              struct recording *recording)
{
    struct job *job;
    const struct job_command start = {command, hooks->before_exec, hooks->context, hooks->program};
    struct ending ending = {.error = job_start(&start, &job)};
    if (ending.error)
        return ending;
    pid_t pid = job_pid(job);
    if (recording->recorder)
        recorder_start(recording->recorder, pid,
                       (pid_t[]){job_monitor_pid(job), hooks->workers[0], hooks->workers[1],
                                 hooks->workers[2], hooks->workers[3]});
    if (hooks->after_start)
        hooks->after_start(hooks->context);
    ending.status = job_finish(job, &ending.term_at);
    if (hooks->after_end)
        hooks->after_end(hooks->context, pid, ending.status);
    if (recording->recorder)
        recording->record = recorder_stop(recording->recorder, job_shell_status(ending.status));
    return ending;
}

/* A record that cannot be saved does not change the exit code, which is the job's. */
int launch_finish(const struct ending *ending, char *const *command, struct recording *recording)
{
    if (ending->error)
        return cannot_start(command[0], ending->error);
    (void)recording_save(recording);
    return job_exit_code(ending->status);
}

int cannot_start(const char *program, int error)
{
    say("cannot run %s: %s", show(program).text,
        error == -ENOENT && !strchr(program, '/') ? "command not found" : strerror(-error));
    if (error == -EAGAIN || error == -ENOMEM)
        return EXIT_HITHER_FAILED;
    return error == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
