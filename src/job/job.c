#include "job/job.h"

#include "job/relay.h"
#include "util/cleanup.h"

#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct job {
    struct relay relay;
    sigset_t mask;             /* the signal mask that we were started with */
    struct sigaction on_child; /* and our action for SIGCHLD then */
};

struct command {
    char *const *argv;
    void (*in_child)(void *);
    void *context;
};

/* From here on every signal waits in a descriptor. Returns 0 or a negative errno. */
static int take_over_signals(struct job *job)
{
    sigset_t all;
    sigfillset(&all);
    job->relay.signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    if (job->relay.signals < 0)
        return -errno;
    sigprocmask(SIG_SETMASK, &all, &job->mask);
    /* While SIGCHLD is ignored, the kernel throws children's statuses away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &job->on_child);
    return 0;
}

/* Waits until the parent shuts `channel` down, and sends the errno back if the exec fails. */
static _Noreturn void become_job(const struct job *job, const struct command *command, int channel)
{
    char nothing = 0;
    (void)recv(channel, &nothing, 1, 0);
    if (command->in_child)
        command->in_child(command->context);
    sigaction(SIGCHLD, &job->on_child, NULL);
    sigprocmask(SIG_SETMASK, &job->mask, NULL);
    execvp(command->argv[0], command->argv);
    int error = errno;
    (void)send(channel, &error, sizeof error, MSG_NOSIGNAL);
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* The monitor starts after the job's fork, so it sees no signal that the job missed. It starts
 * before the exec, so it misses none that the job's program could have handled. */
static int await_exec(struct job *job, int channel)
{
    monitor_start(&job->relay.monitor);
    shutdown(channel, SHUT_WR);
    relay_until(&job->relay, channel); /* an exec from slow storage can take a long time */
    int error = 0;
    if (recv(channel, &error, sizeof error, MSG_DONTWAIT) != sizeof error)
        return 0;
    relay_until(&job->relay, -1);
    monitor_stop(&job->relay.monitor);
    return -error;
}

static int launch(struct job *job, const struct command *command)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -errno;
    job->relay.job = fork();
    if (job->relay.job == 0) {
        close(ends[0]);
        become_job(job, command, ends[1]);
    }
    int error = job->relay.job < 0 ? -errno : 0;
    close(ends[1]);
    if (!error)
        error = await_exec(job, ends[0]);
    close(ends[0]);
    return error;
}

int job_start(char *const argv[], void (*in_child)(void *), void *context, struct job **out)
{
    AUTO_FREE struct job *job = calloc(1, sizeof *job);
    if (!job)
        return -ENOMEM;
    int error = take_over_signals(job);
    if (error)
        return error;
    error = launch(job, &(struct command){argv, in_child, context});
    if (error) {
        close(job->relay.signals);
        sigprocmask(SIG_SETMASK, &job->mask, NULL);
        return error;
    }
    *out = TAKE(job);
    return 0;
}

pid_t job_pid(const struct job *job)
{
    return job->relay.job;
}

pid_t job_monitor_pid(const struct job *job)
{
    return job->relay.monitor.pid;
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
            job->relay.terminated_at = time_now();
    sigprocmask(SIG_UNBLOCK, &wanted, NULL);
}

int job_finish(struct job *job, usec_t *terminated_at)
{
    relay_until(&job->relay, -1);
    monitor_stop(&job->relay.monitor);
    close(job->relay.signals);
    become_interruptible(job);
    int status = job->relay.status;
    if (terminated_at)
        *terminated_at = job->relay.terminated_at;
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
