/* Starting and reaping processes. fork needs no wrapper: start.c registers handlers for it. */
#include "client/changes.h"
#include "client/deferred.h"
#include "client/descriptors.h"
#include "client/lifecycle.h"
#include "client/release.h"
#include "client/scouting.h"
#include "client/session.h"
#include "client/sqlite.h"
#include "preload/wrap.h"
#include "shm/processes.h"

#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

typedef char *const *strings;

static void before_exec(const char *program, bool searches, strings arguments, strings environment)
{
    lifecycle_before_exec(&(struct launch){program, searches, arguments, environment});
}

static int exec_failed(int result)
{
    lifecycle_exec_failed();
    return result;
}

WRAPPER(int, execve, const char *path, strings arguments, strings environment)
{
    before_exec(path, false, arguments, environment);
    return exec_failed(NEXT(execve)(path, arguments, environment));
}

WRAPPER(int, execvpe, const char *file, strings arguments, strings environment)
{
    before_exec(file, true, arguments, environment);
    return exec_failed(NEXT(execvpe)(file, arguments, environment));
}

WRAPPER(int, fexecve, int fd, strings arguments, strings environment)
{
    (void)revert_to_origin(fd);
    release_before_start(&(struct launch){0});
    before_exec(arguments ? arguments[0] : NULL, false, arguments, environment);
    return exec_failed(NEXT(fexecve)(fd, arguments, environment));
}

WRAPPER(int, execveat, int dirfd, const char *path, strings arguments, strings environment,
        int flags)
{
    (void)revert_to_origin(dirfd);
    before_exec(path, false, arguments, environment);
    return exec_failed(PASS(execveat, (dirfd, path, arguments, environment, flags),
                            SYS(NR_EXECVEAT, dirfd, path, arguments, environment, flags)));
}

STAND_IN(int, execv, const char *path, strings arguments)
{
    return wrap_execve(path, arguments, environ);
}

STAND_IN(int, execvp, const char *file, strings arguments)
{
    return wrap_execvpe(file, arguments, environ);
}

/* The forms that list their arguments. With `own_environment`, that follows the closing NULL. */
static int exec_list(int (*exec)(const char *, strings, strings), const char *path, char *first,
                     va_list rest, bool own_environment)
{
    size_t count = 1;
    va_list counting;
    va_copy(counting, rest);
    for (const char *argument = first; argument; argument = va_arg(counting, char *))
        count++;
    va_end(counting);

    char **arguments = __builtin_alloca(count * sizeof *arguments);
    arguments[0] = first;
    for (size_t i = 1; i < count; i++)
        arguments[i] = va_arg(rest, char *);
    return exec(path, arguments, own_environment ? va_arg(rest, strings) : environ);
}

#define EXEC_LIST(name, exec, own_environment)                                                     \
    STAND_IN(int, name, const char *path, char *first, ...)                                        \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int status = exec_list(exec, path, first, rest, own_environment);                          \
        va_end(rest);                                                                              \
        return status;                                                                             \
    }

EXEC_LIST(execl, wrap_execve, false)
EXEC_LIST(execle, wrap_execve, true)
EXEC_LIST(execlp, wrap_execvpe, false)

typedef int spawner(pid_t *, const char *, const void *, const void *, strings, strings);

static int spawn(spawner *next, pid_t *out, const char *program, const void *actions,
                 const void *attributes, strings arguments, strings environment)
{
    pid_t pid = 0;
    struct launch launch = {program, true, arguments, environment};
    lifecycle_before_spawn(&launch);
    int error = next(&pid, program, actions, attributes, arguments, environment);
    if (!error && out)
        *out = pid;
    lifecycle_after_spawn(&launch, error ? 0 : pid);
    return error;
}

WRAPPER(int, posix_spawn, pid_t *pid, const char *path, const void *actions, const void *attributes,
        strings arguments, strings environment)
{
    return spawn(NEXT(posix_spawn), pid, path, actions, attributes, arguments, environment);
}

WRAPPER(int, posix_spawnp, pid_t *pid, const char *file, const void *actions,
        const void *attributes, strings arguments, strings environment)
{
    return spawn(NEXT(posix_spawnp), pid, file, actions, attributes, arguments, environment);
}

/* libc carries out these actions without passing the wrappers. */
WRAPPER(int, posix_spawn_file_actions_addopen, void *actions, int fd, const char *path, int flags,
        mode_t mode)
{
    if (attached() && session.write_back)
        deferral_end((struct deferral[]){direct_open(AT_FDCWD, path, flags)});
    if (((flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC) && attached())
        will_write_path(AT_FDCWD, path);
    if (flags & O_CREAT && attached())
        will_make_path(path);
    return NEXT(posix_spawn_file_actions_addopen)(actions, fd, path, flags, mode);
}

WRAPPER(int, posix_spawn_file_actions_addchdir_np, void *actions, const char *path)
{
    (void)deferred_reach(AT_FDCWD, path, 0);
    return NEXT(posix_spawn_file_actions_addchdir_np)
               ? NEXT(posix_spawn_file_actions_addchdir_np)(actions, path)
               : ENOSYS;
}

WRAPPER(int, posix_spawn_file_actions_adddup2, void *actions, int fd, int target)
{
    fd_will_escape(fd);
    return NEXT(posix_spawn_file_actions_adddup2)(actions, fd, target);
}

static int after_shell(int status)
{
    lifecycle_after_shell(status);
    return status;
}

WRAPPER(int, system, const char *command)
{
    lifecycle_before_shell();
    return after_shell(NEXT(system)(command));
}

WRAPPER(FILE *, popen, const char *command, const char *mode)
{
    lifecycle_before_shell();
    return NEXT(popen)(command, mode);
}

WRAPPER(int, pclose, FILE *stream)
{
    return after_shell(NEXT(pclose)(stream));
}

static pid_t waited_for(pid_t pid, const int *status)
{
    if (pid > 0 && (WIFEXITED(*status) || WIFSIGNALED(*status)))
        lifecycle_reaped(pid, WIFSIGNALED(*status));
    return pid;
}

WRAPPER(pid_t, wait4, pid_t which, int *out, int options, void *usage)
{
    int own = 0;
    int *status = out ? out : &own;
    return waited_for(NEXT(wait4)(which, status, options, usage), status);
}

/* This does not go through wait4, which is no cancellation point in older glibc. */
WRAPPER(pid_t, waitpid, pid_t which, int *out, int options)
{
    int own = 0;
    int *status = out ? out : &own;
    return waited_for(NEXT(waitpid)(which, status, options), status);
}

STAND_IN(pid_t, wait3, int *status, int options, void *usage)
{
    return wrap_wait4(-1, status, options, usage);
}

STAND_IN(pid_t, wait, int *status)
{
    return wrap_waitpid(-1, status, 0);
}

/* A look with WNOWAIT leaves a child that had the library for the wait that reaps it. The end of
 * any other must count as soon as the program knows of it. */
WRAPPER(int, waitid, idtype_t type, id_t which, siginfo_t *out, int options)
{
    siginfo_t own = {0};
    siginfo_t *info = out ? out : &own;
    int status = NEXT(waitid)(type, which, info, options);
    if (status == 0 && info->si_pid > 0 && info->si_code >= CLD_EXITED &&
        info->si_code <= CLD_DUMPED &&
        !(options & WNOWAIT && info->si_code == CLD_EXITED && has_joined() &&
          process_is_in_run(session.shm, session.run, info->si_pid)))
        lifecycle_reaped(info->si_pid, info->si_code != CLD_EXITED);
    return status;
}

/* A scout that is left to an init which reaps nothing, as in many containers, would stay a zombie.
 */
WRAPPER(void, _exit, int status)
{
    scouting_stop();
    sqlite_stop_borrowing();
    write_back_end(false);
    if (wrappers_have_started && NEXT(_exit))
        NEXT(_exit)(status);
    (void)SYS(SYS_exit_group, status);
}
ALIAS(_Exit, _exit);

/* Unlike fork, this runs no fork handlers. */
WRAPPER(pid_t, _Fork, void)
{
    lifecycle_fork_begin();
    pid_t pid = NEXT(_Fork) ? NEXT(_Fork)() : (pid_t)with_errno(-ENOSYS);
    if (pid == 0)
        lifecycle_in_child();
    else
        lifecycle_in_parent();
    return pid;
}

/* vfork returns twice on one stack, so its wrapper can have no frame. */
NEXT_SLOT(vfork);

BEFORE(vfork, void)
{
    lifecycle_before_fork();
    return next_vfork.function ? next_vfork.function : next_search(&next_vfork, "vfork");
}
