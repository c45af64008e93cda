#include "probe/path_probe.h"

#include "job/disguise.h"
#include "node/resolve.h"
#include "probe/steps.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TICK_MICROSECONDS = 20000 };

static struct trial *own_trial; /* in the child */

/* The seconds without an answer after which a path counts as hung. */
static double probe_patience(double seconds)
{
    return fmax(4, fmin(30, 2 * seconds));
}

double probe_deadline(double seconds)
{
    return 4 * seconds + 5 * probe_patience(seconds);
}

static void ask_to_stop(int number)
{
    (void)number;
    own_trial->stop = true;
}

/* Whatever ends the parent, the child lives to remove its files. It holds no pipe of the parent's
 * open, so nobody waits for it if it hangs. */
static _Noreturn void be_child(struct trial *trial, const struct probe_plan *plan, pid_t parent)
{
    static const int stops[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t none;
    own_trial = trial;
    for (size_t i = 0; i < sizeof stops / sizeof *stops; i++)
        sigaction(stops[i], &(struct sigaction){.sa_handler = ask_to_stop, .sa_flags = SA_RESTART},
                  NULL);
    (void)signal(SIGXFSZ, SIG_IGN);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    (void)setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    close_all_but(-1);
    if (getppid() == parent)
        steps_run(trial, plan);
    trial->done = true;
    _exit(0);
}

/* Returns false if the child hangs. Time in which this process was stopped does not count. */
static bool watch(struct trial *trial, const struct probe_plan *plan, pid_t child)
{
    double silent = 0;
    double waited = 0;
    uint64_t beats = 0;
    for (double before = clock_now(); waitpid(child, NULL, WNOHANG) == 0;) {
        usleep(waited < 0.1 ? TICK_MICROSECONDS / 10 : TICK_MICROSECONDS);
        double passed = fmin(clock_now() - before, 0.5);
        before = clock_now();
        if (plan->progress && !plan->progress(plan->context, trial->step))
            trial->stop = true;
        waited += passed;
        silent = beats == trial->beats ? silent + passed : 0;
        beats = trial->beats;
        if (silent > (trial->stop && !*trial->litter ? 0.2 : probe_patience(plan->seconds)) ||
            waited > probe_deadline(plan->seconds))
            return false;
    }
    return true;
}

static uint64_t no_totals(const char *path)
{
    (void)path;
    return 0;
}

/* The mount table can still say what a dead mount is. */
static void label_from_table(struct path_result *result)
{
    char path[PATH_MAX] = "";
    char resolved[PATH_MAX];
    struct mounts *mounts;
    if (result->chain.count || (*result->path != '/' && !getcwd(path, sizeof path)) ||
        mounts_read(NULL, &mounts) < 0)
        return;
    size_t length = strlen(path);
    if ((size_t)snprintf(path + length, PATH_MAX - length, "/%s", result->path) <
            PATH_MAX - length &&
        resolve_locally(mounts, path, resolved) == -EREMOTE)
        chain_of(&(struct machine){mounts, "/sys", no_totals}, resolved, &result->chain,
                 (char[PATH_MAX]){""});
    mounts_free(mounts);
}

bool probe_path(const char *path, const struct probe_plan *plan, struct path_result *out)
{
    double began = clock_now();
    struct trial *trial =
        mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t parent = getpid();
    path_result_start(out, path);
    if (trial != MAP_FAILED) {
        trial->result = *out;
        trial->step = "starting";
    }
    pid_t child = trial == MAP_FAILED ? -1 : fork();
    if (child == 0)
        be_child(trial, plan, parent);
    if (child < 0) {
        out->status = PATH_FAILED;
        snprintf(out->problem, RESULT_TEXT, "The probe cannot start: %s", strerror(errno));
        if (trial != MAP_FAILED)
            munmap(trial, sizeof *trial);
        return true;
    }
    bool ended = watch(trial, plan, child);
    bool stopped = atomic_exchange(&trial->stop, true);
    *out = trial->result;
    out->seconds = clock_now() - began;
    if (!trial->done) {
        out->status = ended ? PATH_FAILED : PATH_HUNG;
        snprintf(out->problem, RESULT_TEXT, "%s while %s",
                 ended ? "The probe was killed" : "It stopped answering", trial->step);
        label_from_table(out);
    }
    /* One that has files to remove does so when the storage is back. */
    if (!ended && !*trial->litter)
        kill(child, SIGKILL);
    if (*trial->litter) {
        out->note_count -= out->note_count == RESULT_NOTES;
        path_result_note(out, "%s may be left behind.", trial->litter);
    }
    munmap(trial, sizeof *trial);
    return !stopped;
}
