/* Writing by way of another program, which libc starts out of the wrappers' sight. */
#include "programs/program.h"
#include "step.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* The file is opened by an action of posix_spawn. */
static long do_redirect(struct step *step)
{
    static char name[] = "echo", text[] = "spawned";
    posix_spawn_file_actions_t actions;
    pid_t child;
    int status = -1;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, step->path->text,
                                     O_WRONLY | (step_has(step, 't') ? O_TRUNC : 0), 0);
    int error =
        posix_spawn(&child, "/bin/echo", &actions, NULL, (char *[]){name, text, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (!error)
        MUST(waitpid(child, &status, 0));
    errno = error;
    return status;
}

static long do_system(struct step *step)
{
    char command[PATH_MAX + 64];
    snprintf(command, sizeof command, "exec 2>/dev/null; echo appended >>'%s'", step->path->text);
    return system(command); // NOLINT(cert-env33-c): under test
}

/* The shell inherits the descriptor, and moves its offset. */
static long do_popen(struct step *step)
{
    char command[64];
    snprintf(command, sizeof command, "exec 2>/dev/null; head -c %ld <&%d", step->number[0],
             step->fd[0]);
    FILE *output = popen(command, "r"); // NOLINT(cert-env33-c): under test
    EXPECT(output);
    step_note_bytes(step, scratch(), (long)fread(scratch(), 1, MAX_TRANSFER, output));
    return pclose(output);
}

const struct operation command_operations[] = {
    {"redirect", "pw", WRITES | IN_A_CHILD, do_redirect},
    {"system", "p", WRITES | IN_A_CHILD, do_system},
    {"popen", "rn", 0, do_popen},
    {0},
};
