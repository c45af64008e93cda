/* describe PATH...: prints what the stat and access families say about each path, and about a
 * descriptor on it, errors included. The access time is left out, since reading moves it. */
#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool print_outcome(const char *call, int result)
{
    printf("  %s: %s\n", call, result < 0 ? strerror(errno) : "ok");
    return result >= 0;
}

static void print_stat(const char *call, int result, const struct stat *st)
{
    if (!print_outcome(call, result))
        return;
    printf("    dev=%llu ino=%llu mode=%o nlink=%llu uid=%u gid=%u\n",
           (unsigned long long)st->st_dev, (unsigned long long)st->st_ino, st->st_mode,
           (unsigned long long)st->st_nlink, st->st_uid, st->st_gid);
    printf("    size=%lld blocks=%lld blksize=%ld mtime=%ld.%09ld ctime=%ld.%09ld\n",
           (long long)st->st_size, (long long)st->st_blocks, (long)st->st_blksize,
           st->st_mtim.tv_sec, st->st_mtim.tv_nsec, st->st_ctim.tv_sec, st->st_ctim.tv_nsec);
}

static void print_statx(const char *call, int dir, const char *path, int flags)
{
    struct statx st;
    if (!print_outcome(call, statx(dir, path, flags, STATX_BASIC_STATS, &st)))
        return;
    printf("    dev=%u:%u ino=%llu mode=%o nlink=%u uid=%u gid=%u\n", st.stx_dev_major,
           st.stx_dev_minor, (unsigned long long)st.stx_ino, st.stx_mode, st.stx_nlink, st.stx_uid,
           st.stx_gid);
    printf("    size=%llu blocks=%llu blksize=%u mtime=%lld.%09u ctime=%lld.%09u\n",
           (unsigned long long)st.stx_size, (unsigned long long)st.stx_blocks, st.stx_blksize,
           (long long)st.stx_mtime.tv_sec, st.stx_mtime.tv_nsec, (long long)st.stx_ctime.tv_sec,
           st.stx_ctime.tv_nsec);
}

static void describe_path(const char *path)
{
    union {
        struct stat plain;
        struct stat64 large; /* the same layout, on 64-bit machines */
    } st;

    print_stat("stat", stat(path, &st.plain), &st.plain);
    print_stat("stat64", stat64(path, &st.large), &st.plain);
    print_stat("lstat", lstat(path, &st.plain), &st.plain);
    print_stat("fstatat", fstatat(AT_FDCWD, path, &st.plain, 0), &st.plain);
    print_stat("fstatat nofollow", fstatat(AT_FDCWD, path, &st.plain, AT_SYMLINK_NOFOLLOW),
               &st.plain);
    print_statx("statx", AT_FDCWD, path, 0);
    print_statx("statx nofollow", AT_FDCWD, path, AT_SYMLINK_NOFOLLOW);

    print_outcome("access F", access(path, F_OK));
    print_outcome("access R", access(path, R_OK));
    print_outcome("access W", access(path, W_OK));
    print_outcome("access X", access(path, X_OK));
    print_outcome("faccessat R", faccessat(AT_FDCWD, path, R_OK, AT_EACCESS));
    print_outcome("euidaccess X", euidaccess(path, X_OK));
}

static void describe_descriptor(const char *call, const char *path, int flags)
{
    int fd = open(path, flags);
    if (!print_outcome(call, fd))
        return;

    struct stat st;
    print_stat("fstat", fstat(fd, &st), &st);
    print_stat("fstatat empty", fstatat(fd, "", &st, AT_EMPTY_PATH), &st);
    print_statx("statx empty", fd, "", AT_EMPTY_PATH);
    printf("  cloexec=%ld access=%ld\n", MUST(fcntl(fd, F_GETFD)),
           MUST(fcntl(fd, F_GETFL)) & O_ACCMODE);
    MUST(close(fd));
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        puts(argv[i]);
        describe_path(argv[i]);
        describe_descriptor("open", argv[i], O_RDONLY);
        describe_descriptor("open nofollow", argv[i], O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        describe_descriptor("open directory", argv[i], O_RDONLY | O_DIRECTORY);
    }
    return fflush(stdout) != 0;
}
