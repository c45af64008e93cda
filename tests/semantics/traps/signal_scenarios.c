/* signal_scenarios SCENARIO: file calls amid signals and cancellation, and what they leave in
 * errno.
 */
#include "scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/time.h>
#include <unistd.h>

enum { PIECE = 100, SIGNALS = 100, PERIOD_US = 3000, UNTOUCHED = EDOM };

static volatile sig_atomic_t handled;

/* Without SA_RESTART. */
static void on_alarm(void (*handler)(int), int flags)
{
    MUST(sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

/* Once, and not periodically, so that a slow handler starves nobody. */
static void alarm_soon(void)
{
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = PERIOD_US}, NULL));
}

/* Reads from a copy, and then from the original that fstatfs reverts to. */
static void use_data(void)
{
    struct statfs ignored;
    int fd = (int)MUST(open(DATA, O_RDONLY));
    EXPECT(reads_original(fd, 0, PIECE));
    MUST(fstatfs(fd, &ignored));
    EXPECT(reads_original(fd, PIECE, PIECE));
    MUST(close(fd));
}

static void use_data_in_handler(int number)
{
    (void)number;
    use_data();
    if (++handled < SIGNALS)
        alarm_soon();
}

static void handlers(void)
{
    await_served(DATA);
    on_alarm(use_data_in_handler, 0);
    alarm_soon();
    while (handled < SIGNALS)
        use_data();
    expect_served((int)MUST(open(DATA, O_RDONLY)));
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { HANDLER_STACK = 64 << 10 }; /* a sanitizer's runtime needs more than the library itself */
#else
enum { HANDLER_STACK = 8 << 10 }; /* what SIGSTKSZ has long been */
#endif

/* The handler gets that much, beyond what the kernel needs for itself. */
static void small_stack(void)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t size = (size_t)sysconf(_SC_MINSIGSTKSZ) + HANDLER_STACK;
    char *guard =
        mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(guard != MAP_FAILED);
    MUST(mprotect(guard, page, PROT_NONE));
    MUST(sigaltstack(&(stack_t){.ss_sp = guard + page, .ss_size = size}, NULL));
    handled = SIGNALS;
    on_alarm(use_data_in_handler, SA_ONSTACK);
    EXPECT(raise(SIGALRM) == 0);
    await_served(DATA);
    EXPECT(raise(SIGALRM) == 0);
    EXPECT(handled == SIGNALS + 2);
}

static void count_signal(int number)
{
    (void)number;
    handled++;
    alarm_soon();
}

/* The file is not cached yet, so the signals come while the read waits for the helper. */
static void interruptions(void)
{
    static char got[1 << 20];
    int fd = (int)MUST(open(DATA, O_RDONLY));
    on_alarm(count_signal, 0);
    alarm_soon();
    EXPECT(read(fd, got, sizeof got) == (ssize_t)original_size);
    EXPECT(handled > 0 && memcmp(got, original, original_size) == 0);
    EXPECT(signal(SIGALRM, SIG_IGN) != SIG_ERR);
    await_served(DATA);
}

enum call { OPEN, READ, PREAD, CLOSE, CALLS };

static void *call_while_cancelled(void *call)
{
    char got;
    int fd = open_served(DATA);
    EXPECT(pthread_cancel(pthread_self()) == 0);
    switch (*(enum call *)call) {
    case OPEN:
        MUST(open(DATA, O_RDONLY));
        break;
    case READ:
        MUST(read(fd, &got, 1));
        break;
    case PREAD:
        MUST(pread(fd, &got, 1, 0));
        break;
    default:
        MUST(close(fd));
    }
    return NULL;
}

static void cancellation(void)
{
    for (enum call call = OPEN; call < CALLS; call++) {
        pthread_t thread;
        void *result;
        EXPECT(pthread_create(&thread, NULL, call_while_cancelled, &call) == 0);
        EXPECT(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    }
    use_data();
}

#define EXPECT_QUIETLY(success) EXPECT((errno = UNTOUCHED, (success) && errno == UNTOUCHED))

static void succeed_quietly(void)
{
    struct stat st;
    int fd;
    EXPECT_QUIETLY(stat(DATA, &st) == 0);
    EXPECT_QUIETLY(access(DATA, R_OK) == 0);
    EXPECT_QUIETLY((fd = open(DATA, O_RDONLY)) >= 0);
    EXPECT_QUIETLY(fstat(fd, &st) == 0);
    EXPECT_QUIETLY(reads_original(fd, 0, PIECE));
    EXPECT_QUIETLY(mmap(NULL, original_size, PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED);
    EXPECT_QUIETLY(lseek(fd, 0, SEEK_END) > 0);
    EXPECT_QUIETLY(read(fd, &st, 1) == 0);
    EXPECT_QUIETLY(close(dup(fd)) == 0);
    EXPECT_QUIETLY(flock(fd, LOCK_SH) == 0);
    EXPECT_QUIETLY(close(fd) == 0);

    FILE *stream;
    EXPECT_QUIETLY((stream = fopen(DATA, "r")));
    EXPECT_QUIETLY(fread(&st, sizeof st, 1, stream) == 1);
    EXPECT_QUIETLY(fclose(stream) == 0);
}

static void keeping_errno(void)
{
    succeed_quietly();
    await_served(DATA);
    succeed_quietly();
    /* Now hither's own calls fail. */
    EXPECT(system("rm -rf \"$HITHER_CACHE\"") == 0); // NOLINT(cert-env33-c)
    succeed_quietly();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"handlers", handlers},           {"small_stack", small_stack},
        {"interruptions", interruptions}, {"cancellation", cancellation},
        {"keeping_errno", keeping_errno},
    };
    return scenario_main(scenarios, COUNT(scenarios), argc, argv);
}
