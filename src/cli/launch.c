#include "cli/launch.h"

#include "job/job.h"
#include "job/library.h"
#include "util/files.h"
#include "util/quote.h"
#include "util/replace.h"
#include "view/message.h"
#include "why/record_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Jobs on many nodes share the directory, and in containers they may share a host name and an id.
 */
static int name_in_dir(const char *dir, char file[static PATH_MAX])
{
    static const char ending[] = ".json";
    char stamp[32];
    struct tm now;
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &now));
    const char *id = getenv("SLURM_JOB_ID");
    bool has_id = id && *id && !id[strspn(id, "0123456789")];
    int length = (int)strlen(dir) - (dir[strlen(dir) - 1] == '/');
    if (snprintf(file, PATH_MAX, "%.*s/%s-XXXXXX%s", length, dir, has_id ? id : stamp, ending) >=
        PATH_MAX)
        return -ENAMETOOLONG;
    int fd = mkostemps(file, sizeof ending - 1, O_CLOEXEC);
    return fd < 0 ? -errno : close(fd);
}

/* Returns 0, a negative errno, or RECORD_FOREIGN for a file that must not be lost. */
static int choose_file(const char *place, struct recording *recording)
{
    struct stat st;
    bool is_dir = place[strlen(place) - 1] == '/';
    int error = is_dir ? make_dirs(place) : 0;
    bool exists = stat(place, &st) == 0;
    recording->made_file = !exists || S_ISDIR(st.st_mode);
    if (error || (exists && S_ISDIR(st.st_mode)))
        return error ? error : name_in_dir(place, recording->file);
    if (snprintf(recording->file, PATH_MAX, "%s", place) >= PATH_MAX)
        return -ENAMETOOLONG;
    if (!exists || !S_ISREG(st.st_mode) || !st.st_size || is_open_file(place))
        return 0;
    return record_is_at(place) ? 0 : RECORD_FOREIGN;
}

static bool cannot_save(const char *place, int error)
{
    if (error == RECORD_FOREIGN)
        say("%s is not a record, so --record will not replace it; choose another name.",
            show(place).text);
    else
        say("cannot save the record in %s: %s", show(place).text, strerror(-error));
    return false;
}

bool recording_begin(enum record_mode mode, char *const *command, const char *place,
                     struct recording *out)
{
    *out = (struct recording){0};
    char *text = quote_words(command);
    int error = !text ? -ENOMEM : place ? choose_file(place, out) : 0;
    if (!error)
        error = recorder_create(mode, text, place ? out->file : NULL, &out->recorder);
    free(text);
    return !error || cannot_save(place ? place : "memory", error);
}

/* The samples alone still give a verdict, and the report says what it lacks. */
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

bool recording_save(struct recording *recording)
{
    int error = recording->recorder ? recorder_save(recording->recorder) : 0;
    return !error || cannot_save(recording->file, error);
}

void recording_end(struct recording *recording)
{
    if (recording->recorder && recording->made_file && !recording->record)
        (void)unlink(recording->file); /* there was no job to record */
    recorder_free(recording->recorder);
    recording->recorder = NULL;
}

struct ending launch_and_wait(char *const *command, const struct escort *escort,
                              struct recording *recording)
{
    struct job *job;
    struct ending ending = {.error =
                                job_start(command, escort->before_exec, escort->context, &job)};
    if (ending.error)
        return ending;
    pid_t pid = job_pid(job);
    if (recording->recorder)
        recorder_start(recording->recorder, pid,
                       (pid_t[]){job_witness(job), escort->helper, escort->uploader});
    if (escort->after_start)
        escort->after_start(escort->context);
    ending.status = job_wait(job, &ending.terminated_at);
    if (escort->after_end)
        escort->after_end(escort->context, pid, ending.status);
    if (recording->recorder)
        recording->record = recorder_stop(recording->recorder, job_shell_status(ending.status));
    return ending;
}

/* The job's status counts for more than the record's. */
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
