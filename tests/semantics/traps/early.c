/* early: a scenario that uses files before any constructor has run, and from inside its allocator.
 *
 * Like jemalloc, the allocator reads its settings and maps its memory on first use. Where jemalloc
 * would deadlock if it were entered again meanwhile, this one aborts. */
#include "scenario.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ARENA_SIZE = 64 << 20, ALIGNMENT = 16, HEAD = 64 };

static char *arena;
static size_t used;
static char head_in_allocator[HEAD], head_before_constructors[HEAD];

static void use_files(char head[static HEAD])
{
    char target[HEAD];
    struct stat st;
    EXPECT(readlink(DATA, target, sizeof target) == -1);
    MUST(access(DATA, R_OK));
    MUST(close((int)MUST(syscall(SYS_openat, AT_FDCWD, DATA, O_RDONLY))));
    int fd = (int)MUST(open(DATA, O_RDONLY));
    MUST(fcntl(fd, F_SETFD, FD_CLOEXEC));
    MUST(fstat(fd, &st));
    EXPECT(read(fd, head, HEAD) == HEAD);
    MUST(close(fd));
}

static void start_allocator(void)
{
    static bool entered;
    if (entered)
        abort();
    entered = true;
    use_files(head_in_allocator);
    arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(arena != MAP_FAILED);
}

/* Memory is never reused, so it is zero, and whatever follows a block may be read. */
static void *allocate(size_t size)
{
    if (!arena)
        start_allocator();
    void *block = arena + used;
    used += (size / ALIGNMENT + 1) * ALIGNMENT;
    EXPECT(used < ARENA_SIZE / 2);
    return block;
}

void *malloc(size_t size)
{
    return allocate(size);
}

void *calloc(size_t count, size_t size)
{
    return allocate(count * size);
}

void *realloc(void *old, size_t size)
{
    void *block = allocate(size);
    return old ? memmove(block, old, size) : block;
}

void free(void *block)
{
    (void)block;
}

/* Unless this is the scenario, the first to allocate is the library's own constructor, if anyone.
 */
static void before_constructors(int argc, char **argv, char **environment)
{
    (void)environment;
    if (argc == 2 && strcmp(argv[1], "constructor") == 0) {
        use_files(head_before_constructors);
        (void)allocate(1);
    }
}

__attribute__((section(".preinit_array"),
               used)) static void (*const preinit)(int, char **, char **) = before_constructors;

static void allocator(void)
{
    (void)allocate(1);
    EXPECT(memcmp(head_in_allocator, original, HEAD) == 0);
    EXPECT(reads_original(open_served(DATA), 0, HEAD));
}

static void constructor(void)
{
    EXPECT(memcmp(head_before_constructors, original, HEAD) == 0);
    allocator();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"allocator", allocator},
                                                {"constructor", constructor}};
    return scenario_main(scenarios, COUNT(scenarios), argc, argv);
}
