/* call_scenarios SCENARIO: the less common ways into libc, and those that libc takes by itself. */
#include "scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* What programs built with _FORTIFY_SOURCE call. */
int __open_2(const char *path, int flags);
int __openat_2(int dir, const char *path, int flags);
ssize_t __read_chk(int fd, void *data, size_t size, size_t room);
ssize_t __pread_chk(int fd, void *data, size_t size, off_t offset, size_t room);
ssize_t __pread64_chk(int fd, void *data, size_t size, off_t offset, size_t room);
size_t __fread_chk(void *data, size_t room, size_t size, size_t count, FILE *stream);

/* What programs built before glibc 2.33 call, bound as they bind it. */
#if defined(__x86_64__)
#define OLD(name, version) __asm__(".symver old_" #name ", __" #name "@GLIBC_" version)
enum { LAYOUT = 1 };
#else
#define OLD(name, version) __asm__(".symver old_" #name ", __" #name "@GLIBC_2.17")
enum { LAYOUT = 0 };
#endif
int old_xstat(int layout, const char *path, struct stat *st);
int old_lxstat64(int layout, const char *path, struct stat *st);
int old_fxstat(int layout, int fd, struct stat *st);
int old_fxstat64(int layout, int fd, struct stat *st);
int old_fxstatat(int layout, int dir, const char *path, struct stat *st, int flags);
OLD(xstat, "2.2.5");
OLD(lxstat64, "2.2.5");
OLD(fxstat, "2.2.5");
OLD(fxstat64, "2.2.5");
OLD(fxstatat, "2.4");

enum { ROOM = 100 };

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_mode == b->st_mode &&
           a->st_size == b->st_size && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static void old_stat(void)
{
    struct stat first, st;
    MUST(stat(DATA, &first));
    int fd = open_served(DATA);
    EXPECT(old_xstat(LAYOUT, DATA, &st) == 0 && same_file(&st, &first));
    EXPECT(old_lxstat64(LAYOUT, DATA, &st) == 0 && same_file(&st, &first));
    EXPECT(old_fxstat(LAYOUT, fd, &st) == 0 && same_file(&st, &first));
    EXPECT(old_fxstat64(LAYOUT, fd, &st) == 0 && same_file(&st, &first));
    EXPECT(old_fxstatat(LAYOUT, fd, "", &st, AT_EMPTY_PATH) == 0 && same_file(&st, &first));
    EXPECT(fstat(fd, &st) == 0 && same_file(&st, &first));
    EXPECT_ERROR(old_xstat(LAYOUT, "missing", &st), ENOENT);
    EXPECT_ERROR(old_xstat(99, DATA, &st), EINVAL);
    expect_served(fd);
}

/* The kernel may leave out whatever was not asked for. */
static void narrow_statx(void)
{
    static const unsigned masks[] = {STATX_INO, STATX_INO | STATX_MODE, STATX_INO | STATX_SIZE};
    struct stat first;
    struct statx got;
    MUST(stat(DATA, &first));
    int fd = open_served(DATA);
    for (size_t i = 0; i < COUNT(masks); i++) {
        EXPECT(statx(fd, "", AT_EMPTY_PATH, masks[i], &got) == 0 && got.stx_ino == first.st_ino);
        EXPECT(statx(AT_FDCWD, DATA, 0, masks[i], &got) == 0 && got.stx_ino == first.st_ino);
    }
    expect_served(fd);
}

/* The child gets its own descriptor, since inherited ones have gone back. */
#define EXPECT_ABORT(call)                                                                         \
    do {                                                                                           \
        pid_t child = (pid_t)MUST(fork());                                                         \
        if (child == 0) {                                                                          \
            fd = open_served(DATA);                                                                \
            (void)(call);                                                                          \
            _exit(0);                                                                              \
        }                                                                                          \
        EXPECT(WTERMSIG(status_of(child)) == SIGABRT);                                             \
    } while (0)

static void fortified(void)
{
    static char got[2 * ROOM];
    volatile size_t too_much = ROOM + 1; /* or the compiler would object */
    int fd = open_served(DATA);
    EXPECT(__pread64_chk(fd, got, ROOM, 7, ROOM) == ROOM && !memcmp(got, original + 7, ROOM));
    EXPECT(__fread_chk(got, ROOM, 4, ROOM / 4, fdopen(fd, "r")) == ROOM / 4);
    EXPECT(!memcmp(got, original, ROOM));
    expect_served(fd);

    MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){0}));
    EXPECT_ABORT(__read_chk(fd, got, too_much, ROOM));
    EXPECT_ABORT(__pread_chk(fd, got, too_much, 0, ROOM));
    EXPECT_ABORT(__pread64_chk(fd, got, too_much, 0, ROOM));
    EXPECT_ABORT(__fread_chk(got, ROOM, 1, too_much, fdopen(fd, "r")));
    EXPECT_ABORT(__fread_chk(got, ROOM, (size_t)1 << 63, too_much + 1, fdopen(fd, "r")));
    EXPECT_ABORT(__open_2(DATA, O_RDONLY | O_CREAT));
    EXPECT_ABORT(__openat_2(AT_FDCWD, ".", O_RDWR | O_TMPFILE));
}

static void large_file_calls(void)
{
    struct stat first, st;
    MUST(stat(DATA, &first));
    int fd = open_served(DATA);
    int twin = (int)MUST(fcntl64(fd, F_DUPFD, 50));
    EXPECT(fstat(twin, &st) == 0 && same_file(&st, &first));
    EXPECT(lseek64(twin, -10, SEEK_END) == (off_t)original_size - 10);
    EXPECT(reads_original(fd, original_size - 10, 10));
    expect_served(twin);
    MUST(fcntl64(twin, F_SETLK, &(struct flock){.l_type = F_RDLCK}));
    EXPECT(is_locked_there());
}

static mode_t mode_of(long fd)
{
    struct stat st;
    MUST(fstat((int)MUST(fd), &st));
    return st.st_mode & ALLPERMS;
}

static void modes(void)
{
    const char *local = getenv("TMPDIR");
    EXPECT(local);
    await_served(DATA);
    umask(0);
    EXPECT(mode_of(open(local, O_RDWR | O_TMPFILE, 0641)) == 0641);
    EXPECT(mode_of(open64(local, O_RDWR | O_TMPFILE, 0642)) == 0642);
    EXPECT(mode_of(openat(AT_FDCWD, local, O_RDWR | O_TMPFILE, 0643)) == 0643);
    EXPECT(mode_of(open("a", O_RDONLY | O_CREAT, 0651)) == 0651);
    EXPECT(mode_of(openat(AT_FDCWD, "b", O_WRONLY | O_CREAT, 0652)) == 0652);
    EXPECT(mode_of(creat("c", 0653)) == 0653);
    EXPECT_ERROR(open(DATA, O_RDONLY | O_CREAT | O_EXCL, 0600), EEXIST);
}

static struct stat walked;

static int note_data(const char *path, const struct stat *st, int type, struct FTW *place)
{
    if (type == FTW_F && strcmp(path + place->base, DATA) == 0)
        walked = *st;
    return 0;
}

static void finding(void)
{
    char dir[PATH_MAX], resolved[PATH_MAX], link[32];
    struct stat st;
    glob_t found;
    int fd = open_served(DATA);
    MUST(fstat(fd, &st));
    EXPECT(nftw(".", note_data, 4, FTW_PHYS) == 0 && same_file(&walked, &st));
    EXPECT(glob("dat?", 0, NULL, &found) == 0 && found.gl_pathc == 1);
    expect_served(fd);

    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    EXPECT(getcwd(dir, sizeof dir) && realpath(link, resolved));
    EXPECT(strncmp(resolved, dir, strlen(dir)) == 0);
    EXPECT(strcmp(resolved + strlen(dir), "/" DATA) == 0);
}

static void removing(void)
{
    struct stat st;
    int fd = open_served(DATA);
    MUST(remove(DATA));
    EXPECT_ERROR(stat(DATA, &st), ENOENT);
    EXPECT_ERROR(open(DATA, O_RDONLY), ENOENT);
    EXPECT(reads_original(fd, 0, ROOM));
}

/* It stays open until it has been at rest for long enough to be cached. */
static void temporary_file(void)
{
    char name[] = "draft.XXXXXX";
    int draft = (int)MUST(mkstemp(name));
    MUST(write(draft, "old", 3));
    await_served(DATA);
    if (getenv("SERVED"))
        usleep(2100000);
    EXPECT(begins_with(name, "old"));
    await_served("program"); /* by then the helper has also dealt with that open */
    EXPECT(begins_with(name, "old"));
    MUST(pwrite(draft, "new", 3, 0));
    EXPECT(begins_with(name, "new"));
}

static void echo_with(posix_spawn_file_actions_t *actions, const char *path)
{
    static char echo[] = "echo", word[] = "spawned";
    pid_t child;
    EXPECT(posix_spawn_file_actions_addopen(actions, STDOUT_FILENO, path, O_WRONLY, 0) == 0);
    EXPECT(posix_spawnp(&child, echo, actions, NULL, (char *[]){echo, word, NULL}, environ) == 0);
    EXPECT(status_of(child) == 0);
    EXPECT(begins_with(DATA, word));
}

static void spawning(void)
{
    posix_spawn_file_actions_t actions;
    await_served(DATA);
    EXPECT(posix_spawn_file_actions_init(&actions) == 0);
    echo_with(&actions, DATA);
}

static void spawning_elsewhere(void)
{
    posix_spawn_file_actions_t actions;
    MUST(mkdir("below", 0700));
    await_served(DATA);
    EXPECT(posix_spawn_file_actions_init(&actions) == 0);
    EXPECT(posix_spawn_file_actions_addchdir_np(&actions, "below") == 0);
    echo_with(&actions, "../" DATA);
}

static void following_lines(void)
{
    char line[ROOM];
    FILE *log = fdopen(open_served(DATA), "r");
    EXPECT(log);
    while (fgets(line, sizeof line, log))
        continue;
    FILE *writer = fopen(DATA, "a");
    EXPECT(writer && fputs("more\n", writer) >= 0 && fclose(writer) == 0);
    clearerr(log);
    EXPECT(fgets(line, sizeof line, log) && strcmp(line, "more\n") == 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"old_stat", old_stat},
        {"narrow_statx", narrow_statx},
        {"fortified", fortified},
        {"large_file_calls", large_file_calls},
        {"modes", modes},
        {"finding", finding},
        {"removing", removing},
        {"temporary_file", temporary_file},
        {"spawning", spawning},
        {"spawning_elsewhere", spawning_elsewhere},
        {"following_lines", following_lines},
    };
    return scenario_main(scenarios, COUNT(scenarios), argc, argv);
}
