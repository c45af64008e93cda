#include "util/timeout.h"

#include "util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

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
        close_from(0, &ends[1], 1); /* or whoever reads our output would wait for it too */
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
