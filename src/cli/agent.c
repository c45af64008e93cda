/* hither agent: what other commands start on a node. It is not for users, and has no options. */
#include "cluster/agent.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/launch.h"
#include "cli/rank.h"
#include "cluster/cluster.h"
#include "job/job.h"
#include "job/library.h"
#include "shm/auditing.h"
#include "util/text.h"
#include "view/message.h"

/* Runs a command as `hither why` would. */
static int run_job(char *const *command, const char *dir, const char *record)
{
    struct recording recording;
    int code = agent_enter_dir(dir);
    if (code)
        say("cannot enter %s: %s", show(dir).text, strerror(-code));
    if (code || recording_begin(MODE_WATCHED, command, record, &recording) < 0)
        return EXIT_HITHER_FAILED;
    recording_add_meter(&recording);
    struct ending ending =
        launch_and_wait(command, &(struct job_hooks){.context = NULL}, &recording);
    return launch_finish(&ending, command, &recording);
}

static void restore(const char *variable, const char *value)
{
    if (*value)
        (void)setenv(variable, value, 1);
}

/* preload/hand_over.h describes the words. */
static int take_over(const char *verb, int count, char **words)
{
    char path[PATH_MAX];
    if (count < 4)
        return EXIT_USAGE;
    restore("LD_PRELOAD", words[0]);
    restore(AUDIT_VARIABLE, words[1]);
    snprintf(path, sizeof path, "%s%s", strchr(words[2], '/') ? "" : "./", words[2]);
    return (strcmp(verb, "rank") == 0 ? rank_main : launcher_main)(path, words + 3);
}

int agent_main(int argc, char **argv)
{
    struct error error;
    const char *verb = argc > 1 ? argv[1] : "";
    if (strcmp(verb, "check") == 0)
        return EXIT_SUCCESS;
    if (strcmp(verb, "launch") == 0 || strcmp(verb, "rank") == 0)
        return take_over(verb, argc - 2, argv + 2);
    if (argc > 1 && strcmp(verb, "tether") != 0)
        return EXIT_USAGE;
    if (argc > 1) {
        int status = ssh_supervise(argv + 2, &(struct reporter){stdout, say, false}, &error);
        return status < 0 ? fail_with(&error, EXIT_HITHER_FAILED) : status;
    }
    library_leave_outer_run();
    interrupt_catch();
    int code = agent_serve(&(struct agent_hooks){interrupt_came, run_job}, &error);
    return code ? fail_with(&error, EXIT_FAILURE) : EXIT_SUCCESS;
}
