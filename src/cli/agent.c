/* hither agent: what other commands start on a node. It is not for users, and has no options. */
#include "cluster/agent.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/launch.h"
#include "cluster/cluster.h"
#include "job/job.h"
#include "job/library.h"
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

int agent_main(int argc, char **argv)
{
    struct error error;
    if (argc > 1 && strcmp(argv[1], "tether") != 0)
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
