/* A job that reads files in $MNT, and fails unless it gets what $BACKING holds.
 *
 *   verify [-p] [-s SEED] WAY,WAY... NAME...
 *
 * It reads each file in each way, in that order.
 *   -s   It picks files and ways at random instead, until $WORK/enough exists.
 *   -p   Halfway through a file it adds a byte to $WORK/waiting, and waits for $WORK/enough.
 */
#include "programs/program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PIECE = 300000, POLL_US = 5000, MAX_WAYS = 16 };

struct reading {
    int fd;
    FILE *stream;
    size_t streamed; /* by getline, which may run ahead of what was asked for */
    char *map;
    char *bytes; /* where the file's go */
    size_t size;
};

/* Reads up to `count` bytes, which follow on the last and start at `at`. Returns as `read` does. */
typedef ssize_t reader(struct reading *file, size_t at, size_t count);

static ssize_t by_read(struct reading *file, size_t at, size_t count)
{
    return read(file->fd, file->bytes + at, count);
}

static ssize_t by_pread(struct reading *file, size_t at, size_t count)
{
    return pread(file->fd, file->bytes + at, count, (off_t)at);
}

static FILE *stream_of(struct reading *file)
{
    if (!file->stream)
        file->stream = fdopen(file->fd, "r");
    EXPECT(file->stream);
    return file->stream;
}

static ssize_t by_fread(struct reading *file, size_t at, size_t count)
{
    size_t got = fread(file->bytes + at, 1, count, stream_of(file));
    return ferror(file->stream) ? -1 : (ssize_t)got;
}

static ssize_t by_getc(struct reading *file, size_t at, size_t count)
{
    FILE *stream = stream_of(file);
    size_t got = 0;
    for (int byte; got < count && (byte = getc(stream)) != EOF; got++)
        file->bytes[at + got] = (char)byte;
    return ferror(stream) ? -1 : (ssize_t)got;
}

static ssize_t by_getline(struct reading *file, size_t at, size_t count)
{
    FILE *stream = stream_of(file);
    char *line = NULL;
    size_t room = 0;
    for (ssize_t got; file->streamed < at + count && (got = getline(&line, &room, stream)) > 0;) {
        EXPECT(file->streamed + (size_t)got <= file->size);
        memcpy(file->bytes + file->streamed, line, (size_t)got);
        file->streamed += (size_t)got;
    }
    free(line);
    return ferror(stream) ? -1 : file->streamed < at + count ? 0 : (ssize_t)count;
}

static ssize_t by_mmap(struct reading *file, size_t at, size_t count)
{
    if (!file->map)
        file->map = mmap(NULL, file->size, PROT_READ, MAP_SHARED, file->fd, 0);
    if (file->map == MAP_FAILED)
        return -1;
    memcpy(file->bytes + at, file->map + at, count);
    return (ssize_t)count;
}

static ssize_t by_sendfile(struct reading *file, size_t at, size_t count)
{
    int sink = (int)MUST(memfd_create("sink", MFD_CLOEXEC));
    ssize_t sent = sendfile(sink, file->fd, NULL, count);
    EXPECT(sent < 0 || pread(sink, file->bytes + at, count, 0) == sent);
    close(sink);
    return sent;
}

/* A fork and a lock each take a descriptor off its copy. */
static ssize_t after_fork(struct reading *file, size_t at, size_t count)
{
    if (at > 0) {
        pid_t child = (pid_t)MUST(fork());
        if (child == 0)
            _exit(0);
        MUST(waitpid(child, NULL, 0));
    }
    return by_read(file, at, count);
}

static ssize_t after_flock(struct reading *file, size_t at, size_t count)
{
    return at > 0 && flock(file->fd, LOCK_SH) < 0 ? -1 : by_read(file, at, count);
}

static const struct way {
    const char *name;
    reader *read;
} ways[] = {
    {"read", by_read},    {"pread", by_pread},    {"fread", by_fread},
    {"getc", by_getc},    {"mmap", by_mmap},      {"sendfile", by_sendfile},
    {"fork", after_fork}, {"flock", after_flock}, {"getline", by_getline},
};

static bool pausing;

static const char *path_in(const char *variable, const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv(variable), name);
    return path;
}

/* Also once the test is over, so that a failed one leaves no process behind. */
static bool has_had_enough(void)
{
    return access(path_in("WORK", "enough"), F_OK) == 0 || access(path_in("WORK", "."), F_OK) < 0;
}

static void pause_halfway(void)
{
    int fd = (int)MUST(open(path_in("WORK", "waiting"), O_WRONLY | O_CREAT | O_APPEND, 0600));
    MUST(write(fd, ".", 1));
    close(fd);
    while (!has_had_enough())
        usleep(POLL_US);
}

static const char *failed(const char *call)
{
    static char text[128];
    snprintf(text, sizeof text, "%s failed: %s", call, strerror(errno));
    return text;
}

/* This and the next two return what went wrong, or NULL. */
static const char *read_range(struct reading *file, reader *read_some, size_t at, size_t end)
{
    while (at < end) {
        ssize_t got = read_some(file, at, end - at < PIECE ? end - at : PIECE);
        if (got <= 0)
            return got < 0 ? failed("read") : "it ended early";
        at += (size_t)got;
    }
    return NULL;
}

static const char *check_attributes(int fd, const struct stat *truth)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return failed("fstat");
    bool same = st.st_size == truth->st_size && st.st_mode == truth->st_mode &&
                st.st_ino == truth->st_ino && st.st_ctime == truth->st_ctime;
    return same ? NULL : "WRONG ATTRIBUTES";
}

static const char *read_and_check(struct reading *file, reader *read_some, const struct stat *st,
                                  const char *truth)
{
    const char *fault = read_range(file, read_some, 0, file->size / 2);
    if (pausing)
        pause_halfway();
    if (!fault)
        fault = read_range(file, read_some, file->size / 2, file->size);
    if (!fault && memcmp(file->bytes, truth, file->size) != 0)
        fault = "WRONG BYTES";
    return fault ? fault : check_attributes(file->fd, st);
}

static void verify(const char *name, const struct way *way)
{
    struct stat st;
    int original = (int)MUST(open(path_in("BACKING", name), O_RDONLY));
    MUST(fstat(original, &st));
    size_t size = (size_t)st.st_size;
    char *truth = mmap(NULL, size, PROT_READ, MAP_SHARED, original, 0);
    close(original);
    struct reading file = {.bytes = calloc(size, 1), .size = size};
    EXPECT(truth != MAP_FAILED && file.bytes);

    file.fd = open(path_in("MNT", name), O_RDONLY);
    const char *fault = file.fd < 0 ? failed("open") : read_and_check(&file, way->read, &st, truth);
    if (!fault && (file.stream ? fclose(file.stream) : close(file.fd)) != 0)
        fault = failed("close");
    if (fault) {
        fprintf(stderr, "%s by %s: %s\n", name, way->name, fault);
        exit(1);
    }
    if (file.map)
        munmap(file.map, size);
    munmap(truth, size);
    free(file.bytes);
}

static size_t choose_ways(char *list, const struct way *chosen[static MAX_WAYS])
{
    size_t count = 0;
    for (const char *name; (name = strsep(&list, ","));) {
        const struct way *way = ways;
        while (way < ways + COUNT(ways) && strcmp(way->name, name) != 0)
            way++;
        EXPECT(way < ways + COUNT(ways) && count < MAX_WAYS);
        chosen[count++] = way;
    }
    return count;
}

int main(int argc, char **argv)
{
    unsigned seed = 0;
    for (int option; (option = getopt(argc, argv, "ps:")) != -1;) {
        EXPECT(option != '?');
        if (option == 'p')
            pausing = true;
        else
            seed = (unsigned)strtoul(optarg, NULL, 10);
    }
    EXPECT(argc - optind >= 2);
    const struct way *chosen[MAX_WAYS];
    size_t way_count = choose_ways(argv[optind], chosen);
    char **names = argv + optind + 1;
    size_t name_count = (size_t)(argc - optind - 1);
    size_t pairs = way_count * name_count;
    EXPECT(pairs > 0);

    bool at_random = seed != 0;
    for (size_t turn = 0; at_random ? !turn || !has_had_enough() : turn < pairs; turn++) {
        size_t pair = at_random ? (size_t)rand_r(&seed) % pairs : turn;
        verify(names[pair % name_count], chosen[pair / name_count]);
    }
    return 0;
}
