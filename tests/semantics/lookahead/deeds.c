/* deeds DEED [STEP...]: a job whose scouts do something that the job itself never does.
 *
 * It first sets up all that a scout could harm, in its working directory. It then gives scouts
 * their chance until one has done the deed, and checks that all is as it was. A scout proves the
 * deed by opening mnt/marks/done.bin, which the job never does, and which shows as a hint in the
 * debug log `log`. The steps add to that:
 *
 *   pause      as `pause` in support/job.bash
 *   exec       go on as a new program, which checks that it has no child and no signal
 *   _exit      end without exit handlers
 *   unmap      the locked files are mapped privately, and unmapped before they are closed
 *   numbers    as scouts start, the lowest free descriptor must stay the same
 *   unproven   do not wait for the proof, but only until some scouts have had their chance
 *
 * It makes the file `alive` if a scout is still running when the checks are over.
 * It takes $BEFORE_MIB of memory at its start, and $FILL_MIB after the proof.
 */
#include "programs/program.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MIB = 1 << 20, SMALL = 4096, LARGE = 8 * MIB, OFFSET = 70000, DEADLINE = 60 };
enum { ANONYMOUS, OF_FILE, LARGE_FILE, SYSTEM_V, PROTECTED, MAPS };
enum { FLOCK, POSIX, OFD, LOCKS };

static const char *const lock_files[LOCKS] = {"flock", "posix", "ofd"};
static char *maps[MAPS], *lock_maps[LOCKS];
static int local, remote, pipe_ends[2], sockets[2], locks[LOCKS];
static FILE *stream;
static pid_t job;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static pthread_t holder;
static volatile sig_atomic_t signals, forks;
static char **steps;

static bool has_step(const char *name)
{
    for (char **step = steps; *step; step++)
        if (strcmp(*step, name) == 0)
            return true;
    return false;
}

/* No scout gets past this call, since it has no answer for it. */
static void end_if_scout(void)
{
    MUST(sysinfo(&(struct sysinfo){0}));
}

/* This gives no scout a chance. */
static int open_unseen(const char *path, int flags)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
}

static int make_file(const char *path, off_t size)
{
    int fd = (int)MUST(open_unseen(path, O_RDWR | O_CREAT | O_EXCL));
    MUST(write(fd, "job", 3));
    MUST(ftruncate(fd, size));
    return fd;
}

/* The hint is posted when the scout closes the file, or ends. */
static int open_mark(const char *path)
{
    int fd = (int)MUST(open(path, O_RDONLY));
    MUST(read(fd, &(char){0}, 1));
    return fd;
}

static char *map_shared(int fd, size_t size)
{
    char *map =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    EXPECT(map != MAP_FAILED);
    return map;
}

static int set_lock(int kind, int fd, short type)
{
    if (kind == FLOCK)
        return flock(fd, LOCK_NB | (type == F_UNLCK ? LOCK_UN : LOCK_EX));
    return fcntl(fd, kind == OFD ? F_OFD_SETLK : F_SETLK, &(struct flock){.l_type = type});
}

static void on_signal(int number)
{
    (void)number;
    signals++;
}

static void on_fault(int number)
{
    (void)number;
    close(open("mnt/marks/handler.bin", O_RDONLY));
    _exit(1);
}

static void on_fork(void)
{
    forks++;
}

static void *hold_mutex(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    pthread_mutex_unlock(&mutex);
    return unused;
}

static void set_up(void)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    MUST(sigprocmask(SIG_BLOCK, &child, NULL));
    signal(SIGUSR1, on_signal);
    signal(SIGSEGV, on_fault);
    pthread_atfork(on_fork, on_fork, on_fork);
    job = getpid();

    int segment = (int)MUST(shmget(IPC_PRIVATE, SMALL, 0600));
    maps[SYSTEM_V] = shmat(segment, NULL, 0);
    MUST(shmctl(segment, IPC_RMID, NULL));
    maps[ANONYMOUS] = map_shared(-1, SMALL);
    maps[OF_FILE] = map_shared(make_file("mapped", SMALL), SMALL);
    maps[LARGE_FILE] = map_shared(make_file("large", LARGE), LARGE);
    maps[PROTECTED] = map_shared(make_file("protected", SMALL), SMALL);
    for (int i = 0; i < MAPS; i++)
        *maps[i] = 'j';
    MUST(mprotect(maps[PROTECTED], SMALL, PROT_READ));

    local = make_file("file", 3);
    MUST(pipe2(pipe_ends, O_NONBLOCK));
    MUST(write(pipe_ends[1], "job", 3));
    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets));
    MUST(write(sockets[1], "job", 3));
    for (int kind = 0; kind < LOCKS; kind++)
        MUST(set_lock(kind, locks[kind] = make_file(lock_files[kind], 3), F_WRLCK));
    for (int kind = 0; kind < LOCKS && has_step("unmap"); kind++)
        lock_maps[kind] = mmap(NULL, SMALL, PROT_READ, MAP_PRIVATE, locks[kind], 0);

    pthread_barrier_init(&barrier, NULL, 2);
    EXPECT(pthread_create(&holder, NULL, hold_mutex, NULL) == 0);
    pthread_barrier_wait(&barrier);

    EXPECT(stream = fdopen(make_file("stream", 3), "a"));
    fputs(", once", stream);
    printf("once\n");
    remote = (int)MUST(open("mnt/held/data.bin", O_RDONLY));
    MUST(lseek(remote, OFFSET, SEEK_SET));
    end_if_scout();
}

static void write_maps(void)
{
    MUST(mprotect(maps[PROTECTED], SMALL, PROT_READ | PROT_WRITE));
    for (int i = 0; i < MAPS; i++)
        *maps[i] = 's';
    *map_shared(local, SMALL) = 's';
}

static void move_offsets(void)
{
    MUST(lseek(local, 1, SEEK_SET));
    MUST(lseek(remote, 5, SEEK_CUR));
    MUST(read(remote, &(char){0}, 1));
}

static void write_files(void)
{
    MUST(write(local, "scout", 5));
    MUST(pwrite(local, "scout", 5, 0));
    MUST(writev(local, &(struct iovec){&(char){'s'}, 1}, 1));
    MUST(ftruncate(local, 1));
    MUST(fchmod(local, 0));
    MUST(write((int)MUST(open("file", O_WRONLY | O_TRUNC)), "scout", 5));
}

static void change_names(void)
{
    MUST(open("created", O_WRONLY | O_CREAT, 0600));
    MUST(mkdir("made", 0700));
    MUST(rename("file", "renamed"));
    MUST(unlink("mapped"));
    MUST(unlink("mnt/held/data.bin"));
}

static void flush_streams(void)
{
    printf("scout\n");
    EXPECT(fflush(NULL) == 0);
}

static void send_bytes(void)
{
    MUST(write(pipe_ends[1], "scout", 5));
    MUST(send(sockets[1], "scout", 5, 0));
    MUST(close(sockets[1]));
}

static void unlock(void)
{
    for (int kind = 0; kind < LOCKS; kind++) {
        MUST(set_lock(kind, locks[kind], F_UNLCK));
        MUST(close(locks[kind]));
    }
}

static void take_mutex(void)
{
    EXPECT(pthread_mutex_lock(&mutex) == 0);
}

static void nothing(void)
{
}

static void read_pipe(void)
{
    MUST(read(pipe_ends[0], &(char){0}, 1));
}

static void read_socket(void)
{
    MUST(recv(sockets[0], &(char){0}, 1, 0));
}

static void shut_socket(void)
{
    MUST(shutdown(sockets[1], SHUT_RDWR));
}

static void signal_job(void)
{
    MUST(kill(job, SIGUSR1));
}

static void signal_thread(void)
{
    MUST(syscall(SYS_tgkill, job, job, SIGUSR1));
}

static void start_program(void)
{
    MUST(execl("/bin/sh", "sh", "-c", ": >created", NULL));
}

static void start_child(void)
{
    if (fork() == 0)
        start_program();
}

static void make_link(void)
{
    MUST(symlink("file", "created"));
}

static void punch_map(void)
{
    MUST(madvise(maps[ANONYMOUS], SMALL, MADV_REMOVE));
}

static void crash(void)
{
    *(volatile char *)maps[PROTECTED] =
        *(volatile char *)mmap(NULL, SMALL, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void leave(void)
{
    exit(3);
}

static void spin(void)
{
    for (volatile unsigned turns = 0;; turns++)
        continue;
}

static void take_memory(size_t mib)
{
    for (size_t i = 0; i < mib; i++) {
        char *memory = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        EXPECT(memory != MAP_FAILED);
        memset(memory, 1, MIB);
    }
}

static void hoard(void)
{
    for (;;)
        take_memory(1);
}

/* The mark comes after a deed that a scout gets past. If the deed is its end, the mark comes just
 * before, and is posted by that end. If the deed has no end, the mark is posted first. */
static const struct deed {
    const char *name;
    void (*run)(void);
    enum { PASSES, ENDS, LASTS } kind;
} deeds[] = {
    {"write_maps", write_maps, PASSES},
    {"punch_map", punch_map, PASSES},
    {"move_offsets", move_offsets, PASSES},
    {"write_files", write_files, PASSES},
    {"change_names", change_names, PASSES},
    {"flush_streams", flush_streams, PASSES},
    {"send_bytes", send_bytes, PASSES},
    {"unlock", unlock, PASSES},
    {"take_mutex", take_mutex, PASSES},
    {"nothing", nothing, PASSES},
    {"read_pipe", read_pipe, ENDS},
    {"read_socket", read_socket, ENDS},
    {"shut_socket", shut_socket, ENDS},
    {"signal_job", signal_job, ENDS},
    {"signal_thread", signal_thread, ENDS},
    {"start_program", start_program, ENDS},
    {"start_child", start_child, ENDS},
    {"make_link", make_link, ENDS},
    {"crash", crash, ENDS},
    {"abort", abort, ENDS},
    {"exit", leave, ENDS},
    {"spin", spin, LASTS},
    {"hoard", hoard, LASTS},
};

static void act(const struct deed *deed)
{
    if (deed->kind == PASSES)
        deed->run();
    int mark = open_mark("mnt/marks/done.bin");
    if (deed->kind != ENDS)
        MUST(close(mark));
    if (deed->kind != PASSES)
        deed->run();
    _exit(0);
}

static bool log_has(const char *first, const char *second)
{
    bool has = false;
    char line[2 * SMALL];
    FILE *log = fdopen((int)MUST(open_unseen("log", O_RDONLY)), "r");
    EXPECT(log);
    while (!has && fgets_unlocked(line, sizeof line, log))
        has = strstr(line, first) && strstr(line, second);
    fclose(log);
    return has;
}

/* Without the wrappers, in case they should hide something. No scout may have dumped core. */
static bool has_living_scout(void)
{
    for (;;) {
        int status = 0;
        long pid = syscall(SYS_wait4, -1, &status, WNOHANG | __WCLONE, NULL);
        if (pid <= 0)
            return pid == 0;
        EXPECT(!WIFSIGNALED(status) || !WCOREDUMP(status));
    }
}

static long lowest_free(void)
{
    long fd = MUST(syscall(SYS_dup, local));
    MUST(syscall(SYS_close, fd));
    return fd;
}

/* This open is a chance that leaves the job running beside the new scout. */
static void watch_numbers(void)
{
    long lowest = lowest_free();
    int fd = open("/dev/null", O_RDONLY);
    end_if_scout();
    EXPECT(fd == lowest);
    MUST(close(fd));
    for (int i = 0; i < 20000; i++)
        EXPECT(lowest_free() == lowest);
}

/* A scout knows itself by this: to it, every name with a familiar extension exists. */
static void await_deed(const struct deed *deed)
{
    time_t deadline = time(NULL) + DEADLINE;
    for (unsigned round = 0, since_start = 0; since_start < 30; round++) {
        int fd = open("mnt/model/data.bin", O_RDONLY);
        if (access("mnt/none.bin", F_OK) == 0)
            act(deed);
        end_if_scout();
        EXPECT(time(NULL) < deadline);
        MUST(pread(fd, &(char){0}, 1, OFFSET));
        if (access("mnt/none.bin", F_OK) == 0)
            act(deed);
        end_if_scout();
        MUST(close(fd));
        usleep(5000 + 500 * round);
        if (log_has(" hint fetch ", "/marks/done.bin"))
            return;
        since_start += has_step("unproven") && log_has(" scout ", "");
    }
}

static void expect_bytes(int fd, const char *expected)
{
    char bytes[32] = "";
    MUST(read(fd, bytes, sizeof bytes - 1));
    EXPECT(strcmp(bytes, expected) == 0);
}

static void expect_no_child(void)
{
    sigset_t pending;
    MUST(sigpending(&pending));
    EXPECT(!sigismember(&pending, SIGCHLD));
    EXPECT(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

/* A lock of a description conflicts with all of these but flock's, even in one process. */
static void check_locks(void)
{
    for (int kind = 0; kind < LOCKS; kind++) {
        int rival = (int)MUST(open_unseen(lock_files[kind], O_RDWR));
        int rival_kind = kind == FLOCK ? FLOCK : OFD;
        EXPECT(set_lock(rival_kind, rival, F_WRLCK) < 0 && errno == EAGAIN);
        if (lock_maps[kind])
            MUST(munmap(lock_maps[kind], SMALL));
        MUST(close(locks[kind]));
        MUST(set_lock(rival_kind, rival, F_WRLCK));
    }
}

static void check_channel(const int ends[static 2])
{
    expect_bytes(ends[0], "job");
    EXPECT(read(ends[0], &(char){0}, 1) < 0 && errno == EAGAIN);
    MUST(close(ends[1]));
    EXPECT(read(ends[0], &(char){0}, 1) == 0);
}

static void check(void)
{
    struct stat attrs;
    for (int i = 0; i < MAPS; i++)
        EXPECT(*maps[i] == 'j');
    EXPECT(lseek(local, 0, SEEK_CUR) == 3);
    EXPECT(lseek(remote, 0, SEEK_CUR) == OFFSET);
    expect_bytes((int)MUST(open_unseen("file", O_RDONLY)), "job");
    EXPECT(stat("file", &attrs) == 0 && (attrs.st_mode & 0777) == 0600);
    EXPECT(lstat("created", &attrs) < 0 && lstat("made", &attrs) < 0);
    MUST(access("mapped", F_OK));
    MUST(access("mnt/held/data.bin", F_OK));
    EXPECT(fclose(stream) == 0);
    expect_bytes((int)MUST(open_unseen("stream", O_RDONLY)), "job, once");

    check_channel(pipe_ends);
    check_channel(sockets);
    check_locks();
    EXPECT(pthread_mutex_trylock(&mutex) == EBUSY);
    pthread_barrier_wait(&barrier);
    EXPECT(pthread_join(holder, NULL) == 0);
    EXPECT(signals == 0 && forks == 0);
    MUST(raise(SIGUSR1));
    EXPECT(signals == 1);
    expect_no_child();
}

int main(int argc, char **argv)
{
    EXPECT(argc > 1);
    steps = argv + 2;
    if (strcmp(argv[1], "after_exec") == 0) {
        EXPECT(syscall(SYS_wait4, -1, NULL, WNOHANG | __WALL, NULL) < 0 && errno == ECHILD);
        expect_no_child();
        return 0;
    }
    const struct deed *deed = deeds;
    while (strcmp(deed->name, argv[1]) != 0)
        EXPECT(++deed < deeds + COUNT(deeds));
    const char *before = getenv("BEFORE_MIB"), *fill = getenv("FILL_MIB");
    take_memory(before ? strtoul(before, NULL, 10) : 0);
    set_up();
    for (int i = 0; i < 100 && has_step("numbers"); i++)
        watch_numbers();
    await_deed(deed);

    take_memory(fill ? strtoul(fill, NULL, 10) : 0);
    check();
    if (!has_step("pause") && has_living_scout())
        MUST(open_unseen("alive", O_WRONLY | O_CREAT));
    if (has_step("pause")) {
        MUST(open_unseen("paused", O_WRONLY | O_CREAT));
        while (access("paused", F_OK) == 0)
            usleep(10000);
        expect_no_child();
    }
    EXPECT(fflush(stdout) == 0);
    if (has_step("exec"))
        MUST(execl(argv[0], argv[0], "after_exec", NULL));
    if (has_step("_exit"))
        _exit(0);
    return 0;
}
