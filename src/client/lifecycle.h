/* The life of a process in a run: its start, its children, its changes of rights and its end.
 *
 * No descriptor on a copy is shared with a child or outlives an exec, and the shared index learns
 * which processes ran without the library (see shm/processes.h). */
#pragma once

#include "client/release.h"
#include "client/revert.h"
#include "shm/launchers.h"

#include <sys/types.h>

/* For the auditor, before it decides on the libraries that a program starts with. Until then the
 * process is opaque, so that no check would outlast a single lookup. */
void lifecycle_before_loading(void);

/* At the start of a program that has joined a run. `is_bypassed` says that some of its libraries
 * reach the kernel without passing the wrappers. */
void lifecycle_start(bool is_bypassed);

/* At its exit. */
void lifecycle_end(void);

/* Before a vfork, or a clone that the program makes itself. */
void lifecycle_before_fork(void);

/* Before a fork, and then in the parent and in the child. */
void lifecycle_fork_begin(void);
void lifecycle_in_parent(void);
void lifecycle_in_child(void);

/* Before an exec, and after one that has failed. */
void lifecycle_before_exec(const struct launch *launch);
void lifecycle_exec_failed(void);

/* These go around posix_spawn. `pid` is 0 if that has failed. */
void lifecycle_before_spawn(const struct launch *launch);
void lifecycle_after_spawn(const struct launch *launch, pid_t pid);

/* Before system or popen starts a shell, and after libc has reaped it with this wait status. */
void lifecycle_before_shell(void);
void lifecycle_after_shell(int wait_status);

/* The process has reaped a child. */
void lifecycle_reaped(pid_t pid, bool was_killed);

/* Before a call after which the process may have other rights, or see other files, than the helper.
 * It is no longer served, but still reports its changes. */
void lifecycle_stop_serving(void);

/* Before a seccomp filter is installed, which may kill the process for a call that it does not
 * expect. The library makes no more calls of its own, and the process counts as lacking it. */
void lifecycle_withdraw(void);

/* Leaves the run. This is for a `hither` inside a job, which must see the storage as it is. */
void lifecycle_detach(void);

/* After lifecycle_start, in a launcher. One that is to be followed leaves the run. */
void lifecycle_start_launcher(const struct launcher *launcher, bool is_followed);
