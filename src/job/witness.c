#include "job/witness.h"

#include "job/disguise.h"
#include "util/files.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Every message is one byte. The witness sends signal numbers, and answers any byte from us with
 * UP_TO_DATE once it has reported all that it has. */
enum { UP_TO_DATE = 0 };

/* How long that answer may take on a crowded node, before we go on without it. */
enum { PATIENCE_MS = 1000 };

static bool send_byte(int socket, uint8_t byte)
{
    return send(socket, &byte, 1, MSG_NOSIGNAL) == 1;
}

/* The child's whole life. It ends when the socket closes, so also when we are killed. */
static void testify(int socket)
{
    disguise_as("signal-witness");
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

void witness_start(struct witness *witness)
{
    *witness = (struct witness){.socket = -1};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        testify(ends[1]);
        _exit(0);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return;
    }
    witness->pid = pid;
    witness->socket = ends[0];
}

void witness_stop(struct witness *witness)
{
    close_open(&witness->socket);
    if (witness->pid > 0) {
        kill(witness->pid, SIGKILL); /* it may have been stopped, and so not notice the socket */
        (void)TEMP_FAILURE_RETRY(waitpid(witness->pid, NULL, 0));
    }
    witness->pid = 0;
}

void witness_listen(struct witness *witness)
{
    uint8_t numbers[256];
    ssize_t count = recv(witness->socket, numbers, sizeof numbers, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        close_open(&witness->socket);
    for (ssize_t i = 0; i < count; i++)
        if (numbers[i] < NSIG)
            witness->reported[numbers[i]]++;
}

bool witness_remembers(const struct witness *witness)
{
    for (int number = 1; number < NSIG; number++)
        if (witness->reported[number])
            return true;
    return false;
}

void witness_forget(struct witness *witness)
{
    memset(witness->reported, 0, sizeof witness->reported);
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t witness_deadline(void)
{
    return now_ms() + WITNESS_GRACE_MS;
}

/* Waits until `message` has come, and uses it up. */
static bool await(struct witness *witness, int message, int64_t deadline)
{
    while (!witness->reported[message]) {
        int64_t left = deadline - now_ms();
        if (witness->socket < 0 || left <= 0)
            return false;
        struct pollfd event = {.fd = witness->socket, .events = POLLIN};
        if (poll(&event, 1, (int)left) > 0)
            witness_listen(witness);
    }
    witness->reported[message]--;
    return true;
}

bool witness_saw(struct witness *witness, int number, int64_t deadline)
{
    if (await(witness, number, deadline))
        return true;
    /* Silence may only mean that the witness has had no turn on a CPU, so ask. */
    witness->reported[UP_TO_DATE] = 0;
    if (witness->socket >= 0 && send_byte(witness->socket, UP_TO_DATE))
        (void)await(witness, UP_TO_DATE, now_ms() + PATIENCE_MS);
    return await(witness, number, deadline);
}
