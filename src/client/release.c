#include "client/release.h"

#include "client/session.h"
#include "shm/fd_store.h"
#include "shm/libraries.h"
#include "shm/processes.h"
#include "shm/runs.h"
#include "sys/raw.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { RELEASE_TIMEOUT = 5 * SECOND };
enum { HEAD = 2048 }; /* the bytes of a program that are read to see how it starts */

/* Whether the helper has, or may soon have, files open on a file system that renames on removal. */
static bool helper_is_at_work(void)
{
    const struct run *run = attached() ? session.run : NULL;
    return run && run->id == session.run_id && run->hints.meets_silly_rename &&
           (run->events.head != run->events.tail || run->helper.in_flight || run_holds_any(run) ||
            run->fd_store.count);
}

/* Asks the helper to pause, and waits until it has closed its originals. */
static void release(void)
{
    struct run *run = session.run;
    uint64_t pause = run_pause(run);
    usec_t deadline = now() + RELEASE_TIMEOUT;
    while (run->helper.paused_at != pause && run_is_paused(run) && run_has_helper(run, now()) &&
           now() < deadline) {
        event_wake(run);
        sleep_briefly();
    }
    fd_store_drop(session.shm, run, NULL);
}

static bool preloads_library(char *const *environment)
{
    static const char name[] = RUN_LIBRARY;
    const size_t length = strlen(name);
    const char *list = variable_in(environment, "LD_PRELOAD=");
    for (const char *at = list; at && (at = strstr(at, name)); at += length)
        if ((at == list || strchr("/: ", at[-1])) && (!at[length] || strchr(": ", at[length])))
            return true;
    return false;
}

const char *program_search(const char *program, char path[static SHORT_PATH_MAX])
{
    if (strchr(program, '/'))
        return program;
    const char *dirs = variable_value("PATH=");
    for (const char *at = dirs ? dirs : "/bin:/usr/bin";; at++) {
        size_t length = strcspn(at, ":");
        if (length + strlen(program) + 2 <= SHORT_PATH_MAX) {
            memcpy(path, at, length);
            path[length] = '/';
            memcpy(path + length + (length > 0), program, strlen(program) + 1);
            if (SYS(SYS_faccessat, AT_FDCWD, path, X_OK) == 0)
                return path;
        }
        at += length;
        if (!*at)
            return NULL;
    }
}

/* A script may hold a POSIX lock on itself, which a close would drop. The descriptor is then left
 * open, and across the exec too. */
static void close_unless_locked(int fd)
{
    struct flock lock = {.l_type = F_WRLCK};
    if (SYS(SYS_fcntl, fd, OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK &&
        lock.l_pid == SYS(SYS_getpid))
        (void)SYS(SYS_fcntl, fd, F_SETFD, 0);
    else
        sys_close(fd);
}

/* Returns the count, or -ENOENT if there is no such program, or another negative errno. */
static long read_head(const char *path, unsigned char head[static HEAD])
{
    struct attrs attrs;
    if (!path || attrs_get(AT_FDCWD, path, STATX_CACHED, &attrs) < 0 || !S_ISREG(attrs.mode))
        return -ENOENT;
    if (attrs.mode & (S_ISUID | S_ISGID))
        return -EPERM;
    int fd = sys_open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fd;
    long size = SYS(SYS_read, fd, head, HEAD - 1);
    close_unless_locked(fd);
    return size;
}

/* Whether a program that starts with these bytes goes through the dynamic loader. */
static bool is_dynamic(const unsigned char *head, size_t size)
{
    Elf64_Ehdr file;
    memcpy(&file, head, sizeof file);
    if (memcmp(head, ELFMAG, SELFMAG) != 0 || head[EI_CLASS] != ELFCLASS64 || file.e_phoff > size)
        return false;
    for (size_t i = 0; i < file.e_phnum && file.e_phoff + (i + 1) * sizeof(Elf64_Phdr) <= size;
         i++) {
        Elf64_Phdr segment;
        memcpy(&segment, head + file.e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_type == PT_INTERP)
            return true;
    }
    return false;
}

/* A program that cannot be found will not start. A Go program is dealt with in lifecycle_start. */
static bool may_lack_library(const char *program, bool searches)
{
    char path[SHORT_PATH_MAX];
    unsigned char head[HEAD] = {0};
    program = searches ? program_search(program, path) : program;
    for (int level = 0; level < 2; level++) { /* a script, and its interpreter */
        long size = read_head(program, head);
        if (size < 0)
            return size != -ENOENT;
        if (size < 2 || memcmp(head, "#!", 2) != 0)
            return !is_dynamic(head, (size_t)size);
        head[size] = '\0';
        char *interpreter = (char *)head + 2 + strspn((char *)head + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        program = interpreter;
    }
    return true;
}

bool launch_may_lack_library(const struct launch *launch)
{
    return !launch->program || !variable_in(launch->environment, SHM_VARIABLE "=") ||
           !preloads_library(launch->environment) ||
           may_lack_library(launch->program, launch->searches);
}

void release_before_start(const struct launch *launch)
{
    if (helper_is_at_work() && launch_may_lack_library(launch))
        release();
}

void release_before_exit(void)
{
    pid_t parent = helper_is_at_work() ? (pid_t)SYS(SYS_getppid) : 0;
    if (parent > 1 && parent != session.run->config.launcher &&
        !process_is_in_run(session.shm, session.run, parent))
        release();
}
