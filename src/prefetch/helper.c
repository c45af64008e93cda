#include "prefetch/helper.h"

#include "job/disguise.h"
#include "shm/events.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STOP_PATIENCE = 2 * SECOND, STOP_SLICE = 10 * MILLISECOND };

pid_t helper_start(const struct engine_plan *plan)
{
    struct run *run = plan->cache->run;
    pid_t parent = getpid();
    run->helper_alive_at = shm_now(plan->cache->shm);
    pid_t pid = fork();
    if (pid < 0) {
        run->helper_alive_at = 0;
        return -errno;
    }
    if (pid > 0)
        return pid;
    set_apart("hither-helper", parent, (int[]){plan->cache->root, plan->cache->copies}, 2);
    umask(0077);
    engine_run(plan);
    run->helper_alive_at = 0;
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

    uint64_t deadline = shm_now(cache->shm) + STOP_PATIENCE;
    int status = 0;
    while (waitpid(helper, &status, WNOHANG) == 0) {
        if (shm_now(cache->shm) > deadline) {
            kill(helper, SIGKILL); /* it may be past waking, so it is not waited for */
            return true;
        }
        (void)sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = STOP_SLICE * 1000L});
    }
    return WIFEXITED(status);
}
