#include "job/relay.h"

#include "job/child.h"
#include "job/job.h"
#include "util/files.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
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

static bool send_byte(int socket, uint8_t byte)
{
    return send(socket, &byte, 1, MSG_NOSIGNAL) == 1;
}

/* The monitor's main loop. It ends when the socket closes, so also when we are killed. */
static void run_monitor(int socket)
{
    rename_process("signal-monitor");
    close_all_but(socket);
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

void monitor_start(struct monitor *monitor)
{
    *monitor = (struct monitor){.socket = -1};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        run_monitor(ends[1]);
        _exit(0);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return;
    }
    monitor->pid = pid;
    monitor->socket = ends[0];
}

void monitor_stop(struct monitor *monitor)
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

static void relay_signal(struct relay *relay, const struct signalfd_siginfo *info, usec_t deadline)
{
    int number = (int)info->ssi_signo;
    if (is_stop_signal(number))
        relay->stop_request = number;
    else if (number == SIGCONT)
        relay->stop_request = 0;
    else if (number == SIGTERM)
        relay->terminated_at = time_now();
    bool job_has_it =
        getpgid(relay->job) == getpgrp() && monitor_saw(&relay->monitor, number, deadline);
    if (!job_has_it && !is_overtaken(number))
        forward(relay->job, info);
}

/* Signals that arrive together share one grace time. */
static void relay_signals(struct relay *relay)
{
    struct signalfd_siginfo batch[64];
    ssize_t bytes = read(relay->signals, batch, sizeof batch);
    usec_t deadline = time_now() + GRACE;
    for (ssize_t i = 0; i < bytes / (ssize_t)sizeof *batch; i++)
        if (!is_our_own(&batch[i]))
            relay_signal(relay, &batch[i], deadline);
}

static void poll_job(struct relay *relay)
{
    while (!relay->ended) {
        int status = 0;
        pid_t changed = waitpid(relay->job, &status, WNOHANG | WUNTRACED | WCONTINUED);
        if (changed == 0)
            return;
        relay->status = changed < 0 ? W_EXITCODE(EXIT_HITHER_FAILED, 0) : status;
        relay->stopped = WIFSTOPPED(relay->status);
        relay->ended = WIFEXITED(relay->status) || WIFSIGNALED(relay->status);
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
static void stop_with_job(struct relay *relay)
{
    int number = relay->stop_request;
    if (!number || !relay->stopped)
        return;
    relay->stop_request = 0;
    if (!is_overtaken(number))
        raise_with_default_action(number);
}

void relay_until(struct relay *relay, int descriptor)
{
    while (!relay->ended) {
        struct pollfd events[] = {
            {.fd = descriptor, .events = POLLIN},
            {.fd = relay->monitor.socket, .events = POLLIN},
            {.fd = relay->signals, .events = POLLIN},
        };
        if (poll(events, 3, has_reports(&relay->monitor) ? GRACE / MILLISECOND : -1) == 0)
            memset(relay->monitor.reported, 0, sizeof relay->monitor.reported);
        if (events[0].revents)
            return;
        if (events[1].revents)
            monitor_listen(&relay->monitor);
        if (events[2].revents) {
            relay_signals(relay);
            poll_job(relay);
            stop_with_job(relay);
        }
    }
}
