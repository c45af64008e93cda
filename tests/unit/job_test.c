/* Real processes on a real terminal:  this test -> a shell -> the stand-in for hither -> the job.
 * The job is this program again, and reports each signal that it gets. */
#include "job/job.h"

#include "sandbox.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { REPORT_FD = 40, PATIENCE_MS = 20000, JOB_STATUS = 42, NO_STATUS = 99 };

/* Orders to the job. Signals arrive lowest first, so a MARK comes after all that was sent before.
 */
#define MARK SIGRTMAX
#define FINISH (SIGRTMAX - 1)
#define LEAVE_GROUP (SIGRTMAX - 2)

static struct {
    int terminal, reports, statuses;
    pid_t shell, stand_in, job;
} scene;

static void send_int(int descriptor, int value)
{
    if (write(descriptor, &value, sizeof value) != sizeof value)
        _exit(NO_STATUS);
}

static int receive_int(int descriptor)
{
    int value = 0;
    assert_int_equal(poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, PATIENCE_MS), 1);
    assert_int_equal(read(descriptor, &value, sizeof value), sizeof value);
    return value;
}

static _Noreturn void be_job(void)
{
    sigset_t wanted;
    sigfillset(&wanted);
    sigdelset(&wanted, SIGTSTP);
    sigdelset(&wanted, SIGALRM);
    sigprocmask(SIG_SETMASK, &wanted, NULL);
    alarm(60); /* in case a test fails and leaves us behind */
    send_int(REPORT_FD, getpid());
    for (;;) {
        siginfo_t info;
        int number = sigwaitinfo(&wanted, &info);
        if (number == FINISH)
            _exit(JOB_STATUS);
        if (number == LEAVE_GROUP)
            setpgid(0, 0);
        if (number > 0)
            send_int(REPORT_FD, info.si_code == SI_QUEUE ? info.si_value.sival_int : number);
    }
}

static void reset_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
}

static _Noreturn void be_stand_in(const char *const argv[], void (*in_child)(void *))
{
    char context[] = "from the caller";
    struct job *job = NULL;
    int error =
        job_start(&(struct job_command){(char *const *)argv, in_child, context, NULL}, &job);
    _exit(error ? -error : job_exit_code(job_finish(job, NULL)));
}

/* Runs the stand-in in the foreground of `terminal`. Reports its pid, then each wait status. */
static _Noreturn void be_shell(const char *terminal, int statuses)
{
    setsid();
    int controlling = open(terminal, O_RDWR | O_CLOEXEC);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGTTOU, SIG_IGN);
        setpgid(0, 0);
        tcsetpgrp(controlling, getpid());
        reset_signals();
        be_stand_in((const char *[]){"/proc/self/exe", "job", NULL}, NULL);
    }
    send_int(statuses, child);
    int status = 0;
    while (waitpid(child, &status, WUNTRACED) == child)
        send_int(statuses, status);
    pause(); /* a shell that left would hang the terminal up */
    _exit(0);
}

static int start_scene(void **state)
{
    (void)state;
    int reports[2] = {-1, -1};
    int statuses[2] = {-1, -1};
    scene.terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    assert_int_equal(unlockpt(scene.terminal), 0);
    assert_int_equal(pipe2(reports, O_CLOEXEC), 0);
    assert_int_equal(pipe2(statuses, O_CLOEXEC), 0);
    scene.shell = fork();
    if (scene.shell == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(reports[1], REPORT_FD);
        be_shell(ptsname(scene.terminal), statuses[1]);
    }
    close(reports[1]);
    close(statuses[1]);
    scene.reports = reports[0];
    scene.statuses = statuses[0];
    scene.stand_in = receive_int(scene.statuses);
    scene.job = receive_int(scene.reports);
    return 0;
}

static int end_scene(void **state)
{
    (void)state;
    kill(scene.shell, SIGKILL);
    waitpid(scene.shell, NULL, 0);
    close(scene.terminal);
    close(scene.reports);
    close(scene.statuses);
    return 0;
}

static void assert_nothing_more(void)
{
    kill(scene.stand_in, MARK);
    assert_int_equal(receive_int(scene.reports), MARK);
}

static void assert_got_once(int number)
{
    assert_int_equal(receive_int(scene.reports), number);
    assert_nothing_more();
}

static void assert_finishes(void)
{
    kill(scene.job, FINISH);
    assert_int_equal(receive_int(scene.statuses), W_EXITCODE(JOB_STATUS, 0));
}

static void type(char key)
{
    assert_int_equal(write(scene.terminal, &key, 1), 1);
}

/* The start of /proc/PID/NAME, good until the next call; "" if there is no such file. */
static const char *proc_text(pid_t pid, const char *name)
{
    static char text[4096];
    snprintf(text, sizeof text, "/proc/%d/%s", pid, name);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    memset(text, 0, sizeof text);
    if (file >= 0 && read(file, text, sizeof text - 1) < 0)
        text[0] = '\0';
    if (file >= 0)
        close(file);
    return text;
}

static pid_t find_monitor(void)
{
    assert_nothing_more(); /* by now it has set itself up */
    char parent[32];
    snprintf(parent, sizeof parent, "PPid:\t%d\n", scene.stand_in);
    pid_t monitor = 0;
    DIR *all = opendir("/proc");
    for (const struct dirent *entry = readdir(all); entry; entry = readdir(all)) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid != scene.job && strstr(proc_text(pid, "status"), parent))
            monitor = pid;
    }
    closedir(all);
    assert_true(monitor > 0);
    return monitor;
}

static void await_death(pid_t pid)
{
    for (int waited = 0; *proc_text(pid, "cmdline"); waited++) {
        assert_true(waited < PATIENCE_MS);
        usleep(1000);
    }
}

static void await_sleep(pid_t pid)
{
    for (int waited = 0; !strstr(proc_text(pid, "status"), "S (sleeping)"); waited++) {
        assert_true(waited < PATIENCE_MS);
        usleep(1000);
    }
}

static void signals_to_us_alone_are_forwarded(void **state)
{
    (void)state;
    const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,  SIGUSR2,
                           SIGPIPE, SIGCHLD, SIGCONT, SIGXCPU, SIGWINCH, SIGRTMIN};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        kill(scene.stand_in, numbers[i]);
        assert_got_once(numbers[i]);
    }
    assert_finishes();
}

static void queued_signals_keep_their_order_and_values(void **state)
{
    (void)state;
    for (int value = 1000; value < 1100; value++)
        sigqueue(scene.stand_in, SIGRTMIN, (union sigval){.sival_int = value});
    for (int value = 1000; value < 1100; value++)
        assert_int_equal(receive_int(scene.reports), value);
    assert_finishes();
}

static void a_signal_to_the_group_arrives_once(void **state)
{
    (void)state;
    killpg(scene.stand_in, SIGTERM);
    assert_got_once(SIGTERM);
    kill(scene.stand_in, SIGTERM);
    assert_got_once(SIGTERM);
    for (int i = 0; i < 100; i++)
        killpg(scene.stand_in, SIGRTMIN);
    for (int i = 0; i < 100; i++)
        assert_int_equal(receive_int(scene.reports), SIGRTMIN);
    assert_nothing_more();
    assert_finishes();
}

/* The monitor stands still while the signals go out, so that the pace of this test does not matter.
 */
static void a_signal_to_every_process_arrives_once(void **state)
{
    (void)state;
    pid_t monitor = find_monitor();
    kill(monitor, SIGSTOP);
    kill(scene.stand_in, SIGUSR1);
    kill(scene.job, SIGUSR1);
    kill(monitor, SIGUSR1);
    assert_int_equal(receive_int(scene.reports), SIGUSR1);
    kill(monitor, SIGCONT);
    assert_nothing_more();
    assert_finishes();
}

static void what_only_the_monitor_got_is_forgotten(void **state)
{
    (void)state;
    pid_t monitor = find_monitor();
    kill(monitor, SIGUSR1);
    await_sleep(monitor);        /* it has reported the signal, */
    await_sleep(scene.stand_in); /* the grace time has begun, */
    usleep(500000);
    await_sleep(scene.stand_in); /* and its end has been acted on */
    kill(scene.stand_in, SIGUSR1);
    assert_got_once(SIGUSR1);
    assert_finishes();
}

static void ctrl_c_arrives_once(void **state)
{
    (void)state;
    type('C' - '@');
    assert_got_once(SIGINT);
    assert_finishes();
}

static void ctrl_z_stops_both_and_fg_resumes_them(void **state)
{
    (void)state;
    for (int round = 0; round < 2; round++) {
        type('Z' - '@');
        assert_int_equal(receive_int(scene.statuses), W_STOPCODE(SIGTSTP));
        assert_contains(proc_text(scene.job, "status"), "T (stopped)");
        killpg(scene.stand_in, SIGCONT);
        assert_got_once(SIGCONT);
    }
    assert_finishes();
}

static void stop_and_cont_to_us_alone_are_passed_on(void **state)
{
    (void)state;
    kill(scene.stand_in, SIGTSTP);
    assert_int_equal(receive_int(scene.statuses), W_STOPCODE(SIGTSTP));
    assert_contains(proc_text(scene.job, "status"), "T (stopped)");
    kill(scene.stand_in, SIGCONT);
    assert_got_once(SIGCONT);
    assert_finishes();
}

static void pausing_only_the_job_leaves_us_running(void **state)
{
    (void)state;
    kill(scene.job, SIGSTOP);
    kill(scene.stand_in, SIGCONT);
    assert_got_once(SIGCONT);
    assert_finishes();
}

static void a_job_outside_our_group_gets_its_signals(void **state)
{
    (void)state;
    assert_int_equal(getpgid(scene.job), scene.stand_in);
    kill(scene.job, LEAVE_GROUP);
    assert_got_once(LEAVE_GROUP);
    type('C' - '@');
    assert_got_once(SIGINT);
    assert_finishes();
}

static void signals_are_forwarded_without_a_monitor(void **state)
{
    (void)state;
    kill(find_monitor(), SIGKILL);
    kill(scene.stand_in, SIGTERM);
    assert_got_once(SIGTERM);
    assert_finishes();
}

static void the_monitor_has_nothing_of_ours(void **state)
{
    (void)state;
    pid_t monitor = find_monitor();
    assert_string_equal(proc_text(monitor, "comm"), "signal-monitor\n");
    assert_null(memmem(proc_text(monitor, "cmdline"), 4096, "job_test", strlen("job_test")));
    assert_string_not_equal(proc_text(scene.stand_in, "fdinfo/40"), "");
    assert_string_equal(proc_text(monitor, "fdinfo/40"), "");
    assert_finishes();
}

static void the_job_outlives_us_and_the_monitor_does_not(void **state)
{
    (void)state;
    pid_t monitor = find_monitor();
    kill(scene.stand_in, SIGKILL);
    assert_int_equal(receive_int(scene.statuses), W_EXITCODE(0, SIGKILL));
    await_death(monitor);
    kill(scene.job, MARK);
    assert_int_equal(receive_int(scene.reports), MARK);
    kill(scene.job, FINISH);
}

/* The wait status of a stand-in that runs `argv` after `prepare`. A failed start exits with errno.
 */
static int status_of(const char *const argv[], void (*prepare)(void), void (*in_child)(void *))
{
    pid_t child = fork();
    if (child == 0) {
        reset_signals();
        if (prepare)
            prepare();
        be_stand_in(argv, in_child);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

#define SHELL(script) ((const char *[]){"sh", "-c", script, NULL})

static void the_status_is_the_jobs(void **state)
{
    (void)state;
    assert_int_equal(status_of(SHELL("exit 3"), NULL, NULL), W_EXITCODE(3, 0));
    assert_int_equal(status_of(SHELL("kill -TERM $$"), NULL, NULL), W_EXITCODE(128 + SIGTERM, 0));
    assert_int_equal(status_of(SHELL("kill -INT $$"), NULL, NULL), W_EXITCODE(0, SIGINT));
}

static void a_failed_exec_gives_its_errno(void **state)
{
    (void)state;
    write_file("text", "exit 5\n");
    assert_int_equal(status_of((const char *[]){"./none", NULL}, NULL, NULL),
                     W_EXITCODE(ENOENT, 0));
    assert_int_equal(status_of((const char *[]){"./text", NULL}, NULL, NULL),
                     W_EXITCODE(EACCES, 0));
}

static void block_and_ignore(void)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    signal(SIGHUP, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
}

static void the_mask_and_ignored_signals_are_inherited(void **state)
{
    (void)state;
    char text[4096];
    int original = begin_capture(STDOUT_FILENO);
    int status =
        status_of((const char *[]){"cat", "/proc/self/status", NULL}, block_and_ignore, NULL);
    end_capture(STDOUT_FILENO, original, text, sizeof text);
    assert_int_equal(status, 0);
    assert_contains(text, "SigBlk:\t0000000000000200\n");
    assert_contains(text, "0010001\nSigCgt:");
}

static void close_standard_descriptors(void)
{
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        close(descriptor);
}

static void closed_descriptors_stay_closed(void **state)
{
    (void)state;
    const char *const *argv = SHELL("cd /proc/$$/fd && ! [ -L 0 -o -L 1 -o -L 2 ] && exit 4");
    assert_int_equal(status_of(argv, close_standard_descriptors, NULL), W_EXITCODE(4, 0));
}

static void export_context(void *context)
{
    setenv("CONTEXT", context, 1);
}

static void the_caller_acts_in_the_child(void **state)
{
    (void)state;
    const char *const *argv = SHELL("[ \"$CONTEXT\" = 'from the caller' ]");
    assert_int_equal(status_of(argv, NULL, export_context), 0);
}

static void other_children_are_left_to_the_caller(void **state)
{
    (void)state;
    pid_t other = fork();
    if (other == 0)
        _exit(6);
    struct job *job = NULL;
    assert_int_equal(job_start(&(struct job_command){.argv = (char *const *)SHELL("exit 7")}, &job),
                     0);
    assert_int_not_equal(job_pid(job), other);
    assert_int_equal(job_finish(job, NULL), W_EXITCODE(7, 0));
    int status = 0;
    assert_int_equal(wait(&status), other);
    assert_int_equal(status, W_EXITCODE(6, 0));
    assert_int_equal(wait(&status), -1);
}

#define scene_test(test) cmocka_unit_test_setup_teardown(test, start_scene, end_scene)

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "job") == 0)
        be_job();
    const struct CMUnitTest tests[] = {
        scene_test(signals_to_us_alone_are_forwarded),
        scene_test(queued_signals_keep_their_order_and_values),
        scene_test(a_signal_to_the_group_arrives_once),
        scene_test(a_signal_to_every_process_arrives_once),
        scene_test(what_only_the_monitor_got_is_forgotten),
        scene_test(ctrl_c_arrives_once),
        scene_test(ctrl_z_stops_both_and_fg_resumes_them),
        scene_test(stop_and_cont_to_us_alone_are_passed_on),
        scene_test(pausing_only_the_job_leaves_us_running),
        scene_test(a_job_outside_our_group_gets_its_signals),
        scene_test(signals_are_forwarded_without_a_monitor),
        scene_test(the_monitor_has_nothing_of_ours),
        scene_test(the_job_outlives_us_and_the_monitor_does_not),
        sandboxed_test(the_status_is_the_jobs),
        sandboxed_test(a_failed_exec_gives_its_errno),
        sandboxed_test(the_mask_and_ignored_signals_are_inherited),
        sandboxed_test(closed_descriptors_stay_closed),
        sandboxed_test(the_caller_acts_in_the_child),
        sandboxed_test(other_children_are_left_to_the_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
