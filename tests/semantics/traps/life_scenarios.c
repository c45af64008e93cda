/* life_scenarios SCENARIO: descriptors as they are closed, shared, inherited and locked. */
#include "scenario.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE = 100, READERS = 4 };

/* Gives the number of `fd`, which has been closed, to another file by a call that has no wrapper.
 */
static void expect_forgotten(int fd)
{
    char got[PIECE];
    struct stat st;
    EXPECT(memfd_create("other", 0) == fd);
    MUST(write(fd, "other", 5));
    EXPECT(fstat(fd, &st) == 0 && st.st_size == 5 && st.st_nlink == 0);
    EXPECT(lseek(fd, 0, SEEK_SET) == 0);
    EXPECT(read(fd, got, sizeof got) == 5 && memcmp(got, "other", 5) == 0);
    EXPECT(lseek(fd, 0, SEEK_CUR) == 5);
    MUST(close(fd));
}

static void closing_wholesale(void)
{
    int fd = open_served(DATA);
    MUST(close_range((unsigned)fd, ~0U, 0));
    expect_forgotten(fd);

    fd = open_served(DATA);
    closefrom(STDERR_FILENO + 1);
    expect_forgotten(STDERR_FILENO + 1);

    int nothing = (int)MUST(open("/dev/null", O_RDONLY));
    for (int number = nothing + 1; number < 256; number++)
        MUST(dup2(nothing, number));
    EXPECT(read(fd + 1, &(char){0}, 1) == 0);
    EXPECT(reads_original(open_served(DATA), 0, PIECE));
}

static void closing_unseen(void)
{
    int fd = open_served(DATA);
    MUST(fclose(fdopen(fd, "r")));
    expect_forgotten(fd);

    fd = open_served(DATA);
    endmntent(fdopen(fd, "r")); /* an fclose inside libc */
    expect_forgotten(fd);

    fd = open_served(DATA);
    endmntent(fdopen(fd, "r"));
    DIR *dir = opendir(".");
    struct stat st;
    EXPECT(dir && dirfd(dir) == fd);
    EXPECT(fstat(fd, &st) == 0 && S_ISDIR(st.st_mode));
    EXPECT_ERROR(read(fd, &(char){0}, 1), EISDIR);
    EXPECT(readdir(dir) && closedir(dir) == 0);
    EXPECT(open_served(DATA) == fd && reads_original(fd, 0, PIECE));
}

/* The child does what Python's does before its exec, and more. */
static void vforking(void)
{
    struct stat before, after;
    int fd = open_served(DATA);
    MUST(fstat(fd, &before));
    // NOLINTBEGIN(clang-analyzer-*): that vfork is hazardous is the point
    pid_t child = vfork();
    if (child == 0) {
        bool fine = reads_original(fd, 0, PIECE) && dup2(fd, STDIN_FILENO) == STDIN_FILENO &&
                    close(fd) == 0 && open("/dev/zero", O_RDONLY) == fd &&
                    reads_original(open(DATA, O_RDONLY), 0, PIECE) && close_range(3, ~0U, 0) == 0;
        _exit(!fine);
    }
    // NOLINTEND(clang-analyzer-*)
    EXPECT(status_of((pid_t)MUST(child)) == 0);
    EXPECT(reads_original(fd, PIECE, PIECE));
    EXPECT(fstat(fd, &after) == 0 && after.st_ino == before.st_ino);
    expect_served((int)MUST(open(DATA, O_RDONLY)));
}

static void offset_after_revert(void)
{
    int fd = open_served(DATA);
    int twin = (int)MUST(dup(fd));
    int stranger = open_served(DATA);
    EXPECT(reads_original(fd, 0, PIECE) && reads_original(twin, PIECE, PIECE));
    MUST(close((int)MUST(open(DATA, O_WRONLY))));
    EXPECT(reads_original(fd, 2 * PIECE, PIECE) && reads_original(twin, 3 * PIECE, PIECE));
    EXPECT(reads_original(stranger, 0, PIECE));
}

struct race {
    int fd;
    atomic_size_t bytes, sum;
};

static void *read_to_end(void *argument)
{
    struct race *race = argument;
    unsigned char got[PIECE];
    for (long size; (size = MUST(read(race->fd, got, sizeof got))); race->bytes += (size_t)size)
        for (long i = 0; i < size; i++)
            race->sum += got[i];
    return NULL;
}

/* Threads that start on the copy are joined by processes, which makes it revert to the original
 * under them. */
static void racing_for_one_offset(void)
{
    struct race *race =
        mmap(NULL, sizeof *race, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(race != MAP_FAILED);
    race->fd = open_served(DATA);
    pthread_t threads[READERS];
    pid_t children[READERS];
    for (size_t i = 0; i < READERS; i++) {
        EXPECT(pthread_create(&threads[i], NULL, read_to_end, race) == 0);
        if ((children[i] = (pid_t)MUST(fork())) == 0)
            _exit(read_to_end(race) != NULL);
    }
    for (size_t i = 0; i < READERS; i++)
        EXPECT(pthread_join(threads[i], NULL) == 0 && status_of(children[i]) == 0);

    size_t sum = 0;
    for (size_t i = 0; i < original_size; i++)
        sum += (unsigned char)original[i];
    EXPECT(race->bytes == original_size && race->sum == sum);
    EXPECT(lseek(race->fd, 0, SEEK_CUR) == (off_t)original_size);
}

static void lock(int fd)
{
    MUST(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_RDLCK}));
    EXPECT(is_locked_there());
}

/* Each of these steps might tempt hither to close a descriptor of its own on the original. */
static void keeping_a_lock(void)
{
    struct stat st;
    int fd = open_served(DATA);
    int earlier = open_served(DATA);
    EXPECT(mmap(NULL, original_size, PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED);
    lock(fd);

    int later = (int)MUST(open(DATA, O_RDONLY));
    usleep(150000); /* so that a check is due */
    EXPECT(reads_original(earlier, 0, PIECE) && reads_original(later, 0, PIECE));
    EXPECT(mmap(NULL, original_size, PROT_READ, MAP_SHARED, later, 0) != MAP_FAILED);
    MUST(stat(DATA, &st));
    pid_t child = (pid_t)MUST(fork());
    if (child == 0)
        _exit(0);
    EXPECT(status_of(child) == 0);
    MUST(open(DATA, O_RDWR));
    MUST(chmod(DATA, 0600));
    MUST(rename(DATA, "away"));
    MUST(rename("away", DATA));
    EXPECT(is_locked_there());
}

static void dropping_a_lock(void)
{
    int fd = open_served(DATA);
    int closed = open_served(DATA);
    int replaced = open_served(DATA);
    lock(fd);
    MUST(close(closed));
    EXPECT(!is_locked_there());
    lock(fd);
    MUST(dup2(STDERR_FILENO, replaced));
    EXPECT(!is_locked_there());
    lock(fd);
    MUST(close((int)MUST(open(DATA, O_RDONLY))));
    EXPECT(!is_locked_there());
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"closing_wholesale", closing_wholesale},
        {"closing_unseen", closing_unseen},
        {"vforking", vforking},
        {"offset_after_revert", offset_after_revert},
        {"racing_for_one_offset", racing_for_one_offset},
        {"keeping_a_lock", keeping_a_lock},
        {"dropping_a_lock", dropping_a_lock},
    };
    return scenario_main(scenarios, COUNT(scenarios), argc, argv);
}
