#include "client/scout_confine.h"

#include "client/fd_table.h"
#include "client/scout_calls.h"
#include "shm/debug_log.h"
#include "sys/cleanup.h"
#include "sys/proc.h"

#include <errno.h>
#include <limits.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <ucontext.h>

#if defined(__x86_64__)
#define OWN_ARCH AUDIT_ARCH_X86_64
#else
#define OWN_ARCH AUDIT_ARCH_AARCH64
#endif

enum {
    RANGE_UNSHARE = 2,      /* CLOSE_RANGE_UNSHARE, from Linux 5.9 on */
    LARGEST_COPY = 4 * MIB, /* a larger shared map is replaced by zeros */
    MOST_COPIED = 16 * MIB,
    SIGNAL_STACK = 256 * KIB,
    MAPPED_SETS = 256,
    MAPPED_WAYS = 16,
    LOWEST_PRIORITY = 19,
    PRIVATE_MEMORY = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
};

bool path_is_of_device(const char *path)
{
    if (path_below(path, "/dev"))
        return !path_below(path, "/dev/shm") && strcmp(path, "/dev/zero") != 0;
    return path_below(path, "/sys") || path_below(path, "/proc") ||
           strncmp(path, "anon_inode:", strlen("anon_inode:")) == 0;
}

/* The inodes of the files that the job has mapped privately, in sets of MAPPED_WAYS. Any thread
 * writes any cell. The loader's and libc's own maps pass no wrapper, and so are not among them. */
static _Atomic uint32_t mapped_inodes[MAPPED_SETS][MAPPED_WAYS];
static atomic_bool has_lost_inode;

void scout_note_private_map(int fd)
{
    struct attrs attrs;
    if (attrs_of_fd(fd, &attrs) < 0 || !S_ISREG(attrs.mode))
        return;
    uint64_t hash = hash_mix(0, attrs.id.ino);
    for (size_t way = 0; way < MAPPED_WAYS; way++) {
        uint32_t found = 0, own = (uint32_t)(hash >> 32) | 1;
        if (atomic_compare_exchange_strong(&mapped_inodes[hash % MAPPED_SETS][way], &found, own) ||
            found == own)
            return;
    }
    has_lost_inode = true;
}

bool scout_can_be_confined(void)
{
    return !has_lost_inode;
}

/* Even a private map holds its file open, along with any flock that was taken through that. */
static bool is_jobs_own_map(const struct map_entry *map)
{
    uint64_t hash = hash_mix(0, map->ino);
    for (size_t way = 0; map->ino && way < MAPPED_WAYS; way++)
        if (mapped_inodes[hash % MAPPED_SETS][way] == ((uint32_t)(hash >> 32) | 1))
            return true;
    return false;
}

/* Only pages that are in memory are read, since a fault could be a request or take up room. */
static void copy_resident(char *to, uint64_t from, size_t size)
{
    unsigned char is_resident[LARGEST_COPY / (4 * KIB)] = {0};
    size_t page = getauxval(AT_PAGESZ);
    (void)SYS(SYS_mincore, from, size, is_resident);
    for (size_t at = 0; at < size; at += page)
        if (is_resident[at / page] & 1)
            memcpy(to + at, (const char *)from + at, page);
}

/* Puts private memory in the place of a map. */
static int make_private(const struct map_entry *map, uint64_t *copied)
{
    size_t size = map->end - map->start;
    if (size > LARGEST_COPY || *copied + size > MOST_COPIED || !(map->protection & PROT_READ) ||
        *map->path != '/' || path_is_of_device(map->path))
        return SYS(SYS_mmap, map->start, size, map->protection, PRIVATE_MEMORY | MAP_FIXED, -1, 0) <
                       0
                   ? -ENOMEM
                   : 0;
    long copy = SYS(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, PRIVATE_MEMORY, -1, 0);
    if (copy < 0)
        return -ENOMEM;
    copy_resident((char *)copy, map->start, size);
    *copied += size;
    return SYS(SYS_mremap, copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, map->start) < 0
               ? -ENOMEM
               : 0;
}

/* The list is whole only if it was read to its end. */
__attribute__((noinline)) static int unshare_memory(const struct scout_plan *plan)
{
    char buffer[4 * KIB];
    uint64_t copied = 0;
    AUTO_CLOSE int fd = proc_open(0, "maps");
    struct map_reader reader = {.fd = fd, .buffer = buffer, .size = sizeof buffer};
    for (struct map_entry map; map_reader_next(&reader, &map);)
        if ((map.sharing == MAP_SHARED || is_jobs_own_map(&map)) &&
            map.start != (uintptr_t)plan->scouts && make_private(&map, &copied) < 0)
            return -ENOMEM;
    if (SYS(SYS_read, fd, buffer, 1) != 0)
        return -EIO;
    long status = SYS(SYS_mprotect, plan->scouts, scouts_size(plan->scouts->head_sets), PROT_READ);
    return (int)(status < 0 ? status
                            : SYS(SYS_mprotect, plan->channel, SCOUT_PAGE, PROT_READ | PROT_WRITE));
}

static void on_system_call(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
#if defined(__x86_64__)
    greg_t *r = machine->gregs;
    r[REG_RAX] = scout_call(r[REG_RAX], (const long[]){r[REG_RDI], r[REG_RSI], r[REG_RDX],
                                                       r[REG_R10], r[REG_R8], r[REG_R9]});
#else
    long arguments[6];
    memcpy(arguments, machine->regs, sizeof arguments);
    machine->regs[0] = (unsigned long)scout_call((long)machine->regs[8], arguments);
#endif
}

static void on_other_signal(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    if (number != SIGALRM || !scout_is_wanted())
        scout_end();
}

/* A fault that is handled leaves no core and no line in the kernel's log. All other signals stay
 * blocked, so no handler of the job's ever runs. Returns the mask for that, or 0. */
static uint64_t take_signals(void)
{
    static const int numbers[] = {SIGSYS, SIGALRM, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    long stack = SYS(SYS_mmap, NULL, SIGNAL_STACK, PROT_READ | PROT_WRITE, PRIVATE_MEMORY, -1, 0);
    if (stack < 0 || SYS(SYS_sigaltstack,
                         (&(stack_t){.ss_sp = (void *)stack, .ss_size = SIGNAL_STACK}), NULL) < 0)
        return 0;
    uint64_t mask = UINT64_MAX;
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction action = {.sa_sigaction = i ? on_other_signal : on_system_call,
                                   .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
        if (sigaction(numbers[i], &action, NULL) < 0)
            return 0;
        mask &= ~(UINT64_C(1) << (numbers[i] - 1));
    }
    return mask;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define LOAD_HIGH(field)                                                                           \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + 4)
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define TRAP BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)
#define ALLOW_CALL(number) SKIP_UNLESS(number, 1), ALLOW

/* A scout may exit only through scout_end, so that its last hint is posted. */
static int install_filter(const struct scout_plan *plan)
{
    uint64_t futex = (uintptr_t)&plan->channel->taken;
    /* clang-format off */
    struct sock_filter program[] = {
        LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCH, 1, 0), TRAP,
        LOAD(nr),
        ALLOW_CALL(SYS_rt_sigreturn), ALLOW_CALL(SYS_exit),
        ALLOW_CALL(SYS_brk), ALLOW_CALL(SYS_munmap), ALLOW_CALL(SYS_mremap), ALLOW_CALL(SYS_mprotect),
        ALLOW_CALL(SYS_clock_gettime), ALLOW_CALL(SYS_gettimeofday), ALLOW_CALL(SYS_getrusage),
        ALLOW_CALL(SYS_times), ALLOW_CALL(SYS_getcwd), ALLOW_CALL(SYS_uname),
        ALLOW_CALL(SYS_getuid), ALLOW_CALL(SYS_geteuid), ALLOW_CALL(SYS_getgid),
        ALLOW_CALL(SYS_getegid), ALLOW_CALL(SYS_sched_getaffinity),

        SKIP_UNLESS(SYS_mmap, 5), LOAD(args[3]),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K,
                 ~(uint32_t)(MAP_FIXED | MAP_NORESERVE | MAP_STACK | MAP_GROWSDOWN)),
        SKIP_UNLESS(MAP_PRIVATE | MAP_ANONYMOUS, 1), ALLOW, TRAP,

        SKIP_UNLESS(SYS_madvise, 4), LOAD(args[2]), SKIP_UNLESS(MADV_DONTNEED, 1), ALLOW, TRAP,

        SKIP_UNLESS(SYS_futex, 5),
        LOAD(args[0]), SKIP_UNLESS((uint32_t)futex, 3),
        LOAD_HIGH(args[0]), SKIP_UNLESS((uint32_t)(futex >> 32), 1), ALLOW,
        TRAP,
    };
    /* clang-format on */
    struct sock_fprog filter = {sizeof program / sizeof *program, program};
    long status = SYS(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return (int)(status < 0 ? status
                            : SYS(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

static int be_killed_first(void)
{
    AUTO_CLOSE int fd = sys_open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    return SYS(SYS_write, fd, "1000", 4) < 0 ? -EPERM : 0;
}

static void lower_limit(int resource, uint64_t most)
{
    struct rlimit limit = {0};
    (void)SYS(SYS_prlimit64, 0, resource, NULL, &limit);
    limit.rlim_cur = min_u64(limit.rlim_cur, most);
    (void)SYS(SYS_prlimit64, 0, resource, &limit, NULL);
}

/* On a kernel without close_range the table stays shared. That is safe too: a close in the job is
 * then a close for both, and the filter keeps the scout from using any descriptor. */
void scout_confine(const struct scout_plan *plan)
{
    (void)SYS(NR_CLOSE_RANGE, 0, UINT_MAX, RANGE_UNSHARE);
    session.state = SESSION_OFF;
    fd_table_end = 0;
    debug_log = NULL;

    (void)SYS(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    (void)SYS(SYS_prctl, PR_SET_NAME, SCOUT_NAME);
    (void)SYS(SYS_setpgid, 0, 0);
    lower_limit(RLIMIT_CORE, 0);
    uint64_t mask = take_signals();
    if (!mask || SYS(SYS_getppid) != plan->job)
        scout_end();
    (void)sys_set_signal_mask(mask);
    if (be_killed_first() < 0 || unshare_memory(plan) < 0)
        scout_end();

    plan->channel->is_confined = true;
    lower_limit(RLIMIT_AS, plan->address_space);
    (void)SYS(SYS_prctl, PR_SET_DUMPABLE, 0);
    (void)SYS(SYS_setitimer, ITIMER_REAL, (&(struct itimerval){{.tv_sec = 1}, {.tv_sec = 1}}),
              NULL);
    (void)SYS(SYS_setpriority, PRIO_PROCESS, 0, LOWEST_PRIORITY);
    if (install_filter(plan) < 0) {
        plan->channel->was_refused = true;
        scout_end();
    }
}
