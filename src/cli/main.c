/* hither makes a job on shared storage run as if its data were local.
 *
 * The modules, each of which uses only those below it (scripts/layers holds them to this map):
 *
 *   manual/     writes the manual pages and the completions, while hither is built
 *   cli/        one file a command: options in, calls out
 *   settings/   the tables of options, and their values from flags, variables and config files
 *   view/       messages, the summary and reports
 *   follow/     following a job through srun and mpirun to its ranks, and hearing from them
 *   cluster/    Slurm and ssh behind one interface; placing jobs; comparing nodes
 *   why/        sampling a job, its record, and the findings that a record holds
 *   probe/      measuring a path and the node
 *   writeback/  a job's output: the spool, the order of uploads, the uploader, recovery
 *   archive/    packing and unpacking zip and tar files
 *   stage/      filling the cache ahead of a job: lists, walks and trees
 *   prefetch/   the helper process of a run, and what it fetches next
 *   fetch/      the one engine that fetches and checks files
 *   job/        starting the user's command, its signals and its exit status
 *   cache/      the copies on this node: files, quota, eviction
 *   node/       facts about this machine: mounts, scratch directories, cgroups, CPUs
 *   util/       sizes, text, files, errors and the thread pool
 *
 * The rest run inside the job as well, so they have libc alone and do not use util/:
 *
 *   rank/       libhither-rank.so, which hands each rank of a launcher over to hither
 *   audit/      libhither-audit.so, which has the loader take shared libraries from the cache
 *   meter/      libhither-meter.so, which times the calls of a job under `why`
 *   preload/    libhither.so's wrappers, one file for each family of calls
 *   client/     what the wrappers decide; an open is decided in client/open.c
 *   shm/        the index that the jobs and the helpers of a node share
 *   sys/        system calls without libc, attributes, paths and time
 */
#include "cli/commands.h"
#include "settings/suggest.h"
#include "util/text.h"
#include "view/message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* If stdin, stdout or stderr is closed, the next file that we open takes its number, and a message
 * could land in it. So those numbers get placeholders, which refuse reads and writes, and which the
 * job finds closed again. */
static void reserve_standard_descriptors(void)
{
    int fd = 0;
    do
        fd = open("/", O_PATH | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

static void print_help(FILE *out)
{
    (void)fputs("Examples:\n"
                "  hither run -- python train.py\n"
                "  hither why -- python train.py\n"
                "\n"
                "Usage: hither COMMAND [OPTION...]\n"
                "       hither --help | --version\n"
                "\n"
                "Makes a job on shared storage run as if its data were local, and says why a job\n"
                "is slow.\n"
                "\n",
                out);
    for (const struct usage *const *command = commands; *command; command++)
        (void)fprintf(out, "  %-41shither %s\n", (*command)->question, (*command)->answer);
    (void)fputs("\nEach has its own help, such as 'hither run --help'.\n", out);
}

static int refuse(const char *word)
{
    struct suggestion suggestion = {.typed = word};
    for (size_t i = 0; commands[i]; i++)
        suggestion_offer(&suggestion, commands[i]->name);
    suggestion_offer(&suggestion, "--help");
    suggestion_offer(&suggestion, "--version");

    struct shown shown = show(word);
    if (suggestion.best)
        say("unknown command '%s'; did you mean '%s'?", shown.text, suggestion.best);
    else if (word[0] == '-')
        say("a command must come first, as in 'hither run %s ...'", shown.text);
    else
        say("unknown command '%s'; to run a program, write 'hither run -- %s'", shown.text,
            shown.text);
    return EXIT_USAGE;
}

/* "hither help", or "hither help COMMAND" if `topic` is not NULL. */
static int help(char *topic)
{
    if (!topic) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    const struct usage *command = command_named(topic);
    if (!command)
        return refuse(topic);
    usage_print_help(command);
    return EXIT_SUCCESS;
}

static int dispatch(int argc, char **argv)
{
    const char *word = argv[0];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        return help(argv[1]);
    if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0) {
        puts("hither " HITHER_VERSION);
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "agent") == 0)
        return agent_main(argc, argv);
    const struct usage *command = command_named(word);
    return command ? command_start(command, argc, argv) : refuse(word);
}

int main(int argc, char **argv)
{
    reserve_standard_descriptors();
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    int code = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0) {
        say("cannot write to standard output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return code;
}
