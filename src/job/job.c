/* This process passes its signals on to the job, and follows the job when it stops or ends.
 *
 * A signal that the job got as well must not be passed on. But nothing in a signal says whether it
 * came from kill, from killpg or from a scheduler that goes through every process. So a small child
 * in the same process group, the monitor, reports each signal that it gets. What reached both the
 * monitor and us is taken to have reached the job. */
#include "job/job.h"

#include "job/child.h"
#include "util/cleanup.h"
#include "util/files.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Every message is one byte. The monitor sends signal numbers, and answers any byte from us with
 * UP_TO_DATE once it has reported all that it has. */
enum { UP_TO_DATE = 0 };

enum {
    GRACE = 30 * MILLISECOND, /* two deliveries that are this close count as one signal */
    ANSWER_TIMEOUT = SECOND,  /* on a busy node; after that we go on without the answer */
};

struct monitor {
    pid_t pid;               /* 0 if it never started */
    int socket;              /* readable when there are reports; -1 once the monitor is gone */
    uint32_t reported[NSIG]; /* signals that it got, and that we have not matched yet */
};

/* Only the thread that started the job uses it. */
struct job {
    pid_t pid;
    int signals;   /* a non-blocking signalfd for every signal, all of which are blocked */
    sigset_t mask; /* the signal mask that we were started with */
    struct sigaction on_child; /* and our action for SIGCHLD then */
    struct monitor monitor;
    int stop_request; /* the TSTP, TTIN or TTOU that we have yet to obey, or 0 */
    bool stopped, ended;
    usec_t terminated_at; /* when the latest TERM came, by time_now; or 0 */
    int status;           /* the job's wait status, once it has ended */
};

static bool send_byte(int socket, uint8_t byte)
{
    return send(socket, &byte, 1, MSG_NOSIGNAL) == 1;
}

/* The monitor's main loop. It ends when the socket closes, so also when we are killed. */
static void run_monitor(int socket)
{
    rename_process("signal-monitor");
    close_from(0, &socket, 1);
    sigset_t all;
    sigfillset(&all);
    int signals = signalfd(-1, &all, SFD_NONBLOCK);
    while (signals >= 0) {
        struct pollfd events[] = {{.fd = socket, .events = POLLIN},
                                  {.fd = signals, .events = POLLIN}};
        if (poll(events, 2, -1) < 0 && errno != EINTR)
            return;
        struct signalfd_siginfo info;
        while (read(signals, &info, sizeof info) > 0)
            (void)send_byte(socket, (uint8_t)info.ssi_signo);
        uint8_t question = 0;
        if (events[0].revents &&
            (read(socket, &question, 1) != 1 || !send_byte(socket, UP_TO_DATE)))
            return;
    }
}

/* All signals must be blocked. If the monitor cannot be started, every signal is passed on. */
static struct monitor monitor_start(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct monitor){.socket = -1};
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        run_monitor(ends[1]);
        _exit(0);
    }
    close(ends[1]);
    if (pid < 0)
        close_open(&ends[0]);
    return (struct monitor){.pid = pid < 0 ? 0 : pid, .socket = ends[0]};
}

static void monitor_stop(struct monitor *monitor)
{
    close_open(&monitor->socket);
    if (monitor->pid > 0) {
        kill(monitor->pid, SIGKILL); /* it may have been stopped, and so not notice the socket */
        (void)TEMP_FAILURE_RETRY(waitpid(monitor->pid, NULL, 0));
    }
    monitor->pid = 0;
}

/* Takes in the reports that have arrived. */
static void monitor_listen(struct monitor *monitor)
{
    uint8_t numbers[256];
    ssize_t count = recv(monitor->socket, numbers, sizeof numbers, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        close_open(&monitor->socket);
    for (ssize_t i = 0; i < count; i++)
        if (numbers[i] < NSIG)
            monitor->reported[numbers[i]]++;
}

/* Whether some report is unmatched. After the grace time it is stale, and due to be forgotten. */
static bool has_reports(const struct monitor *monitor)
{
    for (int number = 1; number < NSIG; number++)
        if (monitor->reported[number])
            return true;
    return false;
}

/* Waits until `message` has come, and uses it up. */
static bool await(struct monitor *monitor, int message, usec_t deadline)
{
    while (!monitor->reported[message]) {
        usec_t left = time_until(deadline);
        if (monitor->socket < 0 || left == 0)
            return false;
        struct pollfd event = {.fd = monitor->socket, .events = POLLIN};
        struct timespec timeout = usec_to_timespec(left);
        if (ppoll(&event, 1, &timeout, NULL) > 0)
            monitor_listen(monitor);
    }
    monitor->reported[message]--;
    return true;
}

/* Whether the monitor got signal `number` by `deadline`. A report answers one question only. */
static bool monitor_saw(struct monitor *monitor, int number, usec_t deadline)
{
    if (await(monitor, number, deadline))
        return true;
    /* Silence may only mean that the monitor has had no turn on a CPU, so ask. */
    monitor->reported[UP_TO_DATE] = 0;
    if (monitor->socket >= 0 && send_byte(monitor->socket, UP_TO_DATE))
        (void)await(monitor, UP_TO_DATE, time_now() + ANSWER_TIMEOUT);
    return await(monitor, number, deadline);
}

static bool is_stop_signal(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* A stop and a CONT cancel each other while pending, in the monitor too. One that has been
 * overtaken must be dropped, or it would take effect after the signal that was sent later. */
static bool is_overtaken(int number)
{
    sigset_t pending;
    sigpending(&pending);
    if (number == SIGCONT)
        return sigismember(&pending, SIGTSTP) || sigismember(&pending, SIGTTIN) ||
               sigismember(&pending, SIGTTOU);
    return is_stop_signal(number) && sigismember(&pending, SIGCONT);
}

/* Whether it is a SIGCHLD about our own children, or the PIPE or XFSZ from a write of ours. */
static bool is_our_own(const struct signalfd_siginfo *info)
{
    if (info->ssi_signo == SIGCHLD)
        return info->ssi_code > 0;
    return info->ssi_code == SI_USER && (pid_t)info->ssi_pid == getpid();
}

static void forward(pid_t job, const struct signalfd_siginfo *info)
{
    if (info->ssi_code == SI_QUEUE) {
        union sigval value;
        memcpy(&value, &info->ssi_ptr, sizeof value);
        sigqueue(job, (int)info->ssi_signo, value);
    } else {
        kill(job, (int)info->ssi_signo);
    }
}

static void relay_signal(struct job *job, const struct signalfd_siginfo *info, usec_t deadline)
{
    int number = (int)info->ssi_signo;
    if (is_stop_signal(number))
        job->stop_request = number;
    else if (number == SIGCONT)
        job->stop_request = 0;
    else if (number == SIGTERM)
        job->terminated_at = time_now();
    bool job_has_it =
        getpgid(job->pid) == getpgrp() && monitor_saw(&job->monitor, number, deadline);
    if (!job_has_it && !is_overtaken(number))
        forward(job->pid, info);
}

/* Signals that arrive together share one grace time. */
static void relay_signals(struct job *job)
{
    struct signalfd_siginfo batch[64];
    ssize_t bytes = read(job->signals, batch, sizeof batch);
    usec_t deadline = time_now() + GRACE;
    for (ssize_t i = 0; i < bytes / (ssize_t)sizeof *batch; i++)
        if (!is_our_own(&batch[i]))
            relay_signal(job, &batch[i], deadline);
}

static void poll_job(struct job *job)
{
    while (!job->ended) {
        int status = 0;
        pid_t changed = waitpid(job->pid, &status, WNOHANG | WUNTRACED | WCONTINUED);
        if (changed == 0)
            return;
        job->status = changed < 0 ? W_EXITCODE(EXIT_HITHER_FAILED, 0) : status;
        job->stopped = WIFSTOPPED(job->status);
        job->ended = WIFEXITED(job->status) || WIFSIGNALED(job->status);
    }
}

void raise_with_default_action(int number)
{
    struct sigaction action;
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &action);
    sigset_t only;
    sigset_t mask;
    sigemptyset(&only);
    sigaddset(&only, number);
    (void)raise(number);
    sigprocmask(SIG_UNBLOCK, &only, &mask);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    sigaction(number, &action, NULL);
}

/* A shell takes the terminal back when we stop, so that has to wait until the job has done so. */
static void stop_with_job(struct job *job)
{
    int number = job->stop_request;
    if (!number || !job->stopped)
        return;
    job->stop_request = 0;
    if (!is_overtaken(number))
        raise_with_default_action(number);
}

/* Passes signals on until the job has ended, or until `descriptor` (-1 for none) is readable. */
static void relay_until(struct job *job, int descriptor)
{
    while (!job->ended) {
        struct pollfd events[] = {
            {.fd = descriptor, .events = POLLIN},
            {.fd = job->monitor.socket, .events = POLLIN},
            {.fd = job->signals, .events = POLLIN},
        };
        if (poll(events, 3, has_reports(&job->monitor) ? GRACE / MILLISECOND : -1) == 0)
            memset(job->monitor.reported, 0, sizeof job->monitor.reported);
        if (events[0].revents)
            return;
        if (events[1].revents)
            monitor_listen(&job->monitor);
        if (events[2].revents) {
            relay_signals(job);
            poll_job(job);
            stop_with_job(job);
        }
    }
}

/* From here on every signal waits in a descriptor. Returns 0 or a negative errno. */
static int take_over_signals(struct job *job)
{
    sigset_t all;
    sigfillset(&all);
    job->signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    if (job->signals < 0)
        return -errno;
    sigprocmask(SIG_SETMASK, &all, &job->mask);
    /* While SIGCHLD is ignored, the kernel throws children's statuses away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &job->on_child);
    return 0;
}

/* Waits until the parent shuts `channel` down, and sends the errno back if the exec fails. */
static _Noreturn void become_job(const struct job *job, const struct job_command *command,
                                 int channel)
{
    char nothing = 0;
    (void)recv(channel, &nothing, 1, 0);
    if (command->in_child)
        command->in_child(command->context);
    sigaction(SIGCHLD, &job->on_child, NULL);
    sigprocmask(SIG_SETMASK, &job->mask, NULL);
    execvp(command->program ? command->program : command->argv[0], command->argv);
    int error = errno;
    (void)send(channel, &error, sizeof error, MSG_NOSIGNAL);
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* The monitor starts after the job's fork, so it sees no signal that the job missed. It starts
 * before the exec, so it misses none that the job's program could have handled. */
static int await_exec(struct job *job, int channel)
{
    job->monitor = monitor_start();
    shutdown(channel, SHUT_WR);
    relay_until(job, channel); /* an exec from slow storage can take a long time */
    int error = 0;
    if (recv(channel, &error, sizeof error, MSG_DONTWAIT) != sizeof error)
        return 0;
    relay_until(job, -1);
    monitor_stop(&job->monitor);
    return -error;
}

static int launch(struct job *job, const struct job_command *command)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -errno;
    job->pid = fork();
    if (job->pid == 0) {
        close(ends[0]);
        become_job(job, command, ends[1]);
    }
    int error = job->pid < 0 ? -errno : 0;
    AUTO_CLOSE int channel = ends[0];
    close(ends[1]);
    return error ? error : await_exec(job, channel);
}

int job_start(const struct job_command *command, struct job **out)
{
    AUTO_FREE struct job *job = calloc(1, sizeof *job);
    if (!job)
        return -ENOMEM;
    int error = take_over_signals(job);
    if (error)
        return error;
    error = launch(job, command);
    if (error) {
        close(job->signals);
        sigprocmask(SIG_SETMASK, &job->mask, NULL);
        return error;
    }
    *out = TAKE(job);
    return 0;
}

pid_t job_pid(const struct job *job)
{
    return job->pid;
}

pid_t job_monitor_pid(const struct job *job)
{
    return job->monitor.pid;
}

/* Drops what was meant for the job, and lets the user interrupt whatever we still have to do. */
static void become_interruptible(struct job *job)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
    sigset_t wanted;
    sigemptyset(&wanted);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (!sigismember(&job->mask, numbers[i]))
            sigaddset(&wanted, numbers[i]);
    for (int number; (number = sigtimedwait(&wanted, NULL, &(struct timespec){0})) > 0;)
        if (number == SIGTERM)
            job->terminated_at = time_now();
    sigprocmask(SIG_UNBLOCK, &wanted, NULL);
}

int job_finish(struct job *job, usec_t *terminated_at)
{
    relay_until(job, -1);
    monitor_stop(&job->monitor);
    close(job->signals);
    become_interruptible(job);
    int status = job->status;
    if (terminated_at)
        *terminated_at = job->terminated_at;
    free(job);
    return status;
}

int job_shell_status(int status)
{
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int job_exit_code(int status)
{
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT) {
        (void)fflush(NULL);
        raise_with_default_action(SIGINT);
    }
    return job_shell_status(status);
}

int job_end_as(int status)
{
    if (WIFSIGNALED(status)) {
        (void)prctl(PR_SET_DUMPABLE, 0);
        raise_with_default_action(WTERMSIG(status));
    }
    return job_shell_status(status);
}
