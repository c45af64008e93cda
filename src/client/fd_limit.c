#include "client/fd_limit.h"

#include "client/copies.h"
#include "client/revert.h"
#include "sys/raw.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_SIZE = 256 * KIB };

bool limit_lift(struct rlimit *old)
{
    *old = (struct rlimit){0};
    return SYS(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, old) == 0 && old->rlim_cur < old->rlim_max &&
           SYS(SYS_prlimit64, 0, RLIMIT_NOFILE, (&(struct rlimit){old->rlim_max, old->rlim_max})) ==
               0;
}

void limit_restore(const struct rlimit *old)
{
    (void)SYS(SYS_prlimit64, 0, RLIMIT_NOFILE, old, NULL);
}

static bool is_below_limit(int fd)
{
    struct rlimit limit = {0};
    return SYS(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) == 0 && (rlim_t)fd < limit.rlim_cur;
}

static bool has_duplicates(const struct slot *slot)
{
    for (const struct slot *other = fd_table; other < fd_table + fd_table_end; other++)
        if (other != slot && other->kind == SLOT_COPY && other->group == slot->group)
            return true;
    return false;
}

/* The number is the only free one, so an open gets it. */
int revert_in_place(struct slot *slot, int fd, int flags)
{
    struct file *file = file_at(session.shm, slot->file);
    char path[SHORT_PATH_MAX];
    if (!is_only_thread() || is_vfork_child() || !is_below_limit(fd) || has_duplicates(slot))
        return -EMFILE;
    uint64_t signals = fd_table_lock();
    long offset = SYS(SYS_lseek, fd, 0, SEEK_CUR);
    flags |= SYS(SYS_fcntl, fd, F_GETFD) ? O_CLOEXEC : 0;
    sys_close(fd);
    int status = original_open(file, slot->name, slot->first_move, flags);
    if (status < 0) {
        copy_path(file, path);
        (void)sys_open(path, flags);
    } else {
        slot->kind = SLOT_ORIGINAL;
    }
    (void)SYS(SYS_lseek, fd, offset, SEEK_SET);
    fd_table_unlock(signals);
    return status < 0 ? status : 0;
}

struct errand {
    const struct slot *slot;
    int fd;
    void *buffer;
    size_t size;
    uint64_t offset;
    long result;
};

static int run_errand(void *context)
{
    struct errand *errand = context;
    const struct slot *slot = errand->slot;
    sys_close(is_below_limit(errand->fd) ? errand->fd : STDIN_FILENO);
    int original =
        original_open(file_at(session.shm, slot->file), slot->name, slot->first_move, O_RDONLY);
    errand->result = original == -ENOENT ? -ESTALE : original;
    if (original >= 0)
        errand->result = SYS(SYS_pread64, original, errand->buffer, errand->size, errand->offset);
    return 0;
}

/* The child shares this process's memory. It sends no signal when it ends, so the program's own
 * waits do not see it. */
long original_read_apart(const struct slot *slot, int fd, void *buffer, size_t size,
                         uint64_t offset)
{
    struct errand errand = {slot, fd, buffer, size, offset, -EMFILE};
    long stack = SYS(SYS_mmap, NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack < 0)
        return -EMFILE;
    int saved = errno;
    uint64_t all = UINT64_MAX;
    uint64_t signals = 0;
    (void)SYS(SYS_rt_sigprocmask, SIG_SETMASK, &all, &signals, sizeof all);
    int child = clone(run_errand, (char *)stack + STACK_SIZE, CLONE_VM | CLONE_VFORK, &errand);
    if (child > 0)
        (void)SYS(SYS_wait4, child, NULL, __WCLONE, NULL);
    (void)SYS(SYS_rt_sigprocmask, SIG_SETMASK, &signals, NULL, sizeof signals);
    (void)SYS(SYS_munmap, stack, STACK_SIZE);
    errno = saved;
    if (errand.result > 0)
        COUNT(remote_bytes, (uint64_t)errand.result);
    return errand.result;
}
