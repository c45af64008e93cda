#include "util/timeout.h"

#include "util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Whoever reads our output must not wait for a child that hangs. */
static void let_go_of_all_but(int kept)
{
    DIR *fds = opendir("/proc/self/fd");
    for (const struct dirent *entry; fds && (entry = readdir(fds));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (!is_dot_or_dots(entry->d_name) && fd != kept && fd != dirfd(fds))
            close(fd);
    }
    if (fds)
        closedir(fds);
}

static int await_byte(int fd, usec_t timeout)
{
    char byte;
    usec_t deadline = time_now() + timeout;
    for (usec_t left; (left = time_until(deadline));) {
        struct timespec wait = usec_to_timespec(left);
        if (ppoll(&(struct pollfd){fd, POLLIN, 0}, 1, &wait, NULL) > 0)
            return read(fd, &byte, 1) == 1 ? 0 : -ECHILD;
    }
    return -ETIMEDOUT;
}

static int call_in_child(void (*work)(void *data), void *shared, usec_t timeout)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    pid_t child = fork();
    if (child == 0) {
        (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
        let_go_of_all_but(ends[1]);
        work(shared);
        _exit(write(ends[1], "", 1) != 1);
    }
    int status = child < 0 ? -errno : 0;
    close(ends[1]);
    if (status == 0)
        status = await_byte(ends[0], timeout);
    close(ends[0]);
    if (status == -ETIMEDOUT)
        kill(child, SIGKILL);
    else if (child > 0)
        (void)waitpid(child, NULL, 0);
    return status;
}

int call_within(void (*work)(void *data), void *data, size_t size, usec_t timeout)
{
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return -errno;
    memcpy(shared, data, size);
    int status = call_in_child(work, shared, timeout);
    if (status == 0)
        memcpy(data, shared, size);
    munmap(shared, size);
    return status;
}
