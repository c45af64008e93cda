#include "cluster/tether.h"

#include "cluster/agent.h"
#include "job/child.h"
#include "job/job.h"
#include "sys/numbers.h"
#include "util/files.h"
#include "util/json.h"
#include "util/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* It covers a login, nvidia-smi and the wait for the host's lock. */
enum { ANSWER_TIMEOUT = 40 * SECOND };

/* Signals that are closer than this are one request, as when `timeout` also signals its group. */
enum { REPEAT_INTERVAL = SECOND };

/* The members of ADMISSION, in which -1 stands for a need that was not stated. */
static const char *const terms[] = {"cpus=", ",mem=", ",gpus=", ",least-free=", ",others="};
enum { TERMS = sizeof terms / sizeof *terms };

void tether_add_admission(struct args *args, const struct admission *admission)
{
    const struct needs *needs = &admission->needs;
    args_addf(args, "%s%" PRId64 "%s%" PRId64 "%s%" PRId64 "%s%" PRId64 "%s%" PRId64, terms[0],
              (int64_t)needs->cpus, terms[1], (int64_t)needs->memory, terms[2],
              (int64_t)needs->gpus, terms[3], admission->least_free_cpus, terms[4],
              admission->other_cpus);
}

bool tether_parse_admission(const char *word, struct admission *out)
{
    int64_t values[TERMS];
    for (size_t i = 0; i < TERMS; i++) {
        char *end = NULL;
        if (!starts_with(word, terms[i]))
            return false;
        values[i] = strtoll(word + strlen(terms[i]), &end, 10);
        word = end;
    }
    *out = (struct admission){
        {(uint64_t)values[0], (uint64_t)values[1], (uint64_t)values[2]}, values[3], values[4]};
    return !*word;
}

struct end_mark tether_end_mark(int64_t token)
{
    struct end_mark mark;
    snprintf(mark.text, sizeof mark.text, "\377hither-%016" PRIx64, (uint64_t)token);
    return mark;
}

int tether_block_signals(sigset_t *old_mask)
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

char tether_next_signal(int signals)
{
    struct signalfd_siginfo info;
    return (char)(read(signals, &info, sizeof info) == sizeof info ? info.ssi_signo : SIGCHLD);
}

/* glibc 2.17's posix_spawn cannot make a session. */
pid_t tether_start(char *const *argv, int input, int output, const sigset_t *mask,
                   const struct reporter *reporter)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? -errno : pid;
    (void)setsid();
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    if (mask)
        sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(argv[0], argv);
    reporter->say("cannot run %s: %s", show(argv[0]).text, strerror(errno));
    _exit(EXIT_HITHER_FAILED);
}

/* Skips what a login script prints. Nothing follows the answer until the job starts. */
static int read_answer(int fd, json_t **out, struct error *error)
{
    char line[4096];
    size_t length = 0;
    for (usec_t deadline = time_now() + ANSWER_TIMEOUT; !*out;) {
        struct timespec left = usec_to_timespec(time_until(deadline));
        if (!time_until(deadline))
            return error_set(error, -ETIMEDOUT, "it did not answer in time");
        if (ppoll(&(struct pollfd){fd, POLLIN, 0}, 1, &left, NULL) < 1)
            continue;
        if (read(fd, &line[length], 1) != 1)
            return error_set(error, -ECONNRESET, "ssh failed before the job had started");
        if (line[length] == '\n' || ++length == sizeof line - 1) {
            line[length] = '\0';
            length = 0;
            *out = agent_parse_line(line);
        }
    }
    return 0;
}

static int cannot_start_ssh(struct error *error, int code)
{
    return error_set(error, code, "cannot start ssh: %s", strerror(-code));
}

int tether_open(char *const *argv, const struct reporter *reporter, struct tether *out,
                struct room *room, struct error *error)
{
    int input[2] = {-1, -1}, output[2] = {-1, -1};
    (void)signal(SIGCHLD, SIG_DFL);
    bool has_ends = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input) == 0 &&
                    pipe2(output, O_CLOEXEC) == 0;
    pid_t ssh = has_ends ? tether_start(argv, input[1], output[1], NULL, reporter) : -errno;
    close_open(&input[1]);
    close_open(&output[1]);
    *out = (struct tether){ssh < 0 ? 0 : ssh, .input = input[0], .output = output[0]};
    json_auto_t *answer = NULL;
    int code = ssh < 0 ? cannot_start_ssh(error, ssh) : read_answer(out->output, &answer, error);
    if (code)
        return code;
    if (json_object_get(answer, "room")) {
        *room = room_parse(json_object_get(answer, "room"));
        return -EBUSY;
    }
    out->supervisor = (pid_t)json_get_integer(answer, "pid");
    out->mark = tether_end_mark(json_get_integer(answer, "token"));
    json_get_text(answer, "gpus", out->gpus.text, sizeof out->gpus.text);
    json_get_text(answer, "problem", error->text, sizeof error->text);
    return *error->text ? -EREMOTEIO : 0;
}

void tether_close(struct tether *tether)
{
    if (tether->ssh) {
        kill(tether->ssh, SIGKILL);
        (void)waitpid(tether->ssh, NULL, 0);
    }
    close_open(&tether->input);
    close_open(&tether->output);
    tether->ssh = 0;
}

/* How the relay exits. */
enum { RELAY_SAW_NO_MARK, RELAY_SAW_MARK, RELAY_LOST_READER };

static void relay_write(const char *bytes, size_t size)
{
    while (size) {
        ssize_t put = write(STDOUT_FILENO, bytes, size);
        if (put >= 0) {
            bytes += put;
            size -= (size_t)put;
        } else if (errno == EAGAIN || errno == EINTR) {
            (void)poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, -1);
        } else {
            _exit(RELAY_LOST_READER);
        }
    }
}

/* Copies to stdout all but the mark. Bytes that may be its start are kept until more come. */
static int relay_output(int from, const char *mark)
{
    static char buffer[1 << 16];
    const size_t length = strlen(mark);
    int ending = RELAY_SAW_NO_MARK;
    size_t kept = 0;
    for (ssize_t got; (got = read(from, buffer + kept, sizeof buffer - kept)) > 0;) {
        size_t size = kept + (size_t)got;
        char *found = memmem(buffer, size, mark, length);
        if (found) {
            size -= length;
            memmove(found, found + length, size - (size_t)(found - buffer));
            ending = RELAY_SAW_MARK;
        }
        kept = size < length ? size : length - 1;
        while (kept && memcmp(buffer + size - kept, mark, kept) != 0)
            kept--;
        relay_write(buffer, size - kept);
        memmove(buffer, buffer + size - kept, kept);
    }
    relay_write(buffer, kept);
    return ending;
}

/* A child does this, so that a reader who stops reading does not hold up signals. If the reader
 * goes, so does the child, and ssh finds its output closed. */
static pid_t start_relay(const struct tether *tether)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? -errno : pid;
    rename_process("hither-relay");
    close_from(STDERR_FILENO, &tether->output, 1);
    _exit(relay_output(tether->output, tether->mark.text));
}

/* Returns ssh's wait status, or that of the signal that has made us give it up. */
static int pass_signals_on(struct tether *tether, int signals)
{
    int status = 0;
    bool is_interrupted = false;
    usec_t repeats_from = FOREVER;
    while (waitpid(tether->ssh, &status, WNOHANG) == 0) {
        char number = tether_next_signal(signals);
        if (number == SIGCHLD)
            continue;
        (void)send(tether->input, &number, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
        is_interrupted |= number == SIGINT;
        if (number != SIGINT && number != SIGTERM && number != SIGHUP)
            continue;
        if (time_now() >= repeats_from) {
            tether_close(tether);
            tether->is_lost = true;
            return W_EXITCODE(0, number);
        }
        repeats_from = min_u64(repeats_from, time_now() + REPEAT_INTERVAL);
    }
    tether->ssh = 0;
    bool died_of_it = is_interrupted && job_shell_status(status) == 128 + SIGINT;
    tether->is_lost = WIFSIGNALED(status);
    return died_of_it ? W_EXITCODE(0, SIGINT) : status;
}

int tether_follow(struct tether *tether, struct error *error)
{
    sigset_t mask;
    AUTO_CLOSE int signals = tether_block_signals(&mask);
    pid_t relay = signals < 0 ? signals : start_relay(tether);
    if (relay < 0)
        return error_set(error, relay, "cannot submit: %s", strerror(-relay));
    close_open(&tether->output);
    (void)send(tether->input, "\n", 1, MSG_NOSIGNAL);
    int status = pass_signals_on(tether, signals), ending = 0;
    if (tether->is_lost)
        kill(relay, SIGKILL);
    while (waitpid(relay, &ending, WNOHANG) == 0)
        if (tether_next_signal(signals) != SIGCHLD)
            kill(relay, SIGKILL);
    tether->is_lost |=
        status == W_EXITCODE(SSH_FAILED, 0) && ending == W_EXITCODE(RELAY_SAW_NO_MARK, 0);
    return status;
}
