/* small_index CACHE CAPACITY COMMAND...: runs the command while the cache's shared index is one for
 * only that many files, so that a small job makes it forget. */
#include "cache/cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct cache cache;
    if (argc < 4 || cache_open(argv[1], (uint32_t)strtoul(argv[2], NULL, 10), &cache) < 0) {
        fputs("small_index: cannot open the cache\n", stderr);
        return 125;
    }
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        execvp(argv[3], argv + 3);
        _exit(127);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return 125;
    cache_close(&cache);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
