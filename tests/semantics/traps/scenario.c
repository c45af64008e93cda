#include "scenario.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LARGEST = 1 << 20, TRIES = 2000, PAUSE_US = 10000 };

const char *original;
size_t original_size;

static int open_there(int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" DATA, getenv("THERE"));
    return (int)MUST(open(path, flags));
}

int scenario_main(const struct scenario *scenarios, size_t count, int argc, char **argv)
{
    static char bytes[LARGEST];
    for (size_t i = 0; argc == 2 && i < count; i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0)
            continue;
        int fd = open_there(O_RDONLY);
        original = bytes;
        original_size = (size_t)MUST(read(fd, bytes, sizeof bytes));
        MUST(close(fd));
        scenarios[i].run();
        return fflush(stdout) != 0;
    }
    fprintf(stderr, "usage: %s SCENARIO\n", argv[0]);
    return 2;
}

/* Through libc's own readlink, which hither does not see. */
static bool is_served(int fd)
{
    if (!getenv("SERVED"))
        return true;
    ssize_t (*unseen_readlink)(const char *, char *, size_t);
    *(void **)&unseen_readlink = dlsym(dlopen(LIBC_SO, RTLD_LAZY), "readlink");
    char link[32];
    char target[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    MUST(unseen_readlink(link, target, sizeof target - 1));
    return strstr(target, "/hither-v1/");
}

void expect_served(int fd)
{
    EXPECT(is_served(fd));
}

int open_served(const char *path)
{
    static char ignored[LARGEST];
    for (int tries = 0;; tries++) {
        EXPECT(tries < TRIES);
        int fd = (int)MUST(open(path, O_RDONLY));
        if (is_served(fd))
            return fd;
        while (MUST(read(fd, ignored, sizeof ignored)))
            continue;
        MUST(close(fd));
        usleep(PAUSE_US);
    }
}

void await_served(const char *path)
{
    MUST(close(open_served(path)));
}

bool reads_original(int fd, size_t offset, size_t size)
{
    char got[256];
    return size <= sizeof got && read(fd, got, size) == (ssize_t)size &&
           memcmp(got, original + offset, size) == 0;
}

bool begins_with(const char *path, const char *text)
{
    char got[256] = {0};
    int fd = (int)MUST(open(path, O_RDONLY));
    MUST(read(fd, got, sizeof got));
    MUST(close(fd));
    return strncmp(got, text, strlen(text)) == 0;
}

/* By trying to take one, since F_GETLK on NFSv3 may overlook a read lock. */
bool is_locked_there(void)
{
    int fd = open_there(O_RDWR);
    bool refused = fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0;
    EXPECT(!refused || errno == EAGAIN);
    MUST(close(fd));
    return refused;
}

int status_of(pid_t child)
{
    int status;
    MUST(waitpid(child, &status, 0));
    return status;
}
