/* lock_races DIR COUNT: takes a POSIX lock on each of the files 0, 1 and so on, while other
 * threads open, duplicate and map that file, and make its descriptors revert to the original.
 * Closing any descriptor of a file drops the process's locks on it, so the threads close theirs
 * only before the lock is taken or after it has been tested. Prints how many locks were lost. */
#include "scenario.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { THREADS = 4, OPENS = 4, OFD_GETLK = 36 };

static char path[4096];
static pthread_barrier_t step;
static atomic_int rounds;

static void use(int fd, int how)
{
    struct statfs facts;
    if (how == 0)
        (void)fstatfs(fd, &facts);
    else if (how == 1)
        (void)munmap(mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0), 1);
}

static void *disturb(void *number)
{
    int how = (int)(size_t)number;
    for (int round = 0; round < rounds; round++) {
        int fds[2 * OPENS];
        pthread_barrier_wait(&step);
        for (int i = 0; i < OPENS; i++) {
            fds[i] = open(path, O_RDONLY);
            fds[OPENS + i] = dup(fds[i]);
            use(fds[i], (how + i) % 3);
        }
        pthread_barrier_wait(&step);
        for (int i = 0; i < 2 * OPENS; i++)
            use(fds[i], 0);
        pthread_barrier_wait(&step);
        pthread_barrier_wait(&step);
        for (int i = 0; i < 2 * OPENS; i++)
            close(fds[i]);
        pthread_barrier_wait(&step);
    }
    return NULL;
}

/* An OFD lock conflicts even with the process's own POSIX locks. */
static bool is_locked(int fd)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(fd, OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    int lost = 0;
    if (argc != 3)
        return 2;
    rounds = (int)strtol(argv[2], NULL, 10);
    pthread_barrier_init(&step, NULL, THREADS + 1);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, disturb, (void *)i);
    for (int round = 0; round < rounds; round++) {
        snprintf(path, sizeof path, "%s/%d", argv[1], round);
        await_served(path);
        int fd = open(path, O_RDONLY);
        use(fd, 0);
        pthread_barrier_wait(&step);
        usleep((unsigned)(round % 8) * 50);
        if (fcntl(fd, F_SETLK, &(struct flock){.l_type = F_RDLCK}) < 0)
            return 1;
        pthread_barrier_wait(&step);
        pthread_barrier_wait(&step);
        lost += !is_locked(fd);
        pthread_barrier_wait(&step);
        close(fd);
        pthread_barrier_wait(&step);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%d lost\n", lost);
    return lost > 0;
}
