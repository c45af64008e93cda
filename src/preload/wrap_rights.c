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

#define ID_SETTERS(id, ID_CALL)                                                                    \
    WRAPPER(int, set##id, unsigned value)                                                          \
    {                                                                                              \
        setting_id(value, ID_CALL);                                                                \
        return NEXT(set##id)(value);                                                               \
    }                                                                                              \
    WRAPPER(int, sete##id, unsigned value)                                                         \
    {                                                                                              \
        setting_id(value, ID_CALL);                                                                \
        return NEXT(sete##id)(value);                                                              \
    }                                                                                              \
    WRAPPER(int, setfs##id, unsigned value)                                                        \
    {                                                                                              \
        setting_id(value, ID_CALL);                                                                \
        return NEXT(setfs##id)(value);                                                             \
    }                                                                                              \
    WRAPPER(int, setre##id, unsigned real, unsigned effective)                                     \
    {                                                                                              \
        setting_id(real, ID_CALL);                                                                 \
        setting_id(effective, ID_CALL);                                                            \
        return NEXT(setre##id)(real, effective);                                                   \
    }                                                                                              \
    WRAPPER(int, setres##id, unsigned real, unsigned effective, unsigned saved)                    \
    {                                                                                              \
        setting_id(real, ID_CALL);                                                                 \
        setting_id(effective, ID_CALL);                                                            \
        return NEXT(setres##id)(real, effective, saved);                                           \
    }

ID_SETTERS(uid, SYS_geteuid)
ID_SETTERS(gid, SYS_getegid)

WRAPPER(int, setgroups, size_t count, const gid_t *groups)
{
    lifecycle_stop_serving();
    return NEXT(setgroups)(count, groups);
}

STAND_IN(int, capset, void *header, const void *capabilities)
{
    lifecycle_stop_serving();
    return (int)with_errno(SYS(SYS_capset, header, capabilities));
}

WRAPPER(int, chroot, const char *path)
{
    lifecycle_stop_serving();
    return NEXT(chroot)(path);
}

WRAPPER(int, setns, int fd, int type)
{
    lifecycle_stop_serving();
    return NEXT(setns)(fd, type);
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
