/* The remote end of tether.h. It holds the job's reservation for as long as the job runs. */
#include "cluster/agent.h"
#include "cluster/tether.h"
#include "job/job.h"
#include "node/kernel.h"
#include "sys/numbers.h"
#include "util/files.h"
#include "util/json.h"
#include "util/lines.h"
#include "util/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORD_DIR, WORD_LOG, WORD_ADMISSION, FIXED_WORDS };

/* A job's session may have other process groups than its own, such as that of `timeout`. */
static void signal_session(pid_t job, int number)
{
    if (kill(-job, number) < 0) /* it may not have its session yet */
        kill(job, number);
    AUTO_CLOSEDIR DIR *dir = opendir("/proc");
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && getsid(pid) == job && getpgid(pid) != job)
            kill(pid, number);
    }
}

/* Sends the job the signals that come on `input`, and our own. When that ends, the connection is
 * gone, and the job gets SIGHUP as it would from a terminal. */
static int deliver_signals(pid_t job, int signals, int input)
{
    int status = 0;
    struct pollfd events[] = {{signals, POLLIN, 0}, {input, POLLIN, 0}};
    while (waitpid(job, &status, WNOHANG) == 0) {
        char number = SIGCHLD;
        (void)poll(events, 2, -1);
        if (events[0].revents) {
            number = tether_next_signal(signals);
        } else if (events[1].revents && read(input, &number, 1) != 1) {
            number = SIGHUP;
            events[1].fd = -1;
        }
        if (number != SIGCHLD)
            signal_session(job, number);
    }
    return job_shell_status(status);
}

static int run_attached(char *const *command, int64_t token, const struct reporter *reporter)
{
    sigset_t mask;
    AUTO_CLOSE int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int signals = tether_block_signals(&mask);
    pid_t job = signals < 0 ? signals : tether_start(command, null, STDOUT_FILENO, &mask, reporter);
    int status = job < 0 ? EXIT_HITHER_FAILED : deliver_signals(job, signals, STDIN_FILENO);
    (void)signal(SIGPIPE, SIG_IGN);
    if (status == SSH_FAILED)
        dprintf(STDOUT_FILENO, "%s", tether_end_mark(token).text);
    return status;
}

/* A child takes over the reservation with the title, and closes `done` once the job has started.
 * It prints its own id, since it passes signals on to all of the job. */
static int run_in_child(char *const *command, int log, const char *log_name, int done,
                        const struct reporter *reporter)
{
    char host[HOST_NAME] = "";
    sigset_t mask;
    AUTO_CLOSE int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int signals = tether_block_signals(&mask);
    (void)setsid();
    dup2(null, STDIN_FILENO);
    dup2(log, STDERR_FILENO);
    pid_t job = signals < 0 ? signals : tether_start(command, null, log, &mask, reporter);
    if (job < 0)
        return EXIT_HITHER_FAILED;
    (void)signal(SIGPIPE, SIG_IGN);
    (void)gethostname(host, sizeof host - 1);
    dprintf(STDOUT_FILENO, "Started process %d on %s; its output goes to %s\n", getpid(),
            show(host).text, show(log_name).text);
    dup2(log, STDOUT_FILENO);
    (void)!write(done, "", 1);
    return deliver_signals(job, signals, -1);
}

static int run_detached(char *const *command, int log, const char *log_name,
                        const struct reporter *reporter)
{
    int ends[2];
    char byte = 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return EXIT_HITHER_FAILED;
    if (fork() == 0)
        _exit(run_in_child(command, log, log_name, ends[1], reporter));
    close(ends[1]);
    return read(ends[0], &byte, 1) == 1 ? EXIT_SUCCESS : EXIT_HITHER_FAILED;
}

/* As sbatch does, it takes a script from the working directory, and one that is not executable. */
static void add_interpreter(struct args *command, const char *script)
{
    char line[256];
    struct stat st;
    bool is_command = strchr(script, '/') && access(script, X_OK) == 0;
    if (is_command || stat(script, &st) < 0 || !S_ISREG(st.st_mode) ||
        kernel_read(line, sizeof line, "%s", script) < 0 || !starts_with(line, "#!"))
        return;
    line[strcspn(line, "\n")] = '\0';
    char *argument = trim(line + 2);
    const char *interpreter = strsep(&argument, " \t");
    args_add(command, interpreter, argument ? trim(argument) : NULL, NULL);
}

/* What follows the next "--", or NULL. */
static char **after_dashes(char **words)
{
    while (words && *words && strcmp(*words, "--") != 0)
        words++;
    return words && *words ? words + 1 : NULL;
}

/* Takes on the job's variables and directory, and copies its command, since argv will be lost. */
static int prepare(char **words, struct args *command, struct error *error)
{
    static const char self[] = "/proc/self/exe";
    char program[PATH_MAX];
    char **run = after_dashes(words + FIXED_WORDS), **job = after_dashes(run);
    command->failed |= !agent_set_variables(words + FIXED_WORDS);
    int code = agent_enter_dir(words[WORD_DIR]);
    if (code)
        return error_set(error, code, "cannot enter %.800s there: %s", words[WORD_DIR],
                         strerror(-code));
    if (!job || !*job)
        return error_set(error, -EINVAL, "it was sent no command");
    args_add(command, realpath(self, program) ? program : self, NULL);
    for (; run < job; run++)
        args_add(command, *run, NULL);
    add_interpreter(command, *job);
    args_append(command, job);
    return command->failed ? error_set(error, -ENOMEM, "it is out of memory") : 0;
}

/* CUDA numbers GPUs by their speed unless it is told to do so as nvidia-smi does. */
static bool hand_over_gpus(const struct needs *needs, const char *list)
{
    return needs->gpus == NEED_UNSTATED || (setenv("CUDA_VISIBLE_DEVICES", list, 1) == 0 &&
                                            setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1) == 0);
}

static int refuse(int code, const struct room *room, struct error *error)
{
    json_t *answer = code == -EBUSY ? json_pack("{so}", "room", room_json(room))
                                    : json_pack("{so}", "problem", json_text(error->text));
    return agent_send(answer, error) < 0 ? -EIO : EXIT_HITHER_FAILED;
}

int ssh_supervise(char **words, const struct reporter *reporter, struct error *error)
{
    struct admission admission;
    struct reservation reservation = {0};
    struct room room = {0};
    AUTO_ARGS struct args command = {0};
    if (!words[WORD_DIR] || !words[WORD_LOG] || !words[WORD_ADMISSION] ||
        !tether_parse_admission(words[WORD_ADMISSION], &admission))
        return error_set(error, -EINVAL,
                         "this host's hither, " HITHER_VERSION ", does not know the request");
    char log_name[PATH_MAX];
    snprintf(log_name, sizeof log_name, "%s", words[WORD_LOG]);
    int code = prepare(words, &command, error);
    code = code ? code : room_reserve(&admission, &reservation, &room, error);
    AUTO_CLOSE int log =
        code || !*log_name ? -1 : open(log_name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (!code && *log_name && log < 0)
        code = error_set(error, -EIO, "cannot write %.800s: %s", log_name, strerror(errno));
    const struct gpu_list gpus = gpus_list(reservation.gpus);
    if (!code &&
        (!hand_over_gpus(&admission.needs, gpus.text) || setenv(SUBMITTED_VARIABLE, "ssh", 1) < 0))
        code = error_set(error, -ENOMEM, "it is out of memory");
    if (code)
        return refuse(code, &room, error);
    char go = 0;
    json_int_t token = (json_int_t)hash_mix(time_now(), (uint64_t)getpid());
    json_t *answer =
        json_pack("{ss si sI}", "gpus", gpus.text, "pid", log < 0 ? getpid() : 0, "token", token);
    if ((code = agent_send(answer, error)))
        return code;
    if (read(STDIN_FILENO, &go, 1) != 1)
        return EXIT_HITHER_FAILED;
    return log < 0 ? run_attached(command.words.items, token, reporter)
                   : run_detached(command.words.items, log, log_name, reporter);
}
