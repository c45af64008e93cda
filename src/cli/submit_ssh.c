/* ssh passes no signal on without a terminal, and a terminal would mix the job's two outputs. So
 * its input carries the numbers of signals instead, to a tether that is the job's parent. */
#include "cli/locate.h"
#include "cli/remote.h"
#include "cli/submit.h"
#include "cluster/placement.h"
#include "cluster/ssh.h"
#include "job/job.h"
#include "util/quote.h"
#include "view/message.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Blocks the signals that are passed on, and SIGCHLD, and returns a descriptor for them. */
static int take_signals(sigset_t *before)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction old;
        if (numbers[i] == SIGCHLD || sigaction(numbers[i], NULL, &old) < 0 ||
            old.sa_handler != SIG_IGN)
            sigaddset(&set, numbers[i]);
    }
    (void)signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &set, before);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

/* In a session of its own, so that only we get the terminal's signals. */
static pid_t start_apart(char *const *words, int input, const sigset_t *mask)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    (void)setsid();
    dup2(input, STDIN_FILENO);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(words[0], words);
    say("cannot run %s: %s", show(words[0]).text, strerror(errno));
    _exit(EXIT_HITHER_FAILED);
}

static int next_signal(int signals)
{
    struct signalfd_siginfo info;
    return read(signals, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : SIGCHLD;
}

static int run_remotely(char *const *words)
{
    int ends[2];
    sigset_t mask;
    int status = 0;
    bool interrupted = false;
    int signals = take_signals(&mask);
    pid_t ssh = signals < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0
                    ? -1
                    : start_apart(words, ends[1], &mask);
    if (ssh < 0) {
        say("cannot start ssh: %s", strerror(errno));
        return EXIT_HITHER_FAILED;
    }
    while (waitpid(ssh, &status, WNOHANG) == 0) {
        char number = (char)next_signal(signals);
        interrupted |= number == SIGINT;
        if (number != SIGCHLD)
            (void)send(ends[0], &number, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    }
    return job_exit_code(
        interrupted && job_shell_status(status) == 128 + SIGINT ? W_EXITCODE(0, SIGINT) : status);
}

/* When the input ends, the connection is gone, and the job gets what a terminal's would. */
static int hold(char *const *command, int nothing)
{
    sigset_t mask;
    int status = 0;
    struct pollfd events[] = {{take_signals(&mask), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    pid_t job = events[0].fd < 0 ? -1 : start_apart(command, nothing, &mask);
    while (job > 0 && waitpid(job, &status, WNOHANG) == 0) {
        char number = SIGCHLD;
        (void)poll(events, 2, -1);
        if (events[0].revents) {
            number = (char)next_signal(events[0].fd);
        } else if (events[1].revents && read(STDIN_FILENO, &number, 1) != 1) {
            number = SIGHUP;
            events[1].fd = -1;
        }
        if (number != SIGCHLD && kill(-job, number) < 0)
            kill(job, number);
    }
    return job < 0 ? EXIT_HITHER_FAILED : job_shell_status(status);
}

static int detach(char *const *command, int nothing, const char *log)
{
    char host[HOST_NAME] = "";
    sigset_t mask;
    int file = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    int out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (file < 0) {
        say("cannot write %s: %s", show(log).text, strerror(errno));
        return EXIT_HITHER_FAILED;
    }
    dup2(file, STDOUT_FILENO);
    dup2(file, STDERR_FILENO);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    pid_t job = start_apart(command, nothing, &mask);
    (void)gethostname(host, sizeof host - 1);
    if (job > 0)
        dprintf(out, "Started process %d on %s; its output goes to %s\n", job, show(host).text,
                show(log).text);
    return job > 0 ? EXIT_SUCCESS : EXIT_HITHER_FAILED;
}

int tether(char **words)
{
    static char self[] = "/proc/self/exe";
    char program[PATH_MAX];
    if (!words[0] || !words[1])
        return EXIT_HITHER_FAILED;
    if (chdir(words[0]) < 0) {
        say("cannot enter %s there: %s", show(words[0]).text, strerror(errno));
        return EXIT_HITHER_FAILED;
    }
    (void)setenv("PWD", words[0], 1);
    char **command = words + 2;
    for (; *command && strcmp(*command, "--") != 0; command++)
        putenv(*command);
    if (!*command)
        return EXIT_HITHER_FAILED;
    *command = realpath(self, program) ? program : self;
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return *words[1] ? detach(command, nothing, words[1]) : hold(command, nothing);
}

static bool add_log(const struct submission *submission, const char *host,
                    struct string_list *words)
{
    char stamp[32];
    struct tm now;
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &now));
    if (!submission->detach || submission->log)
        return string_list_add(words, submission->detach ? submission->log : "");
    return string_list_addf(words, "hither-%s-%s-%d.log", host, stamp, getpid());
}

static int run_on(const struct submission *submission, const char *host, const char *reason)
{
    struct string_list remote = {0};
    struct string_list words = {0};
    bool fine = agent_words(&remote) && string_list_add(&remote, "tether") &&
                string_list_take(&remote, getcwd(NULL, 0)) && add_log(submission, host, &remote) &&
                remote_variables(&remote) && string_list_add(&remote, "--");
    for (size_t i = 1; fine && i < submission->run.count; i++)
        fine = string_list_add(&remote, submission->run.items[i]);
    for (char *const *word = submission->words; fine && *word; word++)
        fine = string_list_add(&remote, *word);
    char *text = fine && ssh_words(host, remote.items, &words) ? quote_words(words.items) : NULL;
    if (!text)
        say("cannot submit: %s", strerror(errno));
    else if (submission->dry_run)
        printf("# %s.\n%s\n", show(reason).text, text);
    else if (!submission->settings->quiet)
        say("%s.", show(reason).text);
    int code = !text                 ? EXIT_HITHER_FAILED
               : submission->dry_run ? EXIT_SUCCESS
                                     : run_remotely(words.items);
    free(text);
    string_list_clear(&remote);
    string_list_clear(&words);
    return code;
}

static void say_why_none(const json_t *answers)
{
    enum { MOST_NAMED = 10 };
    say("no host can take the job:");
    for (size_t i = 0; i < json_array_size(answers) && i < MOST_NAMED; i++) {
        const json_t *answer = json_array_get(answers, i);
        const char *error = json_string_value(json_object_get(answer, "error"));
        say("  %s: %s", show(json_string_value(json_object_get(answer, "name"))).text,
            json_is_false(json_object_get(answer, "has_folder")) || !error
                ? "it lacks this working folder"
                : show(error).text);
    }
}

int submit_over_ssh(const struct submission *submission)
{
    const struct settings *settings = submission->settings;
    char reason[PLACEMENT_REASON];
    struct holders holders;
    int code = EXIT_HITHER_FAILED;
    json_t *answers = locate_refresh(settings, &(struct fleet_choice){.hosts = &settings->hosts});
    if (answers && locate(settings, submission->data, answers, &holders)) {
        const json_t *best = placement_among(answers, &holders, submission->wait, reason);
        if (best)
            code = run_on(submission, json_string_value(json_object_get(best, "name")), reason);
        else
            say_why_none(answers);
        holders_free(&holders);
    }
    json_decref(answers);
    return code;
}
