#include "job/child.h"

#include "node/kernel.h"
#include "util/cleanup.h"
#include "util/files.h"

#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* The number of bytes from argv[0] to the end of the last argument, or 0 if that is unknown. */
static size_t command_line_size(void)
{
    enum { ARG_START_FIELD = 48 }; /* see proc(5); arg_end follows it */
    char text[2048];
    (void)kernel_read(text, sizeof text, "/proc/self/stat");
    char *field = strrchr(text, ')'); /* the end of the second field */
    for (int number = 2; field && number < ARG_START_FIELD; number++)
        field = strchr(field + 1, ' ');
    if (!field)
        return 0;
    uintptr_t start = strtoul(field, &field, 10);
    uintptr_t end = strtoul(field, NULL, 10);
    uintptr_t first = (uintptr_t)program_invocation_name;
    return start <= first && first < end ? end - first : 0;
}

void rename_process(const char *name)
{
    prctl(PR_SET_NAME, name);
    size_t size = command_line_size();
    memset(program_invocation_name, 0, size);
    (void)snprintf(program_invocation_name, size, "%s", name);
}

void die_with_parent(pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(0);
}

void become_essential_process(const char *name, pid_t parent, const int *kept, size_t count)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    die_with_parent(parent);
    prctl(PR_SET_NAME, name);
    (void)setpgid(0, 0);
    close_from(0, kept, count);

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

void become_worker_process(const char *name, pid_t parent, const int *kept, size_t count)
{
    become_essential_process(name, parent, kept, count);
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        (void)!write(fd, "1000", 4);
}

void become_independent(void)
{
    prctl(PR_SET_PDEATHSIG, 0);
    (void)!chdir("/");
}
