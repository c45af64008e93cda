/* Threads that race, to an outcome that does not depend on who wins. Meanwhile the first thread
 * does what the word says, which changes no byte but makes hither give up its copy. */
#include "programs/program.h"
#include "step.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3, ROUNDS = 8, MAX_PIECE = 64 * 1024 };

struct race {
    const struct step *step;
    _Atomic uint64_t bytes, digests, errors;
};

static bool take(struct race *race, int fd)
{
    char piece[MAX_PIECE];
    ssize_t got = read(fd, piece, (size_t)race->step->number[0] % MAX_PIECE);
    if (got < 0)
        race->errors += (uint64_t)errno;
    if (got <= 0)
        return false;
    race->bytes += (uint64_t)got;
    race->digests += digest(piece, (size_t)got);
    return true;
}

static void *drain(void *argument)
{
    struct race *race = argument;
    while (take(race, race->step->fd[0]))
        continue;
    return NULL;
}

static void *reopen(void *argument)
{
    struct race *race = argument;
    for (int round = 0; round < ROUNDS; round++) {
        int fd = openat(race->step->path->dirfd, race->step->path->text, O_RDONLY);
        take(race, fd);
        close(fd);
    }
    return NULL;
}

static void disturb(const struct step *step)
{
    struct stat st;
    if (step_is(step, "flock")) {
        flock(step->fd[0], LOCK_UN);
    } else if (step_is(step, "fchmod") && fstat(step->fd[0], &st) == 0) {
        fchmod(step->fd[0], st.st_mode);
    } else if (step_is(step, "fork")) {
        pid_t child = (pid_t)MUST(fork());
        if (child == 0)
            _exit(0);
        MUST(waitpid(child, NULL, 0));
    }
}

static long run_race(struct step *step, void *(*runner)(void *))
{
    struct race race = {.step = step};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, runner, &race) == 0);
    disturb(step);
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_join(threads[i], NULL) == 0);
    step_note(step, "bytes %016llx errors %llu", (unsigned long long)race.digests,
              (unsigned long long)race.errors);
    return (long)race.bytes;
}

/* All read one descriptor to its end, so each piece must go to exactly one of them. */
static long do_drain(struct step *step)
{
    return run_race(step, drain);
}

/* Each opens the path, reads a piece and closes it, over and over. */
static long do_crowd(struct step *step)
{
    return run_race(step, reopen);
}

/* Gives hither's helper some milliseconds to get ahead. */
static long do_nap(struct step *step)
{
    return usleep((useconds_t)step->number[0] * 1000);
}

const struct operation thread_operations[] = {
    {"drain", "rnw", 0, do_drain},
    {"crowd", "rpnw", 0, do_crowd},
    {"nap", "n", 0, do_nap},
    {0},
};
