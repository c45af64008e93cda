/* Calls after which a process may have other rights, or see other files, than the helper. */
#include "client/lifecycle.h"
#include "preload/wrap.h"

#include <sched.h>
#include <stdarg.h>
#include <sys/prctl.h>

/* Shells and make set their ids to what they are already, which changes nothing. */
static void setting_id(unsigned id, long current_call)
{
    if (id != (unsigned)-1 && attached() && id != (unsigned)SYS(current_call))
        lifecycle_stop_serving();
}

static void setting_ids(unsigned real, unsigned effective, long current_call)
{
    setting_id(real, current_call);
    setting_id(effective, current_call);
}

FORWARD(setting_id(id, SYS_geteuid), int, setuid, (uid_t id), (id))
FORWARD(setting_id(id, SYS_geteuid), int, seteuid, (uid_t id), (id))
FORWARD(setting_id(id, SYS_geteuid), int, setfsuid, (uid_t id), (id))
FORWARD(setting_ids(real, id, SYS_geteuid), int, setreuid, (uid_t real, uid_t id), (real, id))
FORWARD(setting_ids(real, id, SYS_geteuid), int, setresuid, (uid_t real, uid_t id, uid_t saved),
        (real, id, saved))

FORWARD(setting_id(id, SYS_getegid), int, setgid, (gid_t id), (id))
FORWARD(setting_id(id, SYS_getegid), int, setegid, (gid_t id), (id))
FORWARD(setting_id(id, SYS_getegid), int, setfsgid, (gid_t id), (id))
FORWARD(setting_ids(real, id, SYS_getegid), int, setregid, (gid_t real, gid_t id), (real, id))
FORWARD(setting_ids(real, id, SYS_getegid), int, setresgid, (gid_t real, gid_t id, gid_t saved),
        (real, id, saved))

FORWARD(lifecycle_stop_serving(), int, setgroups, (size_t count, const gid_t *groups),
        (count, groups))
FORWARD(lifecycle_stop_serving(), int, chroot, (const char *path), (path))
FORWARD(lifecycle_stop_serving(), int, setns, (int fd, int type), (fd, type))

STAND_IN(int, capset, void *header, const void *capabilities)
{
    lifecycle_stop_serving();
    return (int)with_errno(SYS(SYS_capset, header, capabilities));
}

WRAPPER(int, unshare, int flags)
{
    if (flags & (CLONE_NEWNS | CLONE_NEWUSER | CLONE_FILES))
        lifecycle_stop_serving();
    return NEXT(unshare)(flags);
}

WRAPPER(int, prctl, int option, ...)
{
    unsigned long a[4];
    va_list rest;
    va_start(rest, option);
    for (size_t i = 0; i < 4; i++)
        a[i] = va_arg(rest, unsigned long);
    va_end(rest);
    if (option == PR_SET_SECCOMP)
        lifecycle_withdraw();
    return PASS(prctl, (option, a[0], a[1], a[2], a[3]),
                SYS(SYS_prctl, option, a[0], a[1], a[2], a[3]));
}
