/* The library's start in a new program, and in the child of a fork. */
#include "client/bypass.h"
#include "client/external.h"
#include "client/maps.h"
#include "client/open.h"
#include "client/output.h"
#include "client/release.h"
#include "client/revert.h"
#include "client/sqlite.h"
#include "preload/calls.h"
#include "preload/wrap.h"
#include "shm/mappers.h"
#include "shm/processes.h"

#include <elf.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { INHERITED_END = 16 }; /* where shells and launchers put what they pass on */

/* What pthread_atfork calls, which older glibc has only in libpthread. */
int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void), void *owner);

static bool sees_all; /* the program makes its system calls through libc */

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

void call_before_child(enum leaving which)
{
    revert_all(which);
    sqlite_lock_all();
}

static void before_fork(void)
{
    call_before_child(LEAVING_SHAREABLE);
}

void call_in_child(void)
{
    if (!attached())
        return;
    session_forked();
    fd_table_forked();
    sqlite_forked();
    maps_forked();
    external_input_start();
    if (sees_all)
        process_has_library(session.shm, session.run, session.pid);
}

__attribute__((constructor)) static void start(void)
{
    int saved = errno;
    wrappers_start();
    if (attached()) {
        (void)__register_atfork(before_fork, NULL, call_in_child, NULL);
        process_started(session.shm, session.run, session.pid);
        if (!maps_exist()) /* the program that this one replaced may have had some */
            mapper_remove(session.run, session.pid);
        bypass_find();
        external_input_start();
        output_start();
        sees_all = !is_go_program();
        if (sees_all)
            process_has_library(session.shm, session.run, session.pid);
        else
            bypass_begin();
        if (!sees_all)
            release_before_start(NULL, false, NULL);
        for (int fd = 0; fd < INHERITED_END; fd++)
            if (SYS(SYS_fcntl, fd, F_GETFD) == 0 && !slot_of(fd))
                opening_inherit(fd, fd == STDIN_FILENO ? stdin : NULL);
    }
    errno = saved;
}

__attribute__((destructor)) static void end(void)
{
    output_closing(STDOUT_FILENO);
    release_before_exit();
}

/* For a `hither` that runs inside a job: it must see the storage as it is. */
STAND_IN(void, hither_detach, void)
{
    if (!attached())
        return;
    revert_all(LEAVING_ALL);
    process_leaves(session.shm, session.run, session.pid);
    session.state = SESSION_OFF;
    fd_table_end = 0;
}

/* Programs built with gcc's AddressSanitizer refuse to start behind any preloaded library. */
STAND_IN(const char *, __asan_default_options, void)
{
    return "verify_asan_link_order=0";
}
