#include "client/lifecycle.h"

#include "client/announcements.h"
#include "client/bypass.h"
#include "client/changes.h"
#include "client/epolls.h"
#include "client/external.h"
#include "client/listings.h"
#include "client/loaded.h"
#include "client/maps.h"
#include "client/open.h"
#include "client/output.h"
#include "client/pending_fds.h"
#include "client/release.h"
#include "client/reopen.h"
#include "client/report.h"
#include "client/scouting.h"
#include "client/sqlite.h"
#include "client/transactions.h"
#include "client/writers.h"
#include "shm/mappers.h"
#include "shm/processes.h"
#include "sys/raw.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

/* The program makes its system calls through libc. It is set once, before main. */
static bool calls_through_libc;

/* The run's count of programs when some thread of this process last started a shell. */
static _Atomic uint32_t programs_before_shell;

/* Go programs may load libc and us, but make their own system calls. Their linker leaves a note. */
static bool is_go_program(void)
{
    const Elf64_Phdr *headers = (const Elf64_Phdr *)getauxval(AT_PHDR);
    uintptr_t bias = 0;
    for (size_t i = 0, count = getauxval(AT_PHNUM); i < count; i++) {
        if (headers[i].p_type == PT_PHDR)
            bias = (uintptr_t)headers - headers[i].p_vaddr;
        if (headers[i].p_type != PT_NOTE || headers[0].p_type != PT_PHDR)
            continue;
        static const char owner[] = {4, 0, 0, 0, 'G', 'o', 0, 0}; /* the note's type and name */
        if (memmem((const void *)(bias + headers[i].p_vaddr), headers[i].p_filesz, owner,
                   sizeof owner))
            return true;
    }
    return false;
}

void lifecycle_before_loading(void)
{
    process_started(session.shm, session.run, session.pid);
    if (!is_go_program())
        process_has_library(session.shm, session.run, session.pid);
}

void lifecycle_start(bool is_bypassed)
{
    if (!auditor_link.has_announced)
        process_started(session.shm, session.run, session.pid);
    if (!maps_exist()) /* the program that this one replaced may have had some */
        mapper_remove(session.run, session.pid);
    write_back_start();
    if (is_bypassed)
        bypass_begin();
    external_input_start();
    output_start();
    scouting_start();
    report_loaded_code();
    calls_through_libc = !is_go_program();
    if (calls_through_libc) {
        process_has_library(session.shm, session.run, session.pid);
    } else {
        bypass_begin();
        loaded_disown_auditor(); /* most container runtimes are such programs */
        release_before_start(&(struct launch){0});
    }
    for (int fd = 0; fd < INHERITED_END; fd++)
        if (SYS(SYS_fcntl, fd, F_GETFD) == 0 && !slot_of(fd))
            opening_inherit(fd, fd == STDIN_FILENO ? stdin : NULL);
}

void lifecycle_end(void)
{
    scouting_stop();
    output_closing(STDOUT_FILENO);
    report_loaded_code();
    sqlite_stop_borrowing();
    release_before_exit();
    write_back_end(true);
}

static void before_child(enum revert_scope scope)
{
    reopen_note_child();
    listing_note_child();
    revert_all(scope, REASON_CHILD);
    sqlite_lock_all();
    announce_to_proxies();
    writers_before_child();
    pending_fds_before_child();
    note_contact();
}

void lifecycle_before_fork(void)
{
    before_child(REVERT_SHAREABLE);
}

void lifecycle_fork_begin(void)
{
    reopen_fork_begin();
    epolls_will_be_shared();
    lifecycle_before_fork();
}

void lifecycle_in_parent(void)
{
    reopen_fork_end();
}

void lifecycle_in_child(void)
{
    reopen_forked();
    fd_table_forked(); /* munmap takes its lock even in a process that has left its run */
    if (!attached())
        return;
    session_forked();
    scouting_start();
    transactions_forked();
    maps_forked();
    writers_forked();
    external_input_start();
    if (calls_through_libc)
        process_has_library(session.shm, session.run, session.pid);
}

/* This may run in a vfork child, whose id is not the session's. */
void lifecycle_before_exec(const struct launch *launch)
{
    if (!attached())
        return;
    scouting_stop();
    revert_if_named(launch->program);
    revert_all(REVERT_INHERITABLE, REASON_CHILD);
    sqlite_stop_borrowing();
    release_before_start(launch);
    output_before_start(launch);
    (void)write_back_before_start(launch, (pid_t)SYS(SYS_getpid));
    process_execs(session.shm, session.run, (pid_t)SYS(SYS_getpid),
                  launch->program ? launch->program : "");
}

void lifecycle_exec_failed(void)
{
    if (attached())
        process_has_library(session.shm, session.run, (pid_t)SYS(SYS_getpid));
}

/* Until a child's id is known, this thread stands for it. */
static _Thread_local bool has_unseen_child;

static void before_unknown_child(const struct launch *launch)
{
    has_unseen_child = write_back_before_start(launch, (pid_t)SYS(SYS_gettid));
}

static void after_unknown_child(pid_t pid)
{
    if (has_unseen_child && pid)
        opaque_add(session.run, pid, OPAQUE_UNSEEN);
    if (has_unseen_child)
        (void)opaque_remove(session.run, (pid_t)SYS(SYS_gettid), OPAQUE_UNSEEN);
    has_unseen_child = false;
}

void lifecycle_before_spawn(const struct launch *launch)
{
    before_child(REVERT_SHAREABLE);
    release_before_start(launch);
    output_before_start(launch);
    before_unknown_child(launch);
    opaque_call_begin(); /* the child runs before its id is known here */
}

void lifecycle_after_spawn(const struct launch *launch, pid_t pid)
{
    if (pid && attached())
        process_spawned(session.shm, session.run, pid, launch->program);
    after_unknown_child(pid);
    opaque_call_end();
}

void lifecycle_before_shell(void)
{
    before_child(REVERT_INHERITABLE);
    before_unknown_child(&(struct launch){"/bin/sh", .environment = environ});
    if (attached())
        programs_before_shell = session.run->programs.started;
}

void lifecycle_after_shell(int wait_status)
{
    if (attached())
        shell_ended(session.shm, session.run, programs_before_shell, !WIFEXITED(wait_status));
    after_unknown_child(0);
    note_contact();
    sync_point();
}

void lifecycle_reaped(pid_t pid, bool was_killed)
{
    if (attached())
        process_ended(session.shm, session.run, pid, was_killed);
    note_contact();
    sync_point();
}

void lifecycle_stop_serving(void)
{
    loaded_disown_auditor();
    if (!attached())
        return;
    scouting_stop();
    write_back_lose_sight();
    revert_all(REVERT_ALL, REASON_OTHER_RIGHTS);
    if (!is_vfork_child())
        session.state = SESSION_UNSERVED;
}

static void switch_off(void)
{
    sqlite_stop_borrowing();
    writers_escape();
    scouting_stop();
    session.state = SESSION_OFF;
    fd_table_end = 0;
}

void lifecycle_withdraw(void)
{
    if (!attached() || is_vfork_child())
        return;
    loaded_disown_auditor();
    write_back_lose_sight();
    revert_all(REVERT_ALL, REASON_OTHER_RIGHTS);
    maps_revert_all();
    for (int fd = 0; fd < fd_table_end; fd++)
        will_write_fd(fd);
    process_execs(session.shm, session.run, session.pid, program_invocation_short_name);
    switch_off();
}

static void leave(void (*announce)(struct shm *, struct run *, pid_t))
{
    write_back_lose_sight();
    revert_all(REVERT_ALL, REASON_NEEDS_ORIGINAL);
    announce(session.shm, session.run, session.pid);
    switch_off();
}

void lifecycle_detach(void)
{
    if (attached())
        leave(process_leaves);
}

void lifecycle_start_launcher(const struct launcher *launcher, bool is_followed)
{
    if (attached() && is_followed) {
        release_before_start(&(struct launch){0});
        leave(process_launches);
    } else if (attached() && !launcher->starts) {
        session.run->programs.unfollowed = (uint32_t)(launcher - launchers) + 1;
    }
}
