#include "cluster/coprocess.h"

#include "node/kernel.h"
#include "util/array.h"
#include "util/files.h"
#include "util/quote.h"
#include "util/text.h"

#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHUNK = 16384, LONGEST_LINE = 32 * 1024 * 1024 };

void args_free(struct args *args)
{
    string_list_clear(&args->words);
}

void args_add(struct args *args, ...)
{
    va_list words;
    va_start(words, args);
    for (const char *word; (word = va_arg(words, const char *));)
        args->failed |= !string_list_add(&args->words, word);
    va_end(words);
}

void args_append(struct args *args, char *const *words)
{
    for (; words && *words; words++)
        args_add(args, *words, NULL);
}

void args_addf(struct args *args, const char *format, ...)
{
    char *word = NULL;
    va_list arguments;
    va_start(arguments, format);
    args->failed |=
        vasprintf(&word, format, arguments) < 0 || !string_list_take(&args->words, word);
    va_end(arguments);
}

void args_add_self(struct args *args)
{
    char self[PATH_MAX];
    (void)kernel_link(self, sizeof self, "/proc/self/exe");
    args_add(args, self, NULL);
}

char *args_quote(const struct args *args)
{
    return args->failed ? NULL : quote_words(args->words.items);
}

static bool is_hidden(const char *variable, const char *const *hidden)
{
    for (; hidden && *hidden; hidden++)
        if (starts_with(variable, *hidden + (**hidden == '!')))
            return **hidden != '!';
    return false;
}

static int spawn(char *const *argv, const char *const *hidden, int channel, int errors, pid_t *pid)
{
    AUTO(string_list_clear) struct string_list variables = {0};
    for (char **variable = environ; *variable; variable++)
        if (!is_hidden(*variable, hidden) && !string_list_add(&variables, *variable))
            return -ENOMEM;

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channel, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    int code = posix_spawnp(pid, argv[0], &actions, &attributes, argv, variables.items);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -code;
}

static int start(const struct args *args, const char *const *hidden, bool merges,
                 struct coprocess *out)
{
    int channel[2] = {-1, -1};
    int errors[2] = {-1, -1};
    pid_t pid = 0;
    (void)signal(SIGCHLD, SIG_DFL); /* exit statuses are lost while it is ignored */
    int code = args->failed ? -ENOMEM : 0;
    if (!code && (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0 ||
                  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, errors) < 0))
        code = -errno;
    if (!code)
        code = spawn(args->words.items, hidden, channel[1], merges ? channel[1] : errors[1], &pid);
    close_open(&channel[1]);
    close_open(&errors[1]);
    *out = (struct coprocess){.pid = code ? 0 : pid, .channel = channel[0], .errors = errors[0]};
    if (code)
        coprocess_close(out);
    return code;
}

int coprocess_start(const struct args *args, const char *const *hidden, struct coprocess *out)
{
    return start(args, hidden, false, out);
}

void coprocess_watch(const struct coprocess *child, struct pollfd events[static 2])
{
    events[0] = (struct pollfd){.fd = child->channel, .events = POLLIN};
    events[1] = (struct pollfd){.fd = child->errors, .events = POLLIN};
}

/* Closes the socket at its end. */
static size_t receive(int *fd, char *buffer, size_t size)
{
    ssize_t got = *fd < 0 ? 0 : recv(*fd, buffer, size, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        close_open(fd);
    return got > 0 ? (size_t)got : 0;
}

/* The number of reads is bounded, so that a program that floods stderr cannot hold us here. */
static void read_stderr(struct coprocess *child)
{
    char chunk[COPROCESS_STDERR / 2];
    char *tail = child->stderr_tail;
    size_t got;
    for (int reads = 0; reads < 64 && (got = receive(&child->errors, chunk, sizeof chunk));
         reads++) {
        size_t held = strlen(tail);
        size_t dropped = held + got < COPROCESS_STDERR ? 0 : held + got + 1 - COPROCESS_STDERR;
        memmove(tail, tail + dropped, held - dropped);
        snprintf(tail + held - dropped, got + 1, "%.*s", (int)got, chunk);
    }
}

static void read_stdout(struct coprocess *child)
{
    if (child->taken)
        memmove(child->output, child->output + child->taken, child->length -= child->taken);
    child->taken = 0;
    for (size_t got = CHUNK; got == CHUNK && child->channel >= 0;) {
        if (child->length > LONGEST_LINE ||
            !ARRAY_RESERVE(child->output, child->capacity, child->length + CHUNK))
            close_open(&child->channel);
        else
            child->length += got = receive(&child->channel, child->output + child->length, CHUNK);
    }
}

/* The end of its output would not do as the sign of its exit: an ssh that stays behind as a
 * ControlMaster keeps that open. It is reaped before the reads, so that no output is missed. */
bool coprocess_read(struct coprocess *child)
{
    if (child->pid && waitpid(child->pid, &child->status, WNOHANG) != 0)
        child->pid = 0;
    read_stderr(child);
    read_stdout(child);
    return !child->pid;
}

bool coprocess_poll(struct coprocess *child)
{
    struct pollfd events[2];
    coprocess_watch(child, events);
    (void)poll(events, 2, child->channel < 0 ? 1 : 50); /* the exit follows the end of the output */
    return coprocess_read(child);
}

char *coprocess_line(struct coprocess *child)
{
    if (child->taken == child->length)
        return NULL;
    char *line = child->output + child->taken;
    char *end = memchr(line, '\n', child->length - child->taken);
    if (!end)
        return NULL;
    *end = '\0';
    child->taken = (size_t)(end + 1 - child->output);
    return line;
}

void coprocess_close_input(struct coprocess *child)
{
    if (child->channel >= 0)
        (void)shutdown(child->channel, SHUT_WR);
}

const char *coprocess_last_error(struct coprocess *child, const char *fallback)
{
    char *tail = child->stderr_tail;
    size_t length = strlen(tail);
    while (length && strchr("\r\n .", tail[length - 1]))
        tail[--length] = '\0';
    const char *newline = strrchr(tail, '\n');
    return newline ? newline + 1 : length ? tail : fallback;
}

void coprocess_close(struct coprocess *child)
{
    close_open(&child->channel);
    close_open(&child->errors);
    if (child->pid)
        kill(-child->pid, SIGKILL);
    /* A process that hangs in a mount outlives even that, so the wait has a bound. */
    for (int tries = 0; child->pid && tries < 100 && !waitpid(child->pid, NULL, WNOHANG); tries++)
        usleep(2 * MILLISECOND);
    free(child->output);
    *child = (struct coprocess){.channel = -1, .errors = -1};
}

static int run(const struct args *args, const char *const *hidden, bool merges, usec_t timeout,
               struct string_list *lines, struct error *error)
{
    const char *program = args->words.count ? args->words.items[0] : "";
    AUTO(coprocess_close) struct coprocess child = {.channel = -1, .errors = -1};
    int code = start(args, hidden, merges, &child);
    if (code)
        return error_set(error, code, "%s: %s", program,
                         code == -ENOENT ? "command not found" : strerror(-code));
    coprocess_close_input(&child);
    bool has_exited = false;
    for (usec_t deadline = time_now() + timeout; !has_exited && time_until(deadline);) {
        has_exited = coprocess_poll(&child);
        for (const char *line; (line = coprocess_line(&child));)
            if (lines)
                (void)string_list_add(lines, line);
    }
    if (!has_exited)
        return error_set(error, -ETIMEDOUT, "%s does not answer", program);
    if (child.status == 0)
        return 0;
    const char *message = merges && lines && lines->count ? lines->items[lines->count - 1]
                                                          : coprocess_last_error(&child, NULL);
    return message ? error_set(error, -EIO, "%s", message)
                   : error_set(error, -EIO, "%s failed", program);
}

int coprocess_run(const struct args *args, const char *const *hidden, usec_t timeout,
                  struct string_list *lines, struct error *error)
{
    return run(args, hidden, false, timeout, lines, error);
}

int coprocess_run_merged(const struct args *args, const char *const *hidden, usec_t timeout,
                         struct string_list *lines, struct error *error)
{
    return run(args, hidden, true, timeout, lines, error);
}
