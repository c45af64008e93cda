/* Reads one file in each family of ways, with nothing newer than glibc 2.17, and prints what it
 * got. It is built for the glibc or the machine under test. */
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *path;
static unsigned char *buffer;
static size_t size;

static void require(int holds, const char *what)
{
    if (!holds) {
        perror(what);
        exit(EXIT_FAILURE);
    }
}

static void report(const char *way, const unsigned char *data)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum = sum * 31 + data[i];
    printf("%s %016" PRIx64 "\n", way, sum);
}

static void *by_read(void *way)
{
    int fd = open(path, O_RDONLY);
    require(read(fd, buffer, size) == (ssize_t)size, "read");
    report(way, buffer);
    close(fd);
    return NULL;
}

static void by_stdio(void)
{
    FILE *stream = fopen(path, "r");
    require(stream && fread(buffer, 1, size, stream) == size, "fread");
    report("stdio", buffer);
    (void)fclose(stream);
}

static void by_map(int fd)
{
    void *map = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    require(map != MAP_FAILED, "mmap");
    report("map", map);
}

/* The descriptor reverts to the original on the way, through the wrapper written in assembly. */
static void after_vfork(int fd)
{
    int status = 0;
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0)
        _exit(7);
    require(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7, "vfork");
    require(pread(fd, buffer, size, 0) == (ssize_t)size, "pread");
    report("vfork", buffer);
}

int main(int argc, char **argv)
{
    struct stat named, held;
    pthread_t thread;
    char first[] = "read", second[] = "thread";
    require(argc == 2, "usage: reader FILE");
    path = argv[1];
    (void)fprintf(stderr, "glibc %s\n", gnu_get_libc_version());

    int fd = open(path, O_RDONLY);
    require(stat(path, &named) == 0 && fstat(fd, &held) == 0, "stat");
    printf("same %d, mode %o, inode %ju\n",
           named.st_dev == held.st_dev && named.st_ino == held.st_ino, (unsigned)held.st_mode,
           (uintmax_t)held.st_ino);
    size = (size_t)held.st_size;
    require((buffer = malloc(size)) != NULL, "malloc");

    by_read(first);
    by_stdio();
    by_map(fd);
    require(pthread_create(&thread, NULL, by_read, second) == 0, "pthread_create");
    pthread_join(thread, NULL);
    after_vfork(fd);
    return EXIT_SUCCESS;
}
