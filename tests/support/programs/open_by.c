/* open_by WAY FILE...: copies the files to stdout, opening them in the way named. */
#include "program.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

/* What programs built with _FORTIFY_SOURCE call. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int dir, const char *path, int flags);

static int by_open64(const char *path)
{
    return open64(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
}

static int by_open_2(const char *path)
{
    return __open_2(path, O_RDONLY);
}

static int by_open64_2(const char *path)
{
    return __open64_2(path, O_RDONLY);
}

static int by_openat(const char *path)
{
    return openat(AT_FDCWD, path, O_RDONLY);
}

static int by_openat64(const char *path)
{
    return openat64(AT_FDCWD, path, O_RDONLY | O_NOFOLLOW);
}

static int by_openat_2(const char *path)
{
    return __openat_2(AT_FDCWD, path, O_RDONLY);
}

static int open_parent(const char *path, int flags)
{
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s", path);
    return (int)MUST(open(dirname(parent), flags | O_DIRECTORY));
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int open_in_parent(const char *path, int parent_flags)
{
    int parent = open_parent(path, parent_flags);
    int fd = (int)MUST(openat(parent, last_name(path), O_RDONLY));
    MUST(close(parent));
    return fd;
}

static int by_dirfd(const char *path)
{
    return open_in_parent(path, O_RDONLY);
}

static int by_path_dirfd(const char *path)
{
    return open_in_parent(path, O_PATH);
}

static int by_fchdir(const char *path)
{
    int parent = open_parent(path, O_RDONLY);
    MUST(fchdir(parent));
    MUST(close(parent));
    return open(last_name(path), O_RDONLY);
}

static const struct {
    const char *name;
    int (*open)(const char *path);
} ways[] = {
    {"open64", by_open64}, {"open_2", by_open_2},         {"open64_2", by_open64_2},
    {"openat", by_openat}, {"openat64", by_openat64},     {"openat_2", by_openat_2},
    {"dirfd", by_dirfd},   {"path_dirfd", by_path_dirfd}, {"fchdir", by_fchdir},
};

static void copy_and_close(int fd)
{
    static char data[1 << 16];
    size_t got;
    while ((got = (size_t)MUST(read(fd, data, sizeof data))))
        EXPECT(fwrite(data, 1, got, stdout) == got);
    MUST(close(fd));
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 2 && i < COUNT(ways); i++) {
        if (strcmp(argv[1], ways[i].name) != 0)
            continue;
        for (int file = 2; file < argc; file++)
            copy_and_close((int)MUST(ways[i].open(argv[file])));
        return fflush(stdout) != 0;
    }
    fputs("usage: open_by WAY FILE...\n", stderr);
    return 2;
}
