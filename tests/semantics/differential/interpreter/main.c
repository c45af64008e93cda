/* Runs a program of file operations, and prints a line for each that depends on nothing but the
 * tree and the program:
 *
 *     interpreter ROOT MEETING_DIR DESCRIPTORS STEP...
 *
 * MEETING_DIR is the directory of other_node.py. DESCRIPTORS is "-", or what the registers hold
 * after an exec. Neighbouring steps with the same prefix ("thread: ", "fork: ", "vfork: ", "spawn:
 * " or "bare: ") run together in a thread or a child, which is waited for. A bare child has no
 * environment, and so no hither. The step "exec" replaces the process. Any subset of a program is a
 * program.
 *
 *   step         parsing and printing
 *   registers    the program's descriptors and streams
 *   the rest     a family of operations each
 */
#include "programs/program.h"
#include "registers.h"
#include "step.h"

#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_STEPS = 1000, FIRST_STEP = 4 };

/* A command line for this interpreter, which ends with the steps to run. */
struct command {
    char *words[FIRST_STEP + MAX_STEPS + 1];
    char descriptors[REGISTERS * 12];
};

static char **arguments;

static size_t prefix_length(const char *step)
{
    size_t length = strcspn(step, " ");
    return length && step[length - 1] == ':' ? length + 1 : 0;
}

/* Takes the steps that start with `prefix` bytes of the first, less those. Returns their number. */
static size_t compose(struct command *command, char *const *steps, size_t prefix)
{
    *command =
        (struct command){.words = {arguments[0], arguments[1], arguments[2], command->descriptors}};
    char *end = command->descriptors;
    for (int reg = 0; reg < REGISTERS; reg++)
        end += sprintf(end, "%d,", register_fd(reg));
    size_t count = 0;
    for (; steps[count] && strncmp(steps[count], steps[0], prefix) == 0; count++)
        command->words[FIRST_STEP + count] = steps[count] + prefix;
    return count;
}

static void inherit(char *descriptors)
{
    for (int reg = 0; reg < REGISTERS && strchr(descriptors, ','); reg++, descriptors++) {
        int fd = (int)strtol(descriptors, &descriptors, 10);
        if (fcntl(fd, F_GETFD) >= 0)
            register_set(reg, fd, NULL);
    }
}

static void *run_steps(void *command)
{
    for (char **step = ((struct command *)command)->words + FIRST_STEP; *step; step++)
        step_run(*step);
    registers_flush();
    return NULL;
}

static pid_t start_by_vfork(const struct command *command)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): under test
    if (child == 0) {
        execv(command->words[0], command->words);
        _exit(127);
    }
    return child;
}

static pid_t start_child(const char *how, struct command *command)
{
    pid_t child;
    if (*how == 'v')
        return start_by_vfork(command);
    if (*how == 's' || *how == 'b') {
        char **variables = *how == 's' ? environ : (char *[]){NULL};
        EXPECT(posix_spawn(&child, command->words[0], NULL, NULL, command->words, variables) == 0);
    } else if ((child = fork()) == 0) {
        run_steps(command);
        _exit(0);
    }
    return child;
}

static unsigned traits_of(const struct command *command)
{
    unsigned traits = 0;
    for (char *const *step = command->words + FIRST_STEP; *step; step++)
        traits |= step_traits(*step);
    return traits;
}

/* Runs the steps that share the first one's prefix. Returns their number. */
static size_t run_group(char *const *steps)
{
    struct command command;
    size_t count = compose(&command, steps, prefix_length(*steps));
    registers_flush();
    if (**steps == 't') {
        pthread_t thread;
        EXPECT(pthread_create(&thread, NULL, run_steps, &command) == 0);
        EXPECT(pthread_join(thread, NULL) == 0);
        return count;
    }
    int status;
    MUST(waitpid((pid_t)MUST(start_child(*steps, &command)), &status, 0));
    EXPECT(status == 0);
    avoid_exceptions(traits_of(&command), **steps == 'f');
    return count;
}

static void replace_process(char *const *steps)
{
    struct command command;
    compose(&command, steps, 0);
    registers_flush();
    MUST(execv(command.words[0], command.words));
}

int main(int argc, char **argv)
{
    if (argc < FIRST_STEP || argc > FIRST_STEP + MAX_STEPS) {
        fputs("usage: interpreter ROOT MEETING_DIR DESCRIPTORS STEP...\n", stderr);
        return 2;
    }
    arguments = argv;
    tree_root = argv[1];
    meeting_dir = argv[2];
    umask(022);
    inherit(argv[3]);
    for (char **step = argv + FIRST_STEP; *step;) {
        if (prefix_length(*step))
            step += run_group(step);
        else if (strcmp(*step, "exec") == 0)
            replace_process(++step);
        else
            step_run(*step++);
    }
    return 0;
}
