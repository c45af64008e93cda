#include "client/scout_calls.h"

#include "client/fd_table.h"
#include "client/paths.h"
#include "shm/names.h"
#include "shm/runs.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/uio.h>

enum {
    READABLE_END = 4096, /* a read of a higher descriptor ends the scout */
    OPENED = 32,         /* at a time; a further one takes the place of the oldest */
    FIRST_OPENED =
        1 << 20, /* the number of the first, which no real descriptor is likely to have */
    MOST_THREAD_WAITS = 1000, /* between two hints */
    MUTEX_CONTENDED = 2,
    MUTEX_OWNER = 2, /* the word of a pthread_mutex_t that holds it */
    LAST_PID = 1 << 22,
    HELPER_SILENCE_MAX = 2 * SECOND,
};

/* An open file, as the scout sees it. */
struct scout_file {
    bool is_open;
    bool is_hinted; /* its reads are of interest to the helper */
    handle_t name;  /* if it was open at the clone */
    uint32_t blksize;
    uint64_t size, offset;
    const struct sample *sample; /* or NULL */
    const char *bytes;           /* of that */
    const char *path;            /* if the scout opened it */
    struct scout_file *first;    /* what this is a duplicate of, in place of the fields above */
};

/* The job fills the first four before the clone. Afterwards only the scout's one thread uses any.
 */
static struct scout_plan plan;
__attribute__((common)) struct scout_file scout_inherited[READABLE_END];
static int inherited_end;
static uint32_t most_block_size;
static struct scout_file opened[OPENED];
__attribute__((common)) struct path scout_paths[OPENED];
static unsigned next_opened, thread_waits;

static struct access pending; /* the hint that is being built */
static const struct scout_file *pending_file;

/* Gives a file the sample of that path, or else its model. Returns whether there is either. */
static bool find_sample(const char *path, struct scout_file *file)
{
    const struct model *model = model_find(plan.scouts, model_key(path));
    const struct head *head = head_find(plan.scouts, head_key(path));
    file->sample = head ? &head->sample : model ? &model->sample : NULL;
    file->bytes = head ? head->bytes : model ? model->bytes : NULL;
    return file->sample;
}

void scout_calls_prepare(const struct scout_plan *given)
{
    plan = *given;
    most_block_size = run_block_size(session.run, UINT32_MAX);
    inherited_end = (int)min_u64((uint64_t)fd_table_end, READABLE_END);
    for (int fd = 0; fd < inherited_end; fd++) {
        const struct slot *slot = slot_of(fd);
        const struct file *file = slot ? slot_file(slot, &(struct file){0}) : NULL;
        struct attrs attrs;
        scout_inherited[fd] = (struct scout_file){0};
        if (slot && slot->name && (file || attrs_of_fd(fd, &attrs) == 0))
            scout_inherited[fd] =
                (struct scout_file){.is_open = true,
                                    .is_hinted = slot->kind == SLOT_ORIGINAL,
                                    .name = slot->name,
                                    .blksize = file ? file->attrs.blksize : attrs.blksize,
                                    .size = file ? file->attrs.size : attrs.size,
                                    .offset = (uint64_t)SYS(SYS_lseek, fd, 0, SEEK_CUR)};
        if (scout_inherited[fd].is_open &&
            name_path(session.shm, NULL, scout_inherited[fd].name, scout_paths->text))
            (void)find_sample(scout_paths->text, &scout_inherited[fd]);
    }
}

bool scout_is_wanted(void)
{
    return plan.channel->serial == plan.serial && !plan.channel->is_dismissed &&
           time_now() < plan.scouts->alive_at + HELPER_SILENCE_MAX;
}

static _Noreturn void leave(void)
{
    for (;;)
        (void)SYS(SYS_exit, 0);
}

/* Waits while the ring is full, which is what keeps the scout from running far ahead. */
static void post_pending(void)
{
    struct scout_channel *channel = plan.channel;
    const struct scout_file *file = pending_file;
    pending_file = NULL;
    if (!file)
        return;
    for (uint32_t taken; channel->posted - (taken = channel->taken) >= SCOUT_HINTS;)
        (void)futex_wait(&channel->taken, taken, SECOND);
    if (channel->serial != plan.serial)
        leave();
    struct scout_hint *hint = &channel->hints[channel->posted % SCOUT_HINTS];
    hint->access = pending;
    if (file->path)
        memcpy(hint->path, file->path, strlen(file->path) + 1);
    channel->posted++;
    thread_waits = 0;
}

_Noreturn void scout_end(void)
{
    post_pending();
    if (plan.channel->serial == plan.serial)
        plan.channel->has_ended = true;
    leave();
}

static void begin_hint(const struct scout_file *file, struct access access)
{
    post_pending();
    pending = access;
    pending_file = file;
}

static struct scout_file *entry_of(long fd)
{
    fd = (int)fd;
    struct scout_file *file = fd >= 0 && fd < inherited_end ? &scout_inherited[fd]
                              : fd >= FIRST_OPENED && fd < FIRST_OPENED + OPENED
                                  ? &opened[fd - FIRST_OPENED]
                                  : NULL;
    return file && file->is_open ? file : NULL;
}

static struct scout_file *file_of(long fd)
{
    struct scout_file *entry = entry_of(fd);
    return entry && entry->first ? entry->first : entry;
}

/* For a call that makes no sense on anything else. */
static struct scout_file *known_file(long fd)
{
    struct scout_file *file = file_of(fd);
    if (!file)
        scout_end();
    return file;
}

/* Every name whose extension has a model exists, and no other does. */
static int look_up(long dirfd, long given, struct path *path, struct scout_file *out)
{
    if (path_expand_file((int)dirfd, (const char *)given, path) < 0 ||
        !find_sample(path->text, out))
        return -ENOENT;
    out->blksize = out->sample->blksize;
    out->size = out->sample->size;
    out->path = path->text;
    return 0;
}

/* Returns an index into `opened`. */
static unsigned free_entry(void)
{
    unsigned number = next_opened++ % OPENED;
    for (unsigned tries = 1; tries < OPENED && opened[number].is_open; tries++)
        number = next_opened++ % OPENED;
    if (&opened[number] == pending_file)
        post_pending();
    return number;
}

static long duplicate(long fd)
{
    struct scout_file *first = known_file(fd);
    unsigned number = free_entry();
    opened[number] = (struct scout_file){.is_open = true, .first = first};
    return FIRST_OPENED + number;
}

static long open_file(long dirfd, long path, long flags)
{
    unsigned number = free_entry();
    struct scout_file *file = &opened[number];
    *file = (struct scout_file){.blksize = HEAD_MAX};
    if (flags & O_DIRECTORY)
        scout_end();
    if (!(flags & O_TRUNC) && look_up(dirfd, path, &scout_paths[number], file) < 0 &&
        !(flags & O_CREAT))
        return -ENOENT;
    file->is_open = true;
    if ((flags & O_ACCMODE) != O_RDONLY || !file->sample)
        return FIRST_OPENED + number;
    bool is_whole = file->sample->is_whole;
    begin_hint(file, (struct access){.opens = true,
                                     .is_whole = is_whole,
                                     .head = is_whole ? clamp_u32(file->size) : 0});
    if (is_whole)
        post_pending();
    file->is_hinted = !is_whole;
    return FIRST_OPENED + number;
}

static long close_file(long fd)
{
    struct scout_file *entry = entry_of(fd);
    if (entry && file_of(fd) == pending_file)
        post_pending();
    if (entry)
        entry->is_open = false;
    return 0;
}

static long read_at(struct scout_file *file, char *buffer, uint64_t size, uint64_t offset)
{
    size = min_u64(size, file->size - min_u64(file->size, offset));
    if (size && file->is_hinted && !(file == pending_file && access_add(&pending, offset, size))) {
        begin_hint(file, (struct access){.name = file->name});
        (void)access_add(&pending, offset, size);
    }
    uint64_t known = file->sample ? min_u64(file->sample->length, MODEL_MAX) : 0;
    uint64_t real = min_u64(size, known - min_u64(known, offset));
    if (real)
        memcpy(buffer, file->bytes + offset, real);
    memset(buffer + real, 0, size - real);
    return (long)size;
}

/* An `offset` of -1 stands for the file's own. */
static long read_parts(long fd, const struct iovec *parts, long count, long offset)
{
    struct scout_file *file = known_file(fd);
    uint64_t start = offset < 0 ? file->offset : (uint64_t)offset;
    long done = 0;
    for (const struct iovec *part = parts; part < parts + (int)count; part++)
        done += read_at(file, part->iov_base, part->iov_len, start + (uint64_t)done);
    if (offset < 0)
        file->offset += (uint64_t)done;
    return done;
}

static long seek(long fd, long offset, long whence)
{
    struct scout_file *file = file_of(fd);
    if (!file)
        return (int)whence == SEEK_SET ? offset : 0;
    uint64_t base = (int)whence == SEEK_SET   ? 0
                    : (int)whence == SEEK_CUR ? file->offset
                                              : file->size;
    return (long)(file->offset = base + (uint64_t)offset);
}

/* A descriptor that the scout does not know looks like an empty file. */
static int describe(long dirfd, long path, struct attrs *out)
{
    static struct path buffer;
    struct scout_file named = {.blksize = HEAD_MAX};
    bool has_path = path && *(const char *)path;
    const struct scout_file *file = !has_path && file_of(dirfd) ? file_of(dirfd) : &named;
    int status = has_path ? look_up(dirfd, path, &buffer, &named) : 0;
    *out = (struct attrs){.id = {1, file->path ? head_key(file->path) : file->name},
                          .size = file->size,
                          .blocks = file->size / 512 + 1,
                          .mode = S_IFREG | 0644,
                          .nlink = 1,
                          .blksize = (uint32_t)min_u64(file->blksize, most_block_size),
                          .mask = STATX_BASIC_FIELDS};
    return status;
}

static long stat_file(long dirfd, long path, long out)
{
    struct attrs attrs;
    int status = describe(dirfd, path, &attrs);
    attrs_to_stat(&attrs, (struct stat *)out);
    return status;
}

static long statx_file(long dirfd, long path, long out)
{
    struct attrs attrs;
    int status = describe(dirfd, path, &attrs);
    attrs_to_statx(&attrs, (struct kernel_statx *)out);
    return status;
}

/* Nothing can tell which pages of a map will be touched, so only a file that is read whole has a
 * hint, from its open. */
static long map_file(const long a[static 6])
{
    long address = SYS(SYS_mmap, a[0], a[1], PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (a[3] & MAP_FIXED), -1, 0);
    const struct scout_file *file = a[3] & MAP_ANONYMOUS ? NULL : file_of(a[4]);
    if (address >= 0 && file && file->sample && !a[5])
        memcpy((void *)address, file->bytes, min_u64((uint64_t)a[1], file->sample->length));
    return address;
}

/* glibc waits for a mutex with a plain FUTEX_WAIT, and takes it once its word is 0 and it has no
 * owner. It leaves a wait for a condition or a semaphore, even one with no deadline, if that has
 * timed out. */
static long wait_for_thread(uint32_t *word, long operation, uint32_t expected)
{
    operation &= FUTEX_CMD_MASK;
    if (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET)
        return 0;
    if (++thread_waits > MOST_THREAD_WAITS)
        scout_end();
    if (operation == FUTEX_WAIT_BITSET)
        return -ETIMEDOUT;
    *word = 0;
    if (expected == MUTEX_CONTENDED && word[MUTEX_OWNER] > 1 && word[MUTEX_OWNER] <= LAST_PID)
        word[MUTEX_OWNER] = 0;
    return 0;
}

static long sum_of(const struct iovec *parts, long count)
{
    size_t size = 0;
    for (int i = 0; i < (int)count; i++)
        size += parts[i].iov_len;
    return (long)size;
}

/* The last argument is the size of what the call gives back. */
static long give_zeros(long out, long size)
{
    if (out)
        memset((void *)out, 0, (size_t)size);
    return 0;
}

#if defined(__x86_64__)
/* The calls that newer machines lack. Returns whether `number` is one. */
static bool legacy_call(long number, const long a[static 6], long *result)
{
    switch (number) {
    case SYS_open:
        *result = open_file(AT_FDCWD, a[0], a[1]);
        return true;
    case SYS_stat:
    case SYS_lstat:
        *result = stat_file(AT_FDCWD, a[0], a[1]);
        return true;
    case SYS_access:
        *result = describe(AT_FDCWD, a[0], &(struct attrs){0});
        return true;
    case SYS_readlink:
        *result = -EINVAL;
        return true;
    case SYS_mkdir:
    case SYS_unlink:
    case SYS_rename:
    case SYS_chmod:
        *result = 0;
        return true;
    default:
        return false;
    }
}
#endif

long scout_call(long number, const long a[static 6])
{
#if defined(__x86_64__)
    long result;
    if (legacy_call(number, a, &result))
        return result;
#endif
    switch (number) {
    case SYS_openat:
        return open_file(a[0], a[1], a[2]);
    case SYS_close:
        return close_file(a[0]);
    case SYS_dup:
        return duplicate(a[0]);
    case SYS_fcntl:
        return (int)a[1] == F_DUPFD || (int)a[1] == F_DUPFD_CLOEXEC ? duplicate(a[0]) : 0;
    case SYS_read:
    case SYS_pread64:
        return read_parts(a[0], &(struct iovec){(void *)a[1], (size_t)a[2]}, 1,
                          number == SYS_read ? -1 : a[3]);
    case SYS_readv:
    case SYS_preadv:
    case NR_PREADV2:
        return read_parts(a[0], (const struct iovec *)a[1], a[2], number == SYS_readv ? -1 : a[3]);
    case SYS_lseek:
        return seek(a[0], a[1], a[2]);
    case SYS_fstat:
        return stat_file(a[0], 0, a[1]);
    case SYS_newfstatat:
        return stat_file(a[0], a[1], a[2]);
    case NR_STATX:
        return statx_file(a[0], a[1], a[4]);
    case SYS_faccessat:
    case NR_FACCESSAT2:
        return describe(a[0], a[1], &(struct attrs){0});
    case SYS_mmap:
        return map_file(a);
    case SYS_futex:
        return wait_for_thread((uint32_t *)a[0], a[1], (uint32_t)a[2]);

    case SYS_write:
    case SYS_pwrite64:
    case SYS_sendto:
        return a[2];
    case SYS_writev:
    case SYS_pwritev:
        return sum_of((const struct iovec *)a[1], a[2]);
    case SYS_getpid:
    case SYS_gettid:
        return plan.job;
    case SYS_getppid:
        return plan.parent;
    case SYS_rt_sigprocmask:
        return give_zeros(a[2], a[3]);
    case SYS_eventfd2:
        return FIRST_OPENED - 1;
    case SYS_ioctl:
        return -ENOTTY;
    case SYS_readlinkat:
        return -EINVAL;

    case SYS_flock:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_ftruncate:
    case SYS_fadvise64:
    case SYS_readahead:
    case SYS_madvise:
    case SYS_mkdirat:
    case SYS_unlinkat:
    case SYS_renameat:
    case SYS_utimensat:
    case SYS_fchmod:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_sched_yield:
        return 0;
    default:
        scout_end();
    }
}
