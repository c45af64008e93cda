#include "job/relay.h"

#include "job/job.h"

#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_stop_signal(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* A stop and a CONT cancel each other while pending, in the witness too. One that has been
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

/* News of our children, or the PIPE or XFSZ from a write of our own. */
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

static void relay_signal(struct relay *relay, const struct signalfd_siginfo *info, int64_t deadline)
{
    int number = (int)info->ssi_signo;
    if (is_stop_signal(number))
        relay->stop_request = number;
    else if (number == SIGCONT)
        relay->stop_request = 0;
    else if (number == SIGTERM)
        relay->terminated_at = time_now();
    bool job_has_it =
        getpgid(relay->job) == getpgrp() && witness_saw(&relay->witness, number, deadline);
    if (!job_has_it && !is_overtaken(number))
        forward(relay->job, info);
}

/* Signals that arrive together share one grace time. */
static void relay_signals(struct relay *relay)
{
    struct signalfd_siginfo batch[64];
    ssize_t bytes = read(relay->signals, batch, sizeof batch);
    int64_t deadline = witness_deadline();
    for (ssize_t i = 0; i < bytes / (ssize_t)sizeof *batch; i++)
        if (!is_our_own(&batch[i]))
            relay_signal(relay, &batch[i], deadline);
}

static void look_at_job(struct relay *relay)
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

void suffer_signal(int number)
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
        suffer_signal(number);
}

void relay_until(struct relay *relay, int descriptor)
{
    while (!relay->ended) {
        struct pollfd events[] = {
            {.fd = descriptor, .events = POLLIN},
            {.fd = relay->witness.socket, .events = POLLIN},
            {.fd = relay->signals, .events = POLLIN},
        };
        if (poll(events, 3, witness_remembers(&relay->witness) ? WITNESS_GRACE_MS : -1) == 0)
            witness_forget(&relay->witness);
        if (events[0].revents)
            return;
        if (events[1].revents)
            witness_listen(&relay->witness);
        if (events[2].revents) {
            relay_signals(relay);
            look_at_job(relay);
            stop_with_job(relay);
        }
    }
}
