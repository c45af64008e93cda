/* The scheduler for workstations, which goes through the user's own ssh and its config.
 *
 * A submitted job runs under a supervisor on its host:
 *
 *     hither agent tether DIR LOG NAME=VALUE... -- run OPTION... -- COMMAND...
 *
 * ssh passes no signal on without a terminal, and a terminal would mix the job's stdout and stderr.
 * So each byte of ssh's input is the number of a signal, which the supervisor sends to the job. LOG
 * is empty unless the job is to be detached. */
#include "cluster/agent.h"
#include "cluster/cluster.h"
#include "cluster/placement.h"
#include "job/job.h"
#include "util/text.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int list(struct cluster *cluster, struct error *error)
{
    AUTO(string_list_clear) struct string_list names = {0};
    for (size_t i = 0; i < cluster->selection.hosts->count; i++) {
        int code =
            hostlist_expand_named("hosts", cluster->selection.hosts->items[i], &names, error);
        if (code)
            return code;
    }
    return cluster_set_nodes(cluster, &names, error);
}

/* ssh hands one text to the user's shell on the host, so the words are quoted for that shell. */
static void add_ssh(struct args *args, const char *host, const struct args *command)
{
    args_add(args, "ssh", "-T", "-oBatchMode=yes", "-oConnectTimeout=10",
             "-oServerAliveInterval=10", "-oClearAllForwardings=yes", "-oLogLevel=ERROR", "-x",
             "--", host, NULL);
    args->failed |= !string_list_take(&args->words, args_quote(command));
}

static int start(const struct cluster *cluster, const struct cluster_node *node,
                 const struct resources *resources, const struct args *command,
                 struct coprocess *out)
{
    AUTO_ARGS struct args ssh = {0};
    (void)cluster;
    (void)resources;
    add_ssh(&ssh, node->name, command);
    return coprocess_start(&ssh, NULL, out);
}

static bool diagnose(const struct cluster *cluster, struct cluster_node *node,
                     struct coprocess *child)
{
    (void)cluster;
    node_set_state(node, NODE_UNREACHABLE, coprocess_last_error(child, "ssh could not connect"));
    return false;
}

/* Blocks SIGCHLD and the signals that are passed on, and returns a signalfd for them or a
 * negative errno. */
static int block_signals(sigset_t *old_mask)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD};
    sigset_t set;
    sigemptyset(&set);
    (void)signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction old;
        if (sigaction(numbers[i], NULL, &old) < 0 || old.sa_handler != SIG_IGN)
            sigaddset(&set, numbers[i]);
    }
    sigprocmask(SIG_BLOCK, &set, old_mask);
    int signals = signalfd(-1, &set, SFD_CLOEXEC);
    return signals < 0 ? -errno : signals;
}

static char next_signal(int signals)
{
    struct signalfd_siginfo info;
    return (char)(read(signals, &info, sizeof info) == sizeof info ? info.ssi_signo : SIGCHLD);
}

/* Starts a program in a session of its own, so that only we get the terminal's signals. Returns its
 * pid, or a negative errno. glibc 2.17's posix_spawn cannot do that. */
static pid_t start_session(char *const *argv, int input, const sigset_t *mask,
                           const struct reporter *reporter)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? -errno : pid;
    (void)setsid();
    dup2(input, STDIN_FILENO);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(argv[0], argv);
    reporter->say("cannot run %s: %s", show(argv[0]).text, strerror(errno));
    _exit(EXIT_HITHER_FAILED);
}

static int cannot_start_ssh(struct error *error, int code)
{
    return error_set(error, code, "cannot start ssh: %s", strerror(-code));
}

/* The local end: runs ssh, and writes our signals to its input until it exits. */
static int forward_signals(char *const *argv, const struct reporter *reporter, struct error *error)
{
    int ends[2];
    sigset_t mask;
    int status = 0;
    bool is_interrupted = false;
    AUTO_CLOSE int signals = block_signals(&mask);
    if (signals < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return cannot_start_ssh(error, signals < 0 ? signals : -errno);
    pid_t ssh = start_session(argv, ends[1], &mask, reporter);
    if (ssh < 0)
        return cannot_start_ssh(error, ssh);
    while (waitpid(ssh, &status, WNOHANG) == 0) {
        char number = next_signal(signals);
        is_interrupted |= number == SIGINT;
        if (number != SIGCHLD)
            (void)send(ends[0], &number, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    }
    bool died_of_it = is_interrupted && job_shell_status(status) == 128 + SIGINT;
    return job_exit_code(died_of_it ? W_EXITCODE(0, SIGINT) : status);
}

/* The remote end: sends the job the signals that come on stdin, and our own. When stdin ends, the
 * connection is gone, and the job gets SIGHUP as it would from a terminal. */
static int deliver_signals(char *const *command, int input, const struct reporter *reporter)
{
    sigset_t mask;
    int status = 0;
    AUTO_CLOSE int signals = block_signals(&mask);
    struct pollfd events[] = {{signals, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    pid_t job = signals < 0 ? signals : start_session(command, input, &mask, reporter);
    while (job > 0 && waitpid(job, &status, WNOHANG) == 0) {
        char number = SIGCHLD;
        (void)poll(events, 2, -1);
        if (events[0].revents) {
            number = next_signal(signals);
        } else if (events[1].revents && read(STDIN_FILENO, &number, 1) != 1) {
            number = SIGHUP;
            events[1].fd = -1;
        }
        if (number != SIGCHLD && kill(-job, number) < 0) /* it may not have its group yet */
            kill(job, number);
    }
    return job < 0 ? EXIT_HITHER_FAILED : job_shell_status(status);
}

static int detach(char *const *command, int input, const char *log, const struct reporter *reporter,
                  struct error *error)
{
    char host[HOST_NAME] = "";
    sigset_t mask;
    AUTO_CLOSE int out = fcntl(fileno(reporter->out), F_DUPFD_CLOEXEC, 0);
    AUTO_CLOSE int file = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file < 0)
        return error_set(error, -errno, "cannot write %.800s: %s", log, strerror(errno));
    dup2(file, STDOUT_FILENO);
    dup2(file, STDERR_FILENO);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    pid_t job = start_session(command, input, &mask, reporter);
    (void)gethostname(host, sizeof host - 1);
    if (job > 0)
        dprintf(out, "Started process %d on %s; its output goes to %s\n", job, show(host).text,
                show(log).text);
    return job > 0 ? EXIT_SUCCESS : EXIT_HITHER_FAILED;
}

int ssh_supervise(char **words, const struct reporter *reporter, struct error *error)
{
    static char self[] = "/proc/self/exe";
    char program[PATH_MAX];
    if (!words[0] || !words[1])
        return EXIT_HITHER_FAILED;
    int code = agent_enter_dir(words[0]);
    if (code)
        return error_set(error, code, "cannot enter %.800s there: %s", words[0], strerror(-code));
    char **command = words + 2;
    for (; *command && strcmp(*command, "--") != 0; command++)
        putenv(*command);
    if (!*command)
        return EXIT_HITHER_FAILED;
    *command = realpath(self, program) ? program : self; /* in place of the "--" */
    AUTO_CLOSE int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return *words[1] ? detach(command, null, words[1], reporter, error)
                     : deliver_signals(command, null, reporter);
}

static void add_log(struct args *args, const struct submission *job, const char *host)
{
    char stamp[32];
    struct tm now;
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &now));
    if (job->detach && !job->log)
        args_addf(args, "hither-%s-%s-%d.log", host, stamp, getpid());
    else
        args_add(args, job->detach ? job->log : "", NULL);
}

static void explain_no_host(const struct submission *job)
{
    enum { MOST_NAMED = 10 };
    job->reporter.say("no host can take the job:");
    for (size_t i = 0; i < json_array_size(job->hosts) && i < MOST_NAMED; i++) {
        const json_t *answer = json_array_get(job->hosts, i);
        const char *error = json_string_value(json_object_get(answer, "error"));
        if (!error || json_is_false(json_object_get(answer, "has_folder")))
            error = "it lacks this working folder";
        job->reporter.say("  %s: %s", show(json_string_value(json_object_get(answer, "name"))).text,
                          show(error).text);
    }
}

static int submit(const struct submission *job, struct error *error)
{
    char reason[PLACEMENT_REASON];
    const char *host = placement_choose_host(job, reason);
    if (!host) {
        explain_no_host(job);
        return EXIT_HITHER_FAILED;
    }
    AUTO_FREE char *dir = getcwd(NULL, 0);
    if (!dir)
        return error_set(error, -errno, "cannot submit: %s", strerror(errno));
    AUTO_ARGS struct args supervisor = {0};
    AUTO_ARGS struct args ssh = {0};
    agent_add_command(&supervisor);
    args_add(&supervisor, "tether", dir, NULL);
    add_log(&supervisor, job, host);
    args_append(&supervisor, job->variables);
    args_add(&supervisor, "--", NULL);
    args_append(&supervisor, job->run + 1);
    args_append(&supervisor, job->command);
    add_ssh(&ssh, host, &supervisor);
    AUTO_FREE char *text = args_quote(&ssh);
    if (!text)
        return error_set(error, -ENOMEM, "cannot submit: %s", strerror(ENOMEM));
    if (job->dry_run) {
        fprintf(job->reporter.out, "# %s.\n%s\n", show(reason).text, text);
        return EXIT_SUCCESS;
    }
    if (!job->reporter.quiet)
        job->reporter.say("%s.", show(reason).text);
    return forward_signals(ssh.words.items, &job->reporter, error);
}

/* It has nothing to clean up: what runs on a host ends when its input does. */
const struct scheduler scheduler_ssh = {list, start, diagnose, .submit = submit};
