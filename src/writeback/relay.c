#include "writeback/relay.h"

#include "job/child.h"
#include "sys/cleanup.h"
#include "sys/numbers.h"
#include "util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum { BUFFER = MIB, IDLE_AFTER = 100 * MILLISECOND };

/* Whole lines go out together where they can, since other programs may write to the same pipe. */
static bool pass_on(int to, const char *data, size_t size)
{
    while (size) {
        size_t piece = min_u64(size, PIPE_BUF);
        const char *line_end = piece < size ? memrchr(data, '\n', piece) : NULL;
        ssize_t done = write(to, data, line_end ? (size_t)(line_end + 1 - data) : piece);
        if (done < 0 && errno != EAGAIN)
            return false;
        if (done < 0)
            (void)poll(&(struct pollfd){to, POLLOUT, 0}, 1, -1);
        data += done > 0 ? done : 0;
        size -= done > 0 ? (size_t)done : 0;
    }
    return true;
}

/* Returns whether what is pending has arrived, or else never will by this uploader's hand. */
static bool await_arrival(struct write_back *shared)
{
    while (shared->pending && write_back_await(shared, &shared->patient) < 0) {
        if (!write_back_is_alive(shared))
            return false;
        usleep(IDLE_AFTER);
    }
    return true;
}

/* It ends when the reader has gone, so that the job finds its pipe broken. Output that would tell
 * of files which are not there goes to the standard error, where it is not lost. */
static void relay_output(struct write_back *shared, int source, atomic_bool *is_relaying)
{
    static char data[BUFFER];
    struct pollfd fds[] = {{source, POLLIN, 0}, {STDOUT_FILENO, 0, 0}};
    while (poll(fds, 2, -1) > 0 && !fds[1].revents) {
        *is_relaying = true;
        ssize_t size = read(source, data, sizeof data);
        if (size > 0 && !await_arrival(shared))
            shared->has_diverted = true;
        if (size <= 0 ||
            !pass_on(shared->has_diverted ? STDERR_FILENO : STDOUT_FILENO, data, (size_t)size))
            return;
        *is_relaying = false;
    }
}

/* The job is to find a terminal like the one that it had, or it would buffer its output otherwise.
 * The new one passes bytes on as they are, since the old one will process them. */
static int open_terminal(int ends[static 2])
{
    struct termios modes;
    struct winsize size = {0};
    AUTO_CLOSE int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    const char *name = master >= 0 && unlockpt(master) == 0 ? ptsname(master) : NULL;
    AUTO_CLOSE int slave = name ? open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (slave < 0 || tcgetattr(STDOUT_FILENO, &modes) < 0)
        return -1;
    modes.c_oflag &= ~(tcflag_t)OPOST;
    (void)tcsetattr(slave, TCSANOW, &modes);
    (void)ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    (void)ioctl(slave, TIOCSWINSZ, &size);
    ends[0] = take_fd(&master);
    ends[1] = take_fd(&slave);
    return 0;
}

/* Launchers collect a rank's output through a terminal, so that it comes line by line. One that a
 * user sits at is the rank's controlling terminal. */
static bool is_launchers_terminal(void)
{
    return isatty(STDOUT_FILENO) && tcgetsid(STDOUT_FILENO) < 0;
}

struct relay relay_start(struct write_back *shared, bool is_for_rank)
{
    struct attrs output = {0}, errors = {0}, sink;
    struct relay relay = {.sink = -1};
    int ends[2];
    (void)attrs_of_fd(STDOUT_FILENO, &output);
    (void)attrs_of_fd(STDERR_FILENO, &errors);
    write_back_note_logs(shared, &output, &errors);
    bool is_terminal = is_for_rank && is_launchers_terminal();
    if (!is_terminal && !S_ISFIFO(output.mode) && !S_ISSOCK(output.mode))
        return relay;
    if (!(is_terminal && open_terminal(ends) == 0) && pipe2(ends, O_CLOEXEC) < 0)
        return relay;
    (void)fcntl(ends[0], F_SETPIPE_SZ, BUFFER);
    atomic_bool *is_relaying =
        mmap(NULL, sizeof *is_relaying, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t parent = getpid();
    pid_t pid = is_relaying != MAP_FAILED && attrs_of_fd(ends[1], &sink) == 0 ? fork() : -1;
    if (pid == 0) {
        become_essential_process("hither-relay", parent,
                                 (int[]){STDOUT_FILENO, STDERR_FILENO, ends[0]}, 3);
        become_independent();
        relay_output(shared, ends[0], is_relaying);
        _exit(0);
    }
    close(ends[0]);
    if (pid < 0) {
        close(ends[1]);
        return relay;
    }
    write_back_add_log(shared, sink.id);
    return (struct relay){pid, ends[1], same_inode(output.id, errors.id), is_relaying};
}

void relay_connect(const struct relay *relay)
{
    if (relay->pid)
        (void)dup2(relay->sink, STDOUT_FILENO);
    if (relay->pid && relay->has_errors_too)
        (void)dup2(relay->sink, STDERR_FILENO);
}

void relay_finish(struct relay *relay)
{
    if (!relay->pid)
        return;
    close_open(&relay->sink);
    for (usec_t idle = 0; idle < IDLE_AFTER && waitpid(relay->pid, NULL, WNOHANG) == 0;) {
        if (usleep(MILLISECOND) < 0)
            break;
        idle = *relay->is_relaying ? 0 : idle + MILLISECOND;
    }
    relay->pid = 0;
}
