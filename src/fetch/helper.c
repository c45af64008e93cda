#include "fetch/helper.h"

#include "board/events.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STOP_PATIENCE = 2 * SECOND, STOP_SLICE = 10 * MILLISECOND };

static void close_others(const struct cache *cache)
{
    DIR *fds = opendir("/proc/self/fd");
    for (const struct dirent *entry; fds && (entry = readdir(fds));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (*entry->d_name != '.' && fd != dirfd(fds) && fd != cache->root && fd != cache->copies)
            close(fd);
    }
    if (fds)
        closedir(fds);
}

/* Signals to the job's group or step are not meant for the helper, which ends when its parent does.
 */
static void set_apart(const struct cache *cache, pid_t parent)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(0);
    prctl(PR_SET_NAME, "hither-helper");
    (void)setpgid(0, 0);
    close_others(cache);
    umask(0077);

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC); /* rather us than the job */
    if (fd >= 0) {
        (void)!write(fd, "1000", 4);
        close(fd);
    }
}

pid_t helper_start(const struct engine_plan *plan)
{
    struct run *run = plan->cache->run;
    pid_t parent = getpid();
    run->heartbeat = board_now(plan->cache->board);
    pid_t pid = fork();
    if (pid < 0) {
        run->heartbeat = 0;
        return -errno;
    }
    if (pid > 0)
        return pid;
    set_apart(plan->cache, parent);
    engine_run(plan);
    run->heartbeat = 0;
    _exit(0);
}

bool helper_stop(struct cache *cache, pid_t helper)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    cache->run->finishing = true;
    event_wake(cache->run);

    uint64_t deadline = board_now(cache->board) + STOP_PATIENCE;
    int status = 0;
    while (waitpid(helper, &status, WNOHANG) == 0) {
        if (board_now(cache->board) > deadline) {
            kill(helper, SIGKILL); /* it may be past waking, so it is not waited for */
            return true;
        }
        (void)sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = STOP_SLICE * 1000L});
    }
    return WIFEXITED(status);
}
