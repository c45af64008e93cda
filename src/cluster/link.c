#include "cluster/link.h"

#include "util/array.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/text.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PIECE = 16384, LONGEST_LINE = 32 * 1024 * 1024 };

static bool is_hidden(const char *variable, const char *const *hidden)
{
    for (; hidden && *hidden; hidden++) {
        const char *start = *hidden + (**hidden == '!');
        if (starts_with(variable, start))
            return **hidden != '!';
    }
    return false;
}

static int spawn(char *const *argv, const char *const *hidden, int channel, int errors, pid_t *pid)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **variables = (char **)calloc(count + 1, sizeof *variables);
    if (!variables)
        return -ENOMEM;
    for (size_t i = 0, kept = 0; i < count; i++)
        if (!is_hidden(environ[i], hidden))
            variables[kept++] = environ[i];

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
    int error = posix_spawnp(pid, argv[0], &actions, &attributes, argv, variables);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    free((void *)variables);
    return -error;
}

int link_start(char *const *argv, const char *const *hidden, struct link *out)
{
    int channel[2] = {-1, -1};
    int errors[2] = {-1, -1};
    pid_t pid = 0;
    (void)signal(SIGCHLD, SIG_DFL); /* if it is ignored, statuses are lost */
    int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0 ||
                        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, errors) < 0
                    ? -errno
                    : spawn(argv, hidden, channel[1], errors[1], &pid);
    close_open(&channel[1]);
    close_open(&errors[1]);
    *out = (struct link){.pid = error ? 0 : pid, .channel = channel[0], .errors = errors[0]};
    if (error)
        link_close(out);
    return error;
}

void link_watch(const struct link *link, struct pollfd events[static 2])
{
    events[0] = (struct pollfd){.fd = link->channel, .events = POLLIN};
    events[1] = (struct pollfd){.fd = link->errors, .events = POLLIN};
}

static size_t receive(int *fd, char *buffer, size_t size)
{
    ssize_t got = *fd < 0 ? 0 : recv(*fd, buffer, size, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        close_open(fd);
    return got > 0 ? (size_t)got : 0;
}

void link_listen(struct link *link)
{
    enum { HALF = LINK_COMPLAINT / 2 };
    char piece[HALF];
    size_t got;
    for (int turn = 0; turn < 64 && (got = receive(&link->errors, piece, sizeof piece)); turn++) {
        size_t held = strlen(link->complaint);
        size_t dropped = held + got < LINK_COMPLAINT ? 0 : held + got + 1 - LINK_COMPLAINT;
        memmove(link->complaint, link->complaint + dropped, held - dropped);
        snprintf(link->complaint + held - dropped, got + 1, "%.*s", (int)got, piece);
    }
    if (link->taken)
        memmove(link->text, link->text + link->taken, link->length -= link->taken);
    link->taken = 0;
    do {
        if (link->length > LONGEST_LINE ||
            !ARRAY_RESERVE(link->text, link->capacity, link->length + PIECE))
            close_open(&link->channel);
        else
            link->length += got = receive(&link->channel, link->text + link->length, PIECE);
    } while (got == PIECE && link->channel >= 0);
}

char *link_line(struct link *link)
{
    if (link->taken == link->length)
        return NULL;
    char *line = link->text + link->taken;
    char *end = memchr(line, '\n', link->length - link->taken);
    if (!end)
        return NULL;
    *end = '\0';
    link->taken = (size_t)(end + 1 - link->text);
    return line;
}

bool link_send(struct link *link, const char *line)
{
    ssize_t length = (ssize_t)strlen(line);
    return send(link->channel, line, (size_t)length, MSG_DONTWAIT | MSG_NOSIGNAL) == length &&
           send(link->channel, "\n", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

void link_hang_up(struct link *link)
{
    if (link->channel >= 0)
        (void)shutdown(link->channel, SHUT_WR);
}

/* Not the end of its output, which an ssh that stays behind as a master keeps open. */
bool link_is_over(struct link *link)
{
    if (link->pid && waitpid(link->pid, &link->status, WNOHANG) != 0) {
        link->pid = 0;
        link_listen(link);
    }
    return !link->pid;
}

const char *link_last_words(struct link *link)
{
    size_t length = strlen(link->complaint);
    while (length && strchr("\r\n .", link->complaint[length - 1]))
        link->complaint[--length] = '\0';
    const char *newline = strrchr(link->complaint, '\n');
    return newline ? newline + 1 : link->complaint;
}

void link_close(struct link *link)
{
    close_open(&link->channel);
    close_open(&link->errors);
    if (link->pid)
        kill(-link->pid, SIGKILL);
    for (int tries = 0; link->pid && tries < 100 && waitpid(link->pid, NULL, WNOHANG) == 0; tries++)
        usleep(2000);
    free(link->text);
    link->text = NULL;
    link->pid = 0;
    link->length = link->taken = link->capacity = 0;
}

bool link_ask(char *const *argv, const char *const *hidden, double seconds,
              struct string_list *lines, char problem[static LINK_COMPLAINT])
{
    struct link link;
    int error = link_start(argv, hidden, &link);
    if (error) {
        snprintf(problem, LINK_COMPLAINT, "%s: %s", argv[0],
                 error == -ENOENT ? "command not found" : strerror(-error));
        return false;
    }
    link_hang_up(&link);
    bool over = false;
    for (double deadline = clock_now() + seconds; !over && clock_now() < deadline;) {
        struct pollfd events[2];
        link_watch(&link, events);
        (void)poll(events, 2, link.channel < 0 ? 1 : 50);
        link_listen(&link);
        over = link_is_over(&link);
        for (const char *line; (line = link_line(&link));)
            if (lines)
                (void)string_list_add(lines, line);
    }
    const char *words = link_last_words(&link);
    if (!over || !*words)
        snprintf(problem, LINK_COMPLAINT, "%s %s", argv[0], over ? "failed" : "does not answer");
    else
        snprintf(problem, LINK_COMPLAINT, "%s", words);
    link_close(&link);
    return over && link.status == 0;
}
