/* hither env: what `run` gives, for the rest of the calling shell. A supervisor process stays
 * behind in the place of `hither run`, and ends with that shell. */
#include "cli/cache_context.h"
#include "cli/commands.h"
#include "cli/following.h"
#include "cli/output.h"
#include "cli/reporting.h"
#include "cli/write_back.h"
#include "follow/plan.h"
#include "node/kernel.h"
#include "prefetch/helper.h"
#include "shm/auditing.h"
#include "util/files.h"
#include "util/quote.h"
#include "view/message.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_SUBSHELLS = 8, WATCH_PAUSE = 100 * MILLISECOND };

/* Finds the shell that reads our output. Subshells in between write to the same pipe as we do. */
static pid_t find_shell(void)
{
    char ours[64], theirs[64];
    struct task_stat stat;
    pid_t shell = getppid();
    (void)kernel_link(ours, sizeof ours, "/proc/self/fd/1");
    for (int i = 0; i < MOST_SUBSHELLS && strncmp(ours, "pipe:", 5) == 0; i++) {
        (void)kernel_link(theirs, sizeof theirs, "/proc/%d/fd/1", shell);
        if (strcmp(ours, theirs) != 0 || kernel_task_stat(shell, 0, &stat) < 0 || stat.parent <= 1)
            break;
        shell = stat.parent;
    }
    return shell;
}

/* Waits until the process whose "stat" is open there has ended. Reading an open file in /proc fails
 * once its process is gone, even if the id is used again. */
static void await_exit(int status_file)
{
    char text[512];
    for (ssize_t length; (length = pread(status_file, text, sizeof text - 1, 0)) > 0;
         usleep(WATCH_PAUSE)) {
        text[length] = '\0';
        const char *name_end = strrchr(text, ')');
        if (name_end && strncmp(name_end, ") Z", 3) == 0)
            return;
    }
}

static int print_exports(void)
{
    static const char *const names[] = {SHM_VARIABLE,   "LD_PRELOAD",    TUNABLES_VARIABLE,
                                        AUDIT_VARIABLE, FOLLOW_VARIABLE, PLAN_VARIABLE};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *value = getenv(names[i]);
        if (!value)
            continue;
        printf("export %s=", names[i]);
        quote_word(value, stdout);
        puts(";");
    }
    return fflush(stdout) == 0 ? 0 : -errno;
}

/* Lets go of the shell's descriptors and directory, and blocks the signals meant for its jobs.
 * Then it sends the command's exit `code` through `result`. */
static void daemonize(int result, char code)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    (void)setsid();
    int nothing = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    close(nothing);
    (void)!chdir("/");
    (void)!write(result, &code, 1);
    close(result);
}

static void note_logs(struct write_back *shared, pid_t shell)
{
    struct attrs logs[2] = {0};
    for (int i = 0; i < 2; i++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/fd/%d", shell, STDOUT_FILENO + i);
        (void)attrs_get(AT_FDCWD, path, STATX_CACHED, &logs[i]);
    }
    write_back_note_logs(shared, &logs[0], &logs[1]);
}

/* The supervisor's main function. */
static void supervise(const struct settings *settings, const char *library, pid_t shell, int result)
{
    char path[64], line[PATH_MAX];
    struct cache_context node;
    snprintf(path, sizeof path, "/proc/%d/stat", shell);
    int status_file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = kernel_read(line, sizeof line, "/proc/%d/cmdline", shell);
    for (ssize_t i = 0; i < length; i++)
        line[i] = (char)(line[i] ? line[i] : ' ');
    int error = status_file < 0 ? -ENOSYS : cache_context_open(settings, &node);
    if (!error)
        error = admit_jobs(&node.cache, library);
    if (error) {
        bool is_mistake = cache_context_is_mistake(settings, error);
        (is_mistake ? cache_context_refuse : cache_context_say_none)(settings, error);
        daemonize(result, is_mistake ? EXIT_FAILURE : EXIT_SUCCESS);
        return;
    }
    node.plan.command = (char *[]){line, NULL};
    node.cache.run->config.of_a_shell = true;
    struct reporting reporting = {0};
    bool is_ready = reporting_start(&reporting, settings, &node) == 0;
    struct writing_back writing = {0};
    output_mention_waiting(settings, node.cache.dir);
    if (is_ready)
        write_back_begin(settings, node.plan.command, &node, &writing);
    if (writing.shared)
        note_logs(writing.shared, shell);
    pid_t helper = is_ready ? helper_start(&node.plan) : 0;
    following_serve(NULL, settings);
    is_ready = is_ready && print_exports() == 0;
    daemonize(result, is_ready ? EXIT_SUCCESS : EXIT_FAILURE);
    if (is_ready)
        await_exit(status_file);
    if (helper > 0)
        (void)helper_stop(&node.cache, helper);
    (void)write_back_finish(&writing, &(struct ending){0}, 0);
    reporting_stop(&reporting);
    cache_context_close(&node);
}

static int command_env(struct settings *settings)
{
    char library[PATH_MAX];
    int ends[2];
    pid_t shell = find_shell();
    if (cache_context_find_library(library) < 0)
        return EXIT_FAILURE;
    pid_t supervisor = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (supervisor < 0) {
        say("cannot start: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    if (supervisor == 0) {
        close_from(STDERR_FILENO + 1, &ends[1], 1);
        supervise(settings, library, shell, ends[1]);
        _exit(0);
    }
    char code = EXIT_FAILURE;
    close(ends[1]);
    (void)!read(ends[0], &code, 1);
    close(ends[0]);
    return code;
}

static const char *misuse(const struct settings *settings)
{
    if (settings->operands.count)
        return "'hither env' takes options only";
    return isatty(STDOUT_FILENO) ? "this is for a shell to read: eval \"$(hither env)\"" : NULL;
}

const struct usage usage_env = {
    .name = "env",
    .purpose = "give the rest of a shell script what 'run' gives",
    .question = "What if I cannot change the command?",
    .answer = "env",
    .page = "run.md",
    .main = command_env,
    .misuse = misuse,
    .words = TAKES_OPERANDS,
    .shared = WITH_CACHE | WITH(RECHECK) | WITH(LOOKAHEAD) | WITH(FROZEN) | WITH(PATH) |
              WITH(SKIP) | WITH(WRITE_BACK) | WITH(DEBUG_LOG),
    .examples = "eval \"$(hither env)\"\n"
                "eval \"$(hither env --cache /scratch/$USER/hither --frozen /shared/data)\"",
    .synopsis = "eval \"$(hither env [OPTION...])\"",
    .description = "Serves what the programs that this shell starts from now on read on shared\n"
                   "storage from this node, until the shell ends. It is for sh, bash, ksh and zsh.",
};
