#include "why/sample_profile.h"

#include "sys/raw.h"
#include "util/cleanup.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_PROFILES = 64, CLOSE_ON_EXEC = 8 /* PERF_FLAG_FD_CLOEXEC, which old headers lack */ };

/* In nanoseconds of a thread's CPU time: the distance between samples, what it must have computed
 * to get a profile, and the shortest mean time slice, since a profile makes each switch dearer. */
static const uint64_t period = 5000000, least_ran = 50000000, least_slice = 500000;

/* A page of control, and a page with a ring of samples. */
struct profile {
    struct perf_event_mmap_page *control;
    size_t page;
};

enum instruction instruction_of_x86(const unsigned char code[static INSTRUCTION_BYTES])
{
    enum { EVEX = 0x62, VEX3 = 0xc4, VEX2 = 0xc5, VEX_256 = 4, ESCAPE = 0x0f };
    enum { ADD = 0x58, MULTIPLY = 0x59, SUBTRACT = 0x5c, DIVIDE = 0x5e };
    if (code[0] == EVEX)
        return INSTRUCTION_WIDE;
    if (code[0] == VEX2 || code[0] == VEX3)
        return code[code[0] == VEX2 ? 1 : 2] & VEX_256 ? INSTRUCTION_WIDE : INSTRUCTION_SCALAR;
    bool is_scalar = code[0] == 0xf2 || code[0] == 0xf3;
    const unsigned char *at = code + (is_scalar || code[0] == 0x66);
    at += (*at & 0xf0) == 0x40; /* a REX prefix */
    if (at[0] != ESCAPE ||
        (at[1] != ADD && at[1] != MULTIPLY && at[1] != SUBTRACT && at[1] != DIVIDE))
        return INSTRUCTION_OTHER;
    return is_scalar ? INSTRUCTION_SCALAR : INSTRUCTION_NARROW;
}

/* The map keeps the event alive, so it takes no descriptor. */
static int profile_start(struct thread *thread)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = PERF_ATTR_SIZE_VER0,
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .sample_period = period,
                                    .sample_type = PERF_SAMPLE_IP,
                                    .exclude_kernel = true,
                                    .exclude_hv = true};
    AUTO_CLOSE int fd = (int)SYS(SYS_perf_event_open, &event, thread->tid, -1, -1, CLOSE_ON_EXEC);
    if (fd < 0)
        return fd;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    AUTO_FREE struct profile *profile = malloc(sizeof *profile);
    void *memory = profile ? mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : NULL;
    if (!memory || memory == MAP_FAILED)
        return -ENOMEM;
    *profile = (struct profile){memory, page};
    thread->profile = TAKE(profile);
    return 0;
}

void profile_stop(struct thread *thread)
{
    if (thread->profile)
        munmap(thread->profile->control, 2 * thread->profile->page);
    free(thread->profile);
    thread->profile = NULL;
}

static size_t count_profiles(const struct thread_set *set)
{
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++)
        count += set->threads[i]->profile != NULL;
    return count;
}

void profile_refresh(const struct thread_set *set, struct thread *thread, struct record *record)
{
    const struct thread *first = threads_find(set, thread->pid);
    uint64_t ran = thread->ran - thread->ran_at_refresh;
    uint64_t slices = thread->slices - thread->slices_at_refresh;
    if (!first || !first->code_count || ran < slices * least_slice) {
        profile_stop(thread);
    } else if (!thread->profile && ran && thread->ran >= least_ran && !record->cpu.unprofiled &&
               count_profiles(set) < MOST_PROFILES) {
        int status = profile_start(thread);
        record->cpu.unprofiled = status < 0 && status != -ESRCH && status != -ENOMEM;
    }
}

static void add_sample(const struct thread *first, uint64_t address, struct record *record)
{
    for (const struct code_range *at = first->code; at < first->code + first->code_count; at++) {
        unsigned char code[INSTRUCTION_BYTES] = {0};
        if (address < at->start || address >= at->end ||
            process_vm_readv(first->pid, &(struct iovec){code, sizeof code}, 1,
                             &(struct iovec){(void *)address, sizeof code}, 1, 0) <= 0)
            continue;
        struct library *library = &record->libraries[at->library];
        library->seconds += (double)period / 1e9;
        if (record->cpu.has_avx2)
            library->instructions[instruction_of_x86(code)]++;
    }
}

/* Each record of the ring starts with a header of eight bytes, and is a multiple of eight long. */
void profile_collect(const struct thread_set *set, struct thread *thread, struct record *record)
{
    if (!thread->profile)
        return;
    const struct thread *first = threads_find(set, thread->pid);
    struct perf_event_mmap_page *control = thread->profile->control;
    size_t size = thread->profile->page;
    const char *ring = (const char *)control + size;
    uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
    struct perf_event_header header = {.size = 1};
    for (uint64_t at = control->data_tail; first && at < head && header.size; at += header.size) {
        uint64_t address;
        memcpy(&header, ring + at % size, sizeof header);
        memcpy(&address, ring + (at + sizeof header) % size, sizeof address);
        if (header.type == PERF_RECORD_SAMPLE)
            add_sample(first, address, record);
    }
    __atomic_store_n(&control->data_tail, head, __ATOMIC_RELEASE);
}
