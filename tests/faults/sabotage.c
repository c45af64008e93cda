/* Runs a command, and makes the Nth system call on anything in $HITHER_CACHE go wrong.
 *
 *   sabotage WHOSE N HOW COMMAND...
 *
 * WHOSE calls count: `hither` (the command and its helper) or `job` (all others). HOW is an errno
 * for that call alone, `ERRNO+` for that call and all later ones, or `kill` for a SIGKILL just
 * before it. The call that was hit is named in the file $WORK/sabotaged.
 *
 * It is a seccomp supervisor (Linux 5.5), so it sees raw system calls, in every thread and child.
 */
#include "programs/program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NONE = -1, KILL = 0, PATH_BYTES = 1024 };

/* Which of a call's arguments are the descriptor and the path that it works on. */
struct call {
    const char *name;
    int number, fd, path;
};

#define CALL(name, fd, path) #name, SYS_##name, fd, path

/* Not `close`, which frees its descriptor even when it fails, nor `lseek`, which needs no disk. */
static const struct call calls[] = {
    {CALL(openat, 0, 1)},
    {CALL(mkdirat, 0, 1)},
    {CALL(unlinkat, 0, 1)},
    {CALL(newfstatat, 0, 1)},
    {CALL(statx, 0, 1)},
    {CALL(readlinkat, 0, 1)},
    {CALL(utimensat, 0, 1)},
    {CALL(fstat, 0, NONE)},
    {CALL(fstatfs, 0, NONE)},
    {CALL(read, 0, NONE)},
    {CALL(pread64, 0, NONE)},
    {CALL(write, 0, NONE)},
    {CALL(pwrite64, 0, NONE)},
    {CALL(sendfile, 1, NONE)},
    {CALL(copy_file_range, 0, NONE)},
    {CALL(mmap, 4, NONE)},
    {CALL(fchmod, 0, NONE)},
    {CALL(ftruncate, 0, NONE)},
    {CALL(fallocate, 0, NONE)},
    {CALL(flock, 0, NONE)},
    {CALL(fcntl, 0, NONE)},
    {CALL(getdents64, 0, NONE)},
    {CALL(fsync, 0, NONE)},
    {CALL(fdatasync, 0, NONE)},
    {CALL(syncfs, 0, NONE)},
    {CALL(sync_file_range, 0, NONE)},
#ifdef SYS_open
    {CALL(open, NONE, 0)},
    {CALL(mkdir, NONE, 0)},
    {CALL(readlink, NONE, 0)},
    {CALL(stat, NONE, 0)},
    {CALL(lstat, NONE, 0)},
#endif
};

struct plan {
    bool of_hither, lasting;
    long countdown;
    int error; /* or KILL */
    char **command;
    const char *cache;
    int listener;
    sem_t listening;
};

static int install_filter(void)
{
    struct sock_filter code[COUNT(calls) + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    for (size_t i = 0; i < COUNT(calls); i++)
        code[1 + i] = (struct sock_filter)BPF_JUMP(
            BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)calls[i].number, (uint8_t)(COUNT(calls) - i), 0);
    code[COUNT(calls) + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    code[COUNT(calls) + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    return (int)MUST(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                             &(struct sock_fprog){COUNT(code), code}));
}

/* The filter holds for this thread and its children, and not for the main thread. */
static void *run_command(void *argument)
{
    struct plan *plan = argument;
    plan->listener = install_filter();
    sem_post(&plan->listening);
    pid_t command = (pid_t)MUST(fork());
    if (command == 0)
        MUST(execvp(plan->command[0], plan->command));
    int code = 0;
    int status = 0;
    for (pid_t ended; (ended = wait(&status)) > 0;) /* orphans too */
        if (ended == command)
            code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    _exit(code);
}

/* Empty if the process has gone meanwhile. */
static void read_link(uint32_t pid, const char *name, char out[static PATH_BYTES])
{
    char link[64];
    snprintf(link, sizeof link, "/proc/%u/%s", pid, name);
    ssize_t length = readlink(link, out, PATH_BYTES - 1);
    out[length < 0 ? 0 : length] = '\0';
}

static void read_string(uint32_t pid, uint64_t address, char out[static PATH_BYTES])
{
    char memory[64];
    snprintf(memory, sizeof memory, "/proc/%u/mem", pid);
    int fd = open(memory, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : pread(fd, out, PATH_BYTES - 1, (off_t)address);
    out[length < 0 ? 0 : length] = '\0';
    if (fd >= 0)
        close(fd);
}

/* The absolute path that the call names, or else that of its descriptor. */
static void find_subject(const struct seccomp_notif *request, const struct call *call,
                         char out[static PATH_BYTES])
{
    *out = '\0';
    if (call->path != NONE)
        read_string(request->pid, request->data.args[call->path], out);
    if (*out == '/' || call->fd == NONE)
        return;
    char name[32];
    snprintf(name, sizeof name, "fd/%d", (int)request->data.args[call->fd]);
    read_link(request->pid, name, out);
}

static bool is_hither(uint32_t pid)
{
    char program[PATH_BYTES];
    read_link(pid, "exe", program);
    return strcmp(basename(program), "hither") == 0;
}

static void note_hit(const struct call *call, const char *subject)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/sabotaged", getenv("WORK"));
    int fd = (int)MUST(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    dprintf(fd, "%s on %s\n", call->name, basename(subject));
    close(fd);
}

static bool is_doomed(struct plan *plan, const struct seccomp_notif *request)
{
    const struct call *call = calls;
    while (call->number != request->data.nr)
        call++;
    /* Of fcntl, only the locks reach the file system. */
    int command = (int)request->data.args[1];
    if (call->number == SYS_fcntl && command != F_GETLK && command != F_SETLK)
        return false;
    char subject[PATH_BYTES];
    find_subject(request, call, subject);
    if (strncmp(subject, plan->cache, strlen(plan->cache)) != 0 ||
        is_hither(request->pid) != plan->of_hither)
        return false;
    if (--plan->countdown == 0)
        note_hit(call, subject);
    return plan->countdown == 0 || (plan->countdown < 0 && plan->lasting);
}

static void answer_one(struct plan *plan)
{
    struct seccomp_notif request = {0};
    if (ioctl(plan->listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0) {
        EXPECT(errno == ENOENT || errno == EINTR); /* the caller has had a signal */
        return;
    }
    struct seccomp_notif_resp response = {.id = request.id};
    if (!is_doomed(plan, &request))
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (plan->error != KILL)
        response.error = -plan->error;
    else if (kill((pid_t)request.pid, SIGKILL) == 0)
        return;
    (void)ioctl(plan->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

int main(int argc, char **argv)
{
    EXPECT(argc > 4);
    static struct plan plan;
    plan.of_hither = strcmp(argv[1], "hither") == 0;
    plan.countdown = strtol(argv[2], NULL, 10);
    plan.error = strcmp(argv[3], "kill") == 0 ? KILL : (int)strtol(argv[3], NULL, 10);
    plan.lasting = strchr(argv[3], '+');
    plan.command = argv + 4;
    plan.cache = getenv("HITHER_CACHE");
    EXPECT(plan.cache);

    pthread_t runner;
    MUST(prctl(PR_SET_CHILD_SUBREAPER, 1));
    MUST(sem_init(&plan.listening, 0, 0));
    EXPECT(pthread_create(&runner, NULL, run_command, &plan) == 0);
    MUST(sem_wait(&plan.listening));
    for (;;)
        answer_one(&plan);
}
