/* read_by WAY FILE...: copies the files to stdout, reading them in the way named. */
#include "program.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* What programs built with _FORTIFY_SOURCE call. */
ssize_t __read_chk(int fd, void *data, size_t size, size_t room);
ssize_t __pread_chk(int fd, void *data, size_t size, off_t offset, size_t room);

/* An odd size, so that reads straddle every kind of block boundary. */
enum { PIECE = 50021, THREADS = 8 };

static void emit(const void *data, size_t size)
{
    EXPECT(fwrite(data, 1, size, stdout) == size);
}

static size_t size_of(int fd)
{
    struct stat st;
    MUST(fstat(fd, &st));
    return (size_t)st.st_size;
}

/* Calls that read one piece. `at` is where the descriptor's offset would be. */

typedef ssize_t read_piece(int fd, char *data, off_t at);

static ssize_t piece_read(int fd, char *data, off_t at)
{
    EXPECT(lseek(fd, 0, SEEK_CUR) == at);
    return read(fd, data, PIECE);
}

static ssize_t piece_read_chk(int fd, char *data, off_t at)
{
    EXPECT(lseek(fd, 0, SEEK_CUR) == at);
    return __read_chk(fd, data, PIECE, PIECE);
}

static ssize_t piece_pread(int fd, char *data, off_t at)
{
    EXPECT(lseek(fd, 0, SEEK_CUR) == 0);
    return pread(fd, data, PIECE, at);
}

static ssize_t piece_pread64(int fd, char *data, off_t at)
{
    return pread64(fd, data, PIECE, at);
}

static ssize_t piece_pread_chk(int fd, char *data, off_t at)
{
    return __pread_chk(fd, data, PIECE, at, PIECE);
}

#define THREE_PARTS(data)                                                                          \
    (const struct iovec[]){{(data), 7}, {(data) + 7, 0}, {(data) + 7, PIECE - 7}}, 3

static ssize_t piece_readv(int fd, char *data, off_t at)
{
    EXPECT(lseek(fd, 0, SEEK_CUR) == at);
    return readv(fd, THREE_PARTS(data));
}

static ssize_t piece_preadv(int fd, char *data, off_t at)
{
    return preadv(fd, THREE_PARTS(data), at);
}

static ssize_t piece_preadv2(int fd, char *data, off_t at)
{
    EXPECT(lseek(fd, 0, SEEK_CUR) == at);
    return preadv2(fd, THREE_PARTS(data), -1, 0);
}

/* Each piece comes through a new duplicate, which shares the offset. */
static ssize_t piece_dup(int fd, char *data, off_t at)
{
    int twin = (int)MUST(at / PIECE % 2 ? dup(fd) : fcntl(fd, F_DUPFD_CLOEXEC, 100));
    ssize_t got = piece_read(twin, data, at);
    MUST(close(twin));
    return got;
}

static void copy_pieces(int fd, read_piece *piece)
{
    static char data[PIECE];
    ssize_t got;
    for (off_t at = 0; (got = MUST(piece(fd, data, at))); at += got)
        emit(data, (size_t)got);
}

/* Ways that take a descriptor. */

static void map_and_emit(int fd, int flags)
{
    size_t size = size_of(fd);
    void *data = mmap(NULL, size, PROT_READ, flags, fd, 0);
    EXPECT(data != MAP_FAILED);
    emit(data, size);
    MUST(munmap(data, size));
}

static void by_mmap_private(int fd)
{
    map_and_emit(fd, MAP_PRIVATE);
}

static void by_mmap_shared(int fd)
{
    map_and_emit(fd, MAP_SHARED);
}

static void by_sendfile(int fd)
{
    while (MUST(sendfile(STDOUT_FILENO, fd, NULL, 1 << 30)))
        ;
}

/* The kernel may refuse to copy between two file systems. Callers then read, as cp does. */
static void by_copy_file_range(int fd)
{
    ssize_t copied;
    while ((copied = copy_file_range(fd, NULL, STDOUT_FILENO, NULL, 1 << 30, 0)) > 0)
        ;
    if (copied < 0)
        copy_pieces(fd, piece_read);
}

struct share {
    int fd;
    char *whole;
    size_t size, first;
};

static void *read_share(void *argument)
{
    const struct share *share = argument;
    for (size_t at = share->first; at < share->size; at += THREADS * PIECE) {
        size_t wanted = share->size - at < PIECE ? share->size - at : PIECE;
        EXPECT(pread(share->fd, share->whole + at, wanted, (off_t)at) == (ssize_t)wanted);
    }
    return NULL;
}

static void by_threads(int fd)
{
    size_t size = size_of(fd);
    char *whole = malloc(size);
    EXPECT(whole);

    pthread_t threads[THREADS];
    struct share shares[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        shares[i] = (struct share){.fd = fd, .whole = whole, .size = size, .first = i * PIECE};
        EXPECT(pthread_create(&threads[i], NULL, read_share, &shares[i]) == 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        EXPECT(pthread_join(threads[i], NULL) == 0);
    emit(whole, size);
    free(whole);
}

/* The child reads it all and leaves as a data loader's worker does. The parent's offset follows. */
static void by_forked_child(int fd)
{
    MUST(fflush(stdout));
    pid_t child = (pid_t)MUST(fork());
    if (child == 0) {
        copy_pieces(fd, piece_read);
        MUST(fflush(stdout));
        _exit(0);
    }
    int status;
    MUST(waitpid(child, &status, 0));
    EXPECT(status == 0);
    EXPECT(lseek(fd, 0, SEEK_CUR) == (off_t)size_of(fd));
}

/* Ways that take a path. */

static void copy_stream(FILE *file)
{
    static char data[PIECE];
    EXPECT(file);
    size_t got;
    while ((got = fread(data, 1, sizeof data, file)))
        emit(data, got);
    EXPECT(!ferror(file));
    MUST(fclose(file));
}

static void by_fopen(const char *path)
{
    copy_stream(fopen(path, "rb"));
}

static void by_fopen64(const char *path)
{
    copy_stream(fopen64(path, "re"));
}

static void by_freopen(const char *path)
{
    FILE *file = fopen("/dev/null", "r");
    EXPECT(file);
    copy_stream(freopen(path, "r", file));
}

static void by_fdopen(const char *path)
{
    copy_stream(fdopen((int)MUST(open(path, O_RDONLY)), "r"));
}

static void by_getline(const char *path)
{
    FILE *file = fopen(path, "r");
    EXPECT(file);
    char *line = NULL;
    size_t room = 0;
    ssize_t length;
    while ((length = getline(&line, &room, file)) > 0)
        emit(line, (size_t)length);
    free(line);
    MUST(fclose(file));
}

/* One of the three functions is set. */
static const struct way {
    const char *name;
    read_piece *piece;
    void (*from_fd)(int fd);
    void (*from_path)(const char *path);
} ways[] = {
    {"read", .piece = piece_read},
    {"read_chk", .piece = piece_read_chk},
    {"pread", .piece = piece_pread},
    {"pread64", .piece = piece_pread64},
    {"pread_chk", .piece = piece_pread_chk},
    {"readv", .piece = piece_readv},
    {"preadv", .piece = piece_preadv},
    {"preadv2", .piece = piece_preadv2},
    {"dup", .piece = piece_dup},
    {"mmap_private", .from_fd = by_mmap_private},
    {"mmap_shared", .from_fd = by_mmap_shared},
    {"sendfile", .from_fd = by_sendfile},
    {"copy_file_range", .from_fd = by_copy_file_range},
    {"threads", .from_fd = by_threads},
    {"forked_child", .from_fd = by_forked_child},
    {"fopen", .from_path = by_fopen},
    {"fopen64", .from_path = by_fopen64},
    {"freopen", .from_path = by_freopen},
    {"fdopen", .from_path = by_fdopen},
    {"getline", .from_path = by_getline},
};

static void copy(const struct way *way, const char *path)
{
    if (way->from_path) {
        way->from_path(path);
        return;
    }
    int fd = (int)MUST(open(path, O_RDONLY));
    if (way->piece)
        copy_pieces(fd, way->piece);
    else
        way->from_fd(fd);
    MUST(close(fd));
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 2 && i < COUNT(ways); i++) {
        if (strcmp(argv[1], ways[i].name) != 0)
            continue;
        for (int file = 2; file < argc; file++)
            copy(&ways[i], argv[file]);
        return fflush(stdout) != 0;
    }
    fputs("usage: read_by WAY FILE...\n", stderr);
    return 2;
}
