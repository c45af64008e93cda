#include "cli/agent_job.h"

#include "cli/launch.h"
#include "job/job.h"
#include "probe/results.h"
#include "util/clock.h"
#include "util/json.h"
#include "util/strings.h"
#include "util/text.h"
#include "view/message.h"
#include "why/record_file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_TIMED_OUT = 124, OVERDUE = -1, TICK_MICROSECONDS = 20000, GRACE_TICKS = 100 };

struct errand {
    struct string_list words;
    char *dir;
    double seconds;
    FILE *record, *errors; /* files with no names */
};

/* It leads a process group, so that all of the job can be ended. */
static _Noreturn void be_watcher(const struct errand *errand)
{
    char place[64];
    struct recording recording;
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    (void)setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    dup2(fileno(errand->errors), STDERR_FILENO);
    snprintf(place, sizeof place, "/proc/self/fd/%d", fileno(errand->record));
    if (chdir(errand->dir) < 0) {
        say("cannot enter %s: %s", show(errand->dir).text, strerror(errno));
        _exit(EXIT_HITHER_FAILED);
    }
    (void)setenv("PWD", errand->dir, 1);
    if (!recording_begin(MODE_WATCHED, errand->words.items, place, &recording))
        _exit(EXIT_HITHER_FAILED);
    recording_add_meter(&recording);
    struct ending ending = launch_and_wait(errand->words.items, &(struct escort){0}, &recording);
    _exit(launch_finish(&ending, errand->words.items, &recording));
}

static int see_through(pid_t watcher, double seconds, bool (*is_wanted)(void))
{
    int status = 0;
    int overdue = 0;
    for (double deadline = clock_now() + seconds;
         waitpid(watcher, &status, WNOHANG) == 0 && overdue < GRACE_TICKS;
         usleep(TICK_MICROSECONDS))
        if ((overdue || clock_now() > deadline || !is_wanted()) && !overdue++)
            kill(-watcher, SIGTERM);
    kill(-watcher, SIGKILL); /* what it left in the background would disturb the next node */
    return overdue ? OVERDUE : job_shell_status(status);
}

/* The last `most` bytes, which the caller frees; or NULL. */
static char *tail_of(FILE *file, off_t most)
{
    struct stat st;
    if (fstat(fileno(file), &st) < 0)
        return NULL;
    off_t size = st.st_size < most ? st.st_size : most;
    char *text = calloc((size_t)size + 1, 1);
    ssize_t got = text ? pread(fileno(file), text, (size_t)size, st.st_size - size) : 0;
    while (got > 0 && text[got - 1] == '\n')
        text[--got] = '\0';
    return text;
}

static json_t *outcome_of(const struct errand *errand, int status)
{
    static struct record record;
    char *text = tail_of(errand->record, RECORD_MAX_SIZE);
    char *errors = tail_of(errand->errors, RESULT_TEXT / 2);
    const char *newline = errors ? strrchr(errors, '\n') : NULL;
    json_t *answer = json_pack("{si}", "status", status == OVERDUE ? EXIT_TIMED_OUT : status);
    if (text && record_parse(text, strlen(text), &record) == 0) {
        json_put(answer, figure_facts[FIG_JOB].key, json_number(record.elapsed));
        json_put(answer, "record", json_text(text));
    }
    if (status == OVERDUE)
        json_put(answer, "error", json_string("It was ended at the --timeout."));
    else if (status)
        json_put(answer, "error", json_text_or_null(newline ? newline + 1 : errors));
    free(text);
    free(errors);
    return answer;
}

json_t *agent_job(const json_t *request, bool (*is_wanted)(void))
{
    const json_t *words = json_object_get(request, "words");
    struct errand errand = {{0},
                            json_bytes_value(json_object_get(request, "folder")),
                            json_number_value(json_object_get(request, "seconds")),
                            tmpfile(),
                            tmpfile()};
    bool fine = errand.dir && errand.record && errand.errors && json_array_size(words);
    for (size_t i = 0; fine && i < json_array_size(words); i++)
        fine = string_list_take(&errand.words, json_bytes_value(json_array_get(words, i)));
    pid_t watcher = fine ? fork() : -1;
    if (watcher == 0)
        be_watcher(&errand);
    json_t *answer =
        watcher < 0 ? json_pack("{si ss}", "status", EXIT_HITHER_FAILED, "error", strerror(errno))
                    : outcome_of(&errand, see_through(watcher, errand.seconds, is_wanted));
    if (errand.record)
        (void)fclose(errand.record);
    if (errand.errors)
        (void)fclose(errand.errors);
    string_list_clear(&errand.words);
    free(errand.dir);
    return answer;
}
